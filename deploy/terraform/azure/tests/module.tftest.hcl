mock_provider "azurerm" {
  mock_data "azurerm_client_config" {
    defaults = { subscription_id = "00000000-0000-0000-0000-000000000001" }
  }
  mock_resource "azurerm_key_vault_secret" {
    defaults = {
      versionless_id          = "https://vault.example/secrets/nodekeeper-join"
      resource_versionless_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.KeyVault/vaults/swarm/secrets/nodekeeper-join"
    }
  }
  mock_resource "azurerm_resource_group_template_deployment" {
    defaults = { output_content = "{\"mode\": {\"type\": \"String\", \"value\": \"Manual\"}}" }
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
}

override_resource {
  target = azurerm_key_vault_secret.backup_key
  values = {
    versionless_id          = "https://vault.example/secrets/nodekeeper-join-backup-key"
    resource_versionless_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.KeyVault/vaults/swarm/secrets/nodekeeper-join-backup-key"
  }
}

variables {
  resource_group_name = "swarm"
  location            = "westeurope"
  scale_set_names     = ["workers"]
  manager_vm_names    = ["manager1", "manager2"]
  principal_ids       = ["11111111-1111-1111-1111-111111111111"]
  package_url         = "https://packages.example/nodekeeper.deb"
  package_sha256      = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
}

run "defaults_only_read_and_claim_nothing_more" {
  command = plan

  assert {
    condition     = alltrue([for action in azurerm_role_definition.nodekeeper.permissions[0].actions : endswith(action, "/read")])
    error_message = "The default role can write."
  }

  assert {
    condition     = azurerm_role_assignment.managers[0].scope == "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm"
    error_message = "The role is not assigned on the resource group."
  }

  assert {
    condition = jsondecode(output.settings) == {
      "name"                 = "default"
      "azure.subscription"   = "00000000-0000-0000-0000-000000000001"
      "azure.resource_group" = "swarm"
      "azure.scale_sets"     = ["workers"]
      "drain.enabled"        = false
      "service.dry_run"      = false
    }
    error_message = "Unexpected settings: ${output.settings}"
  }

  assert {
    condition     = keys(azurerm_virtual_machine_run_command.install) == ["manager1", "manager2"] && length(azurerm_virtual_machine_scale_set_extension.install) == 0
    error_message = "Each manager VM needs a run command, and nothing else."
  }
}

run "managers_in_a_scale_set_elsewhere" {
  command = plan

  variables {
    manager_vm_names            = []
    manager_scale_set_names     = ["managers"]
    manager_resource_group_name = "control"
    location                    = null
  }

  assert {
    condition     = endswith(azurerm_virtual_machine_scale_set_extension.install["managers"].virtual_machine_scale_set_id, "/control/providers/Microsoft.Compute/virtualMachineScaleSets/managers")
    error_message = "The extension is not on the managers' scale set."
  }

  assert {
    condition     = jsondecode(output.settings)["azure.scale_sets"] == ["workers"]
    error_message = "Installing on a scale set must not put its nodes under nodekeeper."
  }
}

run "managers_that_upgrade_themselves_are_refused" {
  command = plan

  variables {
    manager_scale_set_names = ["managers"]
  }

  override_resource {
    target = azurerm_resource_group_template_deployment.upgrade_policy
    values = { output_content = "{\"mode\": {\"type\": \"String\", \"value\": \"Automatic\"}}" }
  }

  expect_failures = [azurerm_virtual_machine_scale_set_extension.install]
}

run "a_network_in_another_resource_group" {
  command = plan

  variables {
    network_resource_group_names = ["hub"]
  }

  assert {
    condition = toset(azurerm_role_definition.network["hub"].permissions[0].actions) == toset([
      "Microsoft.Network/networkInterfaces/read", "Microsoft.Network/virtualNetworks/read",
      "Microsoft.Network/virtualNetworks/checkIpAddressAvailability/read",
    ])
    error_message = "The role there is not exactly the network's reads."
  }

  assert {
    condition     = endswith(azurerm_role_assignment.network["hub/0"].scope, "/resourceGroups/hub") && azurerm_role_assignment.network["hub/0"].principal_id == var.principal_ids[0]
    error_message = "The managers do not have the role there."
  }
}

run "a_national_region_sets_the_cloud" {
  command = plan

  variables {
    location = "USGov Virginia"
  }

  assert {
    condition     = jsondecode(output.settings)["azure.cloud"] == "usgov"
    error_message = "The managers would ask the public cloud."
  }
}

run "unless_the_settings_name_it" {
  command = plan

  variables {
    location       = "chinanorth3"
    extra_settings = { azure = { cloud = "china" } }
  }

  assert {
    condition     = !contains(keys(jsondecode(output.settings)), "azure.cloud")
    error_message = "nodekeeper refuses a key that is given twice."
  }
}

run "bad_values_are_refused" {
  command = plan

  variables {
    resource_group_name = "/subscriptions/1/resourceGroups/swarm"
    scale_set_names     = []
    location            = null
    principal_ids       = ["manager1"]
    identity_client_id  = "$(id)"
    package_url         = "ftp://packages.example/nodekeeper.deb"
    package_sha256      = "abc"
    name                = " "
  }

  expect_failures = [
    var.resource_group_name, var.scale_set_names, var.location, var.principal_ids,
    var.identity_client_id, var.package_url, var.package_sha256, var.name,
  ]
}

run "a_setting_given_twice_is_refused" {
  command = plan

  variables {
    extra_settings = { "service.dry_run" = true }
  }

  expect_failures = [var.extra_settings]
}

run "promotion_needs_a_group_that_nodekeeper_reads" {
  command = plan

  variables {
    promote       = true
    promote_from  = ["elsewhere"]
    manager_count = 2
  }

  expect_failures = [var.promote_from, var.manager_count]
}

run "promotion_needs_a_group" {
  command = plan

  variables {
    promote = true
  }

  expect_failures = [var.promote_from]
}

run "promotion_defaults_to_the_managers_scale_sets" {
  command = plan

  variables {
    promote                 = true
    scale_set_names         = ["managers", "workers"]
    manager_scale_set_names = ["managers"]
  }

  assert {
    condition     = jsondecode(output.settings)["managers.groups"] == ["managers"] && jsondecode(output.settings)["managers.count"] == 3
    error_message = "Unexpected settings: ${output.settings}"
  }
}

run "the_agent_without_a_vault_gets_no_secret" {
  command = plan

  variables {
    agent = true
  }

  assert {
    condition     = length(azurerm_role_definition.secret) == 0 && !contains(keys(jsondecode(output.settings)), "join.secret")
    error_message = "Unexpected settings: ${output.settings}"
  }
}

run "workers_only_read_the_secret" {
  command = plan

  variables {
    agent                = true
    join_secret          = { key_vault_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.KeyVault/vaults/swarm" }
    worker_principal_ids = ["33333333-3333-3333-3333-333333333333"]
  }

  assert {
    condition     = azurerm_role_definition.secret["worker"].permissions[0].data_actions == toset(["Microsoft.KeyVault/vaults/secrets/getSecret/action"])
    error_message = "A worker may do more than read."
  }

  assert {
    condition     = alltrue([for given in [azurerm_role_assignment.worker_secret[0], azurerm_role_assignment.manager_secret[0]] : endswith(given.scope, "/secrets/nodekeeper-join")])
    error_message = "A role is assigned on more than the one secret."
  }

  assert {
    condition     = jsondecode(azurerm_key_vault_secret.join[0].value) == { format = 1 }
    error_message = "The secret does not start empty."
  }
}

run "backups_are_private_versioned_and_for_managers_only" {
  variables {
    agent                = true
    backup               = true
    location             = "westeurope"
    join_secret          = { key_vault_id = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/swarm/providers/Microsoft.KeyVault/vaults/swarm" }
    worker_principal_ids = ["99999999-9999-9999-9999-999999999999"]
  }

  assert {
    condition = (
      concat(azurerm_role_assignment.backups[*].principal_id, azurerm_role_assignment.backup_key[*].principal_id) == concat(var.principal_ids, var.principal_ids) &&
      endswith(azurerm_role_assignment.worker_secret[0].scope, "/secrets/nodekeeper-join")
    )
    error_message = "Workers can reach the backups or their key, or managers cannot."
  }

  assert {
    condition = (
      azurerm_storage_account.backups[0].blob_properties[0].versioning_enabled &&
      !azurerm_storage_account.backups[0].shared_access_key_enabled &&
      !azurerm_storage_account.backups[0].allow_nested_items_to_be_public
    )
    error_message = "The account is not private and versioned."
  }
}
