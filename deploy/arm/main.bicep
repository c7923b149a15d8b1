metadata description = 'Installs nodekeeper on the managers of a running swarm. Deploy it to the resource group of the scale sets.'

import { blocking, renderSettings, roleActions, workerSettings } from 'render.bicep'

// To nodekeeper an empty list means every set in the resource group.
@description('The scale sets whose dead nodes are removed. A scale set of managers counts only if it is named here too.')
@minLength(1)
param scaleSetNames resourceName[]

@description('The resource groups of the virtual networks of the scale sets, if those are elsewhere. The managers may read the networks there.')
param networkResourceGroups resourceName[] = []

@description('The managers: names of VMs, or of Uniform scale sets with the Manual upgrade policy.')
@minLength(1)
param managerNames resourceName[]

@description('VMs, also those of a Flexible set, get a run command. Scale sets get a CustomScript extension, and must not have one already. If Terraform manages the set, read docs/install.md first.')
param managerKind 'VirtualMachines' | 'ScaleSets' = 'VirtualMachines'

@description('The resource group of the managers.')
param managerResourceGroup string = resourceGroup().name

@description('The region of the managers.')
param location string = resourceGroup().location

@description('Object ids of the managed identities of the managers. Each is given the role.')
@minLength(1)
param principalIds objectId[]

@description('The client id of the identity of the managers, if it is user-assigned.')
@maxLength(36)
param identityClientId string = ''

@description('URL of the deb or rpm that "make dist" built. It may hold a SAS token.')
@secure()
@minLength(1)
param packageUrl string

@description('The checksum of the package, from dist/SHA256SUMS.')
@minLength(64)
@maxLength(64)
param packageSha256 string

@description('The owner that nodekeeper writes on the nodes it adopts.')
@minLength(1)
param name string = 'default'

@description('Report what would be done, and write nothing to the swarm or the cloud.')
param dryRun bool = false

@description('Drain a node when Azure starts to delete its VM. Needs no more permissions.')
param drain bool = false

@description('Run the node agent on the managers, and on workerScaleSetNames.')
param agent bool = false

@description('With agent, a Key Vault in this resource group for the join record; it must use Azure RBAC. Without one, the agent only answers Scheduled Events.')
param keyVaultName string = ''

@description('The secret in that vault.')
param joinSecretName resourceName = 'nodekeeper-join'

@description('Create that secret, empty. Turn it on for the first deployment only: a later one would empty it again.')
param createJoinSecret bool = false

@description('With agent, Uniform scale sets of workers in this resource group. Each gets a CustomScript extension that installs only the agent, and must not have one already.')
param workerScaleSetNames resourceName[] = []

@description('Object ids of the managed identities of the workers. Each may read the secret, and nothing else.')
param workerPrincipalIds objectId[] = []

@description('The client id of the identity of the workers, if it is user-assigned.')
@maxLength(36)
param workerIdentityClientId string = ''

@description('Promote workers of promoteFrom whenever the swarm has fewer than managerCount managers.')
param promote bool = false

@description('With promote, the scale sets whose workers may become managers, best first. Each must be in scaleSetNames, and its VMs need nodekeeper.')
param promoteFrom resourceName[] = managerKind == 'ScaleSets' ? managerNames : []

@description('With promote, how many managers to keep.')
param managerCount 1 | 3 | 5 | 7 = 3

@description('With agent and keyVaultName, create a storage account for encrypted backups, for the managers only. With promote too, the agents recover a swarm that has lost its managers.')
param backup bool = promote

@description('Create the secret for the key to the backups, empty. Turn it on for the first deployment with backup only: a later one would hide the key behind a new version.')
param createBackupKey bool = false

@description('How Azure copies the backups. ZRS outlasts the loss of a zone; a region with no zones needs another.')
param backupReplication 'ZRS' | 'GZRS' | 'LRS' | 'GRS' = 'ZRS'

@description('Reimage the VM of a failed worker instead of removing its node, and grant that.')
param repair bool = false

@description('Grant what "nodekeeper retire --cascade" needs to delete a VM.')
param cascade bool = false

@description('Grant what the setting scale.groups needs to add and delete VMs. That includes any change to the scale sets of the resource group.')
param scale bool = false

@description('Extend cascade to Flexible scale sets. That right covers every VM in the resource group.')
param flexible bool = false

@description('Keep containers from the protected settings of extensions, and on the managers from the managed identity too. A dry run blocks nothing.')
param blockMetadata bool = true

@description('Any other settings, with dotted or nested keys: {"policy.failed.grace": "2h"}.')
@secure()
param extraSettings object = {}

@minLength(1)
type resourceName = string

@minLength(36)
@maxLength(36)
type objectId = string

