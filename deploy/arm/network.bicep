// Lets the managers read the virtual networks of another resource group, to prove an address free.

import { networkActions } from 'render.bicep'

param principalIds string[]
param suffix string

resource role 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {
  name: guid('nodekeeper-network', suffix, toLower(resourceGroup().id))
  properties: {
    roleName: 'nodekeeper-network-${uniqueString(suffix, toLower(resourceGroup().id))}'
    description: 'What nodekeeper may read of the networks in ${resourceGroup().name}'
    type: 'CustomRole'
    assignableScopes: [resourceGroup().id]
    permissions: [{ actions: networkActions() }]
  }
}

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
