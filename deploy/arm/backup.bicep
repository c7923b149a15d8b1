// The store for the backups, the secret for their key, and the managers' rights to both. Workers get none.

import { backupActions } from 'render.bicep'

param accountName string
param replication string
param location string
param keyVaultName string
param secretName string
param createKey bool
param suffix string
param managerPrincipalIds string[]

resource account 'Microsoft.Storage/storageAccounts@2023-01-01' = {
  name: accountName
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_${replication}' }
  // Only a role opens it.
  properties: { allowSharedKeyAccess: false, allowBlobPublicAccess: false, minimumTlsVersion: 'TLS1_2' }
}

// Managers may not delete a version, so whatever one of them deletes or overwrites can be brought back.
resource blobs 'Microsoft.Storage/storageAccounts/blobServices@2023-01-01' = {
  parent: account
  name: 'default'
  properties: { isVersioningEnabled: true, containerDeleteRetentionPolicy: { enabled: true, days: 30 } }
}

resource container 'Microsoft.Storage/storageAccounts/blobServices/containers@2023-01-01' = {
  parent: blobs
  name: 'backups'
  properties: { publicAccess: 'None' }
}

// No rule expires a current blob: it would take the last backup too, once backups had stopped.
resource expiry 'Microsoft.Storage/storageAccounts/managementPolicies@2023-01-01' = {
  parent: account
  name: 'default'
  properties: {
    policy: {
      rules: [
        {
          name: 'deleted-backups'
          type: 'Lifecycle'
          definition: {
            filters: { blobTypes: ['blockBlob'] }
            actions: { version: { delete: { daysAfterCreationGreaterThan: 30 } } }
          }
        }
      ]
    }
  }
}

resource role 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {
  name: guid('nodekeeper-backups', suffix)
  properties: {
    roleName: 'nodekeeper-backups-${suffix}'
    description: 'What a manager may do to the backups of nodekeeper'
    type: 'CustomRole'
    assignableScopes: [resourceGroup().id]
    permissions: [{ dataActions: backupActions() }]
  }
}

resource storeAssignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in union(managerPrincipalIds, []): {
    name: guid(container.id, principalId)
    scope: container
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role.name)
      principalId: principalId
      principalType: 'ServicePrincipal'
    }
  }
]

// The service makes the key. To nodekeeper this value means none.
resource emptyKey 'Microsoft.KeyVault/vaults/secrets@2023-07-01' = if (createKey) {
  name: '${keyVaultName}/${secretName}'
  properties: { value: '{"format": 1}' }
}

// The role is the one that secret.bicep defines for the managers.
resource keyAssignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in union(managerPrincipalIds, []): {
    name: guid(emptyKey.id, principalId)
    scope: emptyKey
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', guid('nodekeeper-join', 'manager', suffix))
      principalId: principalId
      principalType: 'ServicePrincipal'
    }
  }
]