// An account's name is unique across Azure.
var backupAccount = 'nodekeeper${suffix}'
var backupKeyName = '${joinSecretName}-backup-key'

var options = {
  name: name
  environment: environment().name
  subscription: subscription().subscriptionId
  resourceGroup: resourceGroup().name
  scaleSets: scaleSetNames
  dryRun: dryRun
  drain: drain
  agent: agent
  joinSecret: empty(keyVaultName) ? '' : 'https://${keyVaultName}${environment().suffixes.keyvaultDns}/secrets/${joinSecretName}'
  backup: backup && agent && !empty(keyVaultName)
  backupStore: 'https://${backupAccount}.blob.${environment().suffixes.storage}/backups'
  backupKeySecret: 'https://${keyVaultName}${environment().suffixes.keyvaultDns}/secrets/${backupKeyName}'
  promote: promote
  promoteFrom: promoteFrom
  managerCount: managerCount
  repair: repair
  cascade: cascade
  scale: scale
  flexible: flexible
  blockMetadata: blockMetadata
}
var settings = renderSettings(options, extraSettings)
var actions = roleActions(options)
var managerScaleSets = managerKind == 'ScaleSets' ? managerNames : []
var suffix = uniqueString(toLower(resourceGroup().id), name)

module promotionCheck 'promotion.bicep' = if (promote) {
  name: 'nodekeeper-promotion-${suffix}'
  params: { promoteFrom: promoteFrom }
}

module upgradePolicyChecks 'manual.bicep' = [
  for scaleSet in managerScaleSets: {
    name: 'nodekeeper-policy-${uniqueString(suffix, scaleSet)}'
    params: {
      upgradePolicyOfTheManagers: reference(
        resourceId(managerResourceGroup, 'Microsoft.Compute/virtualMachineScaleSets', scaleSet),
        '2024-03-01'
      ).upgradePolicy.mode
    }
  }
]

resource role 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {
  name: guid('nodekeeper', suffix)
  properties: {
    // A role's name must be unique in the whole tenant.
    roleName: 'nodekeeper-${suffix}'
    description: 'What nodekeeper may do to the scale sets in ${resourceGroup().name}'
    type: 'CustomRole'
    assignableScopes: [resourceGroup().id]
    permissions: [{ actions: actions }]
  }
}

// On the resource group, because the VMs of a Flexible set are not children of the set.
resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in union(principalIds, []): {
    name: guid(role.id, principalId)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role.name)
      principalId: principalId
      principalType: 'ServicePrincipal'
    }
  }
]

module networks 'network.bicep' = [
  for group in union(networkResourceGroups, []): {
    name: 'nodekeeper-network-${suffix}'
    scope: resourceGroup(group)
    params: { principalIds: principalIds, suffix: suffix }
  }
]

module secret 'secret.bicep' = if (agent && !empty(keyVaultName)) {
  name: 'nodekeeper-secret-${suffix}'
  params: {
    keyVaultName: keyVaultName
    secretName: joinSecretName
    create: createJoinSecret
    suffix: suffix
    managerPrincipalIds: principalIds
    workerPrincipalIds: workerPrincipalIds
  }
}

module backups 'backup.bicep' = if (options.backup) {
  name: 'nodekeeper-backups-${suffix}'
  params: {
    accountName: backupAccount
    replication: backupReplication
    location: location
    keyVaultName: keyVaultName
    secretName: backupKeyName
    createKey: createBackupKey
    suffix: suffix
    managerPrincipalIds: principalIds
  }
  dependsOn: [secret]
}

module install 'install.bicep' = {
  name: 'nodekeeper-${suffix}'
  scope: resourceGroup(managerResourceGroup)
  params: {
    vmNames: managerKind == 'VirtualMachines' ? managerNames : []
    scaleSetNames: managerScaleSets
    location: location
    packageUrl: packageUrl
    packageSha256: packageSha256
    identityClientId: identityClientId
    agent: agent ? 'on' : 'off'
    blockMetadata: blocking(options)
    settings: settings
  }
  dependsOn: [assignments, promotionCheck, upgradePolicyChecks, secret, backups]
}

module installOnWorkers 'install.bicep' = if (agent) {
  name: 'nodekeeper-workers-${suffix}'
  params: {
    vmNames: []
    scaleSetNames: workerScaleSetNames
    location: location
    packageUrl: packageUrl
    packageSha256: packageSha256
    identityClientId: workerIdentityClientId
    agent: 'only'
    blockMetadata: blocking(options)
    settings: workerSettings(options)
  }
  dependsOn: [install]
}

@description('The custom role, to assign to the identity of a later manager.')
output roleDefinitionId string = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role.name)
