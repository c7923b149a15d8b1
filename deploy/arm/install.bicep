// Runs the install script on machines of one resource group.

import { installScript, preamble } from 'render.bicep'

param vmNames string[]
param scaleSetNames string[]
param location string
param packageSha256 string
param identityClientId string
param agent 'off' | 'on' | 'only'
param blockMetadata string

@secure()
param packageUrl string

@secure()
param settings string

var standaloneScript = '${preamble(packageUrl, packageSha256, identityClientId, agent, blockMetadata, settings)}${installScript()}'

// Azure does not show protected values, so this is how a change to one of them is made visible.
var revision = uniqueString(standaloneScript)

// One manager at a time, so that a bad release stops at the first.
@batchSize(1)
resource runCommands 'Microsoft.Compute/virtualMachines/runCommands@2024-03-01' = [
  for vmName in vmNames: {
    name: '${vmName}/nodekeeper'
    location: location
    properties: {
      source: { script: installScript() }
      // Named parameters become environment variables. Unnamed ones would be parsed by a shell.
      parameters: concat(
        [
          { name: 'PACKAGE_SHA256', value: packageSha256 }
          { name: 'AGENT', value: agent }
          { name: 'LABEL_ENGINE', value: 'on' }
          { name: 'BLOCK_METADATA', value: blockMetadata }
          { name: 'REVISION', value: revision }
        ],
        empty(identityClientId) ? [] : [{ name: 'AZURE_CLIENT_ID', value: identityClientId }]
      )
      protectedParameters: [
        { name: 'PACKAGE_URL', value: packageUrl }
        { name: 'SETTINGS_BASE64', value: base64(settings) }
      ]
      asyncExecution: false
      timeoutInSeconds: 1200
      // Without this a failed script is a successful deployment.
      treatFailureAsDeploymentFailure: true
    }
  }
]

resource extensions 'Microsoft.Compute/virtualMachineScaleSets/extensions@2024-03-01' = [
  for scaleSetName in scaleSetNames: {
    name: '${scaleSetName}/nodekeeper'
    properties: {
      publisher: 'Microsoft.Azure.Extensions'
      type: 'CustomScript'
      typeHandlerVersion: '2.1'
      autoUpgradeMinorVersion: true
      forceUpdateTag: revision
      protectedSettings: { script: base64(standaloneScript) }
    }
  }
]
