# The provider checks the form of each id, so the mocks need real-looking ones.
mock_provider "azurerm" {
  mock_data "azurerm_client_config" {
    defaults = {
      subscription_id = "00000000-0000-0000-0000-000000000001"
      tenant_id       = "00000000-0000-0000-0000-000000000003"
      object_id       = "00000000-0000-0000-0000-000000000004"
    }
  }
  mock_resource "azurerm_key_vault_secret" {
    defaults = {
      versionless_id          = "https://vault.example/secrets/nodekeeper-join"
      resource_versionless_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.KeyVault/vaults/swarm/secrets/nodekeeper-join"
    }
  }
  mock_resource "azurerm_storage_account" {
    defaults = {
      id                    = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.Storage/storageAccounts/backups"
      primary_blob_endpoint = "https://account.example/"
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
  mock_resource "azurerm_linux_virtual_machine_scale_set" {
    defaults = { id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.Compute/virtualMachineScaleSets/managers" }
  }
}

mock_provider "time" {}

variables {
  location       = "westeurope"
  ssh_public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJfFTioZEMjxHed8R2NQv1VqOhlDrHwVjA+FyKgFuIuo"
  package_url    = "https://packages.example/nodekeeper.deb"
  package_sha256 = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
}

run "a_private_swarm_with_nodekeeper" {
  assert {
    condition     = jsondecode(output.settings)["recovery.auto"] && jsondecode(output.settings)["backup.store"] == output.backup_store
    error_message = "Backups or the recovery are off."
  }

  assert {
    condition = (
      azurerm_linux_virtual_machine_scale_set.node["manager"].instances == 3 &&
      length(azurerm_linux_virtual_machine_scale_set.node["manager"].zones) == 3 &&
      !azurerm_linux_virtual_machine_scale_set.node["manager"].overprovision &&
      azurerm_linux_virtual_machine_scale_set.node["manager"].upgrade_mode == "Manual"
    )
    error_message = "The managers must be three, in three zones, in a set that neither overprovisions nor upgrades itself."
  }

  assert {
    condition = (
      length(azurerm_network_security_group.swarm.security_rule) == 0 &&
      alltrue([for set in azurerm_linux_virtual_machine_scale_set.node : length(set.network_interface[0].ip_configuration[0].public_ip_address) == 0])
    )
    error_message = "A machine can be reached from the internet."
  }

  assert {
    condition = alltrue([
      for role, agent in { manager = "on", worker = "only" } :
      strcontains(base64decode(jsondecode(one(azurerm_linux_virtual_machine_scale_set.node[role].extension).protected_settings).script), "AGENT=$(printf %s '${base64encode(agent)}'")
    ])
    error_message = "A set does not install the agent."
  }

  assert {
    condition = alltrue([
      for set in azurerm_linux_virtual_machine_scale_set.node :
      can(regex("\nnodekeeper agent wait [^\n|;]*\n$", base64decode(jsondecode(one(set.extension).protected_settings).script)))
    ])
    error_message = "The apply can succeed with a machine that never joins."
  }

  assert {
    condition = (
      azurerm_linux_virtual_machine_scale_set.node["manager"].zone_balance != true &&
      azurerm_monitor_autoscale_setting.managers.profile[0].capacity[0].minimum == 3 &&
      length(azurerm_monitor_autoscale_setting.managers.profile[0].rule) == 0
    )
    error_message = "A deleted manager may not be replaced."
  }

  assert {
    condition     = time_sleep.deployer_role.create_duration == "10m" && time_sleep.deployer_role.triggers.key_vault_id == azurerm_key_vault.swarm.id
    error_message = "Nothing waits for the role on the vault."
  }

  assert {
    condition = (
      jsondecode(output.settings)["azure.scale_sets"] == ["managers", "workers"] &&
      jsondecode(output.settings)["managers.groups"] == ["managers"] &&
      jsondecode(output.settings)["join.secret"] == output.join_secret
    )
    error_message = "Unexpected settings: ${output.settings}"
  }
}

run "holds_the_workers_at_their_number" {
  variables {
    workers = 2
  }

  assert {
    condition     = alltrue([for size in ["minimum", "maximum"] : azurerm_monitor_autoscale_setting.workers[0].profile[0].capacity[0][size] == 2])
    error_message = "A lower number of workers has no effect."
  }
}

run "leaves_the_workers_to_nodekeeper" {
  variables {
    workers     = 1
    max_workers = 20
  }

  assert {
    condition     = jsondecode(output.settings)["scale.groups"] == ["workers=1:20"]
    error_message = "nodekeeper must be told the range."
  }
  assert {
    condition     = length(azurerm_monitor_autoscale_setting.workers) == 0 && azurerm_linux_virtual_machine_scale_set.node["worker"].instances == 3
    error_message = "Something besides nodekeeper sets the size of the workers' set."
  }
}
