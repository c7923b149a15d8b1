// The secret for the join record, and who may use it.

import { secretActions } from 'render.bicep'

param keyVaultName string
param secretName string
param create bool
param suffix string
param managerPrincipalIds string[]
param workerPrincipalIds string[]

var roles = ['manager', 'worker']
var grants = concat(
  map(union(managerPrincipalIds, []), id => { role: 'manager', principalId: id }),
  map(union(workerPrincipalIds, []), id => { role: 'worker', principalId: id })
)

// Key Vault has no secret without a value, and to nodekeeper this one means none.
resource emptySecret 'Microsoft.KeyVault/vaults/secrets@2023-07-01' = if (create) {
  name: '${keyVaultName}/${secretName}'
  properties: { value: '{"format": 1}' }
}

resource definitions 'Microsoft.Authorization/roleDefinitions@2022-04-01' = [
  for role in roles: {
    name: guid('nodekeeper-join', role, suffix)
    properties: {
      roleName: 'nodekeeper-join-${role}-${suffix}'
      description: 'What a ${role} may do to the join record of nodekeeper'
      type: 'CustomRole'
      assignableScopes: [resourceGroup().id]
      permissions: [{ dataActions: secretActions(role) }]
    }
  }
]

// The scope is the secret's id, whether or not this deployment creates it.
resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for grant in grants: {
    name: guid(emptySecret.id, grant.role, grant.principalId)
    scope: emptySecret
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', guid('nodekeeper-join', grant.role, suffix))
      principalId: grant.principalId
      principalType: 'ServicePrincipal'
    }
    dependsOn: [definitions]
  }
]
