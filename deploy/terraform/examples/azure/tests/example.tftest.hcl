# The provider checks the form of each id, so the mocks need real-looking ones.
mock_provider "azurerm" {
  mock_data "azurerm_client_config" {
    defaults = {
      subscription_id = "00000000-0000-0000-0000-000000000001"
      tenant_id       = "00000000-0000-0000-0000-000000000003"
    }
  }
  mock_resource "azurerm_role_definition" {
    defaults = {
      role_definition_resource_id = "/subscriptions/00000000-0000-0000-0000-000000000001/providers/Microsoft.Authorization/roleDefinitions/00000000-0000-0000-0000-000000000002"
    }
  }
  mock_resource "azurerm_user_assigned_identity" {
    defaults = {
      id           = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.ManagedIdentity/userAssignedIdentities/node"
      principal_id = "11111111-1111-1111-1111-111111111111"
      client_id    = "22222222-2222-2222-2222-222222222222"
    }
  }
  mock_resource "azurerm_key_vault" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.KeyVault/vaults/swarm" }
  }
  mock_resource "azurerm_subnet" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.Network/virtualNetworks/swarm/subnets/swarm" }
  }
  mock_resource "azurerm_network_security_group" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.Network/networkSecurityGroups/swarm" }
  }
  mock_resource "azurerm_public_ip" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.Network/publicIPAddresses/outbound" }
  }
  mock_resource "azurerm_nat_gateway" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.Network/natGateways/outbound" }
  }
  mock_resource "azurerm_network_interface" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.Network/networkInterfaces/manager" }
  }
}

variables {
  location       = "westeurope"
  ssh_public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJfFTioZEMjxHed8R2NQv1VqOhlDrHwVjA+FyKgFuIuo"
  package_url    = "https://packages.example/nodekeeper.deb"
  package_sha256 = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
}

run "a_private_swarm_with_nodekeeper" {
  assert {
    condition     = azurerm_linux_virtual_machine_scale_set.workers.overprovision
    error_message = "The workers are not overprovisioned."
  }

  assert {
    condition = (
      length(azurerm_network_security_group.swarm.security_rule) == 0 &&
      azurerm_network_interface.manager.ip_configuration[0].public_ip_address_id == null &&
      length(azurerm_linux_virtual_machine_scale_set.workers.network_interface[0].ip_configuration[0].public_ip_address) == 0
    )
    error_message = "A machine can be reached from the internet."
  }

  assert {
    condition     = azurerm_role_assignment.token["worker"].role_definition_name == "Key Vault Secrets User" && azurerm_role_assignment.token["worker"].scope == azurerm_key_vault.swarm.id
    error_message = "A worker may only read the token."
  }

  assert {
    condition     = jsondecode(jsondecode(trimprefix(base64decode(azurerm_linux_virtual_machine_scale_set.workers.custom_data), "#cloud-config")).write_files[2].content).manager_address == azurerm_network_interface.manager.ip_configuration[0].private_ip_address
    error_message = "The workers do not join the manager's address."
  }

  assert {
    condition     = jsondecode(output.settings)["azure.scale_sets"] == ["workers"]
    error_message = "nodekeeper does not look after the workers."
  }
}
