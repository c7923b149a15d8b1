locals {
  manager_resource_group = coalesce(var.manager_resource_group_name, var.resource_group_name)
  manager_compute        = "/subscriptions/${local.subscription_id}/resourceGroups/${local.manager_resource_group}/providers/Microsoft.Compute"

  install_script = file("${path.module}/../../install/install.sh")
  block_metadata = var.block_metadata && !var.dry_run ? "on" : "off"
  inputs = {
    manager = { agent = var.agent ? "on" : "off", client_id = var.identity_client_id, settings = local.settings }
    worker  = { agent = "only", client_id = var.worker_identity_client_id, settings = local.worker_settings }
  }
  preambles = {
    for role, input in local.inputs : role => replace(replace(replace(replace(replace(replace(file("${path.module}/../../install/preamble.sh"),
      "@BLOCK_METADATA@", base64encode(local.block_metadata)),
      "@PACKAGE_URL@", base64encode(var.package_url)),
      "@PACKAGE_SHA256@", base64encode(var.package_sha256)),
      "@AZURE_CLIENT_ID@", base64encode(input.client_id)),
      "@AGENT@", base64encode(input.agent)),
    "@SETTINGS@", base64encode(input.settings))
  }
  standalone_script = "${local.preambles.manager}${local.install_script}"
}

resource "terraform_data" "revision" {
  triggers_replace = sha256(local.standalone_script)
}

resource "azurerm_virtual_machine_run_command" "install" {
  for_each = var.manager_vm_names

  name               = "nodekeeper"
  location           = var.location
  virtual_machine_id = "${local.manager_compute}/virtualMachines/${each.key}"

  source {
    script = local.install_script
  }

  # Named parameters become environment variables. Unnamed ones would be parsed by a shell.
  protected_parameter {
    name  = "PACKAGE_URL"
    value = var.package_url
  }

  protected_parameter {
    name  = "SETTINGS_BASE64"
    value = base64encode(local.settings)
  }

  parameter {
    name  = "PACKAGE_SHA256"
    value = var.package_sha256
  }

  parameter {
    name  = "AGENT"
    value = local.inputs.manager.agent
  }

  parameter {
    name  = "LABEL_ENGINE"
    value = "on"
  }

  parameter {
    name  = "BLOCK_METADATA"
    value = local.block_metadata
  }

  # azurerm refuses an empty value.
  dynamic "parameter" {
    for_each = compact([var.identity_client_id])
    content {
      name  = "AZURE_CLIENT_ID"
      value = parameter.value
    }
  }

  # An update sends only the fields that changed, and the script needs all of them.
  lifecycle {
    replace_triggered_by = [terraform_data.revision]
  }

  depends_on = [azurerm_role_assignment.managers]
}

# No data source of azurerm gives a set's upgrade policy. This deployment creates nothing, and reads it before each install.
resource "azurerm_resource_group_template_deployment" "upgrade_policy" {
  for_each = var.manager_scale_set_names

  name                = "nodekeeper-policy-${substr(sha256("${var.name}/${each.key}"), 0, 13)}"
  resource_group_name = local.manager_resource_group
  deployment_mode     = "Incremental"
  parameters_content  = jsonencode({ id = { value = "${local.manager_compute}/virtualMachineScaleSets/${each.key}" } })
  template_content = jsonencode({
    "$schema"      = "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#"
    contentVersion = "1.0.0.0"
    parameters     = { id = { type = "String" } }
    resources      = []
    outputs        = { mode = { type = "String", value = "[reference(parameters('id'), '2024-03-01').upgradePolicy.mode]" } }
  })

  lifecycle {
    replace_triggered_by = [terraform_data.revision]
  }
}

# A resource of its own: azurerm reimages every instance when an inline extension changes, which loses the quorum.
resource "azurerm_virtual_machine_scale_set_extension" "install" {
  for_each = var.manager_scale_set_names

  name                         = "nodekeeper"
  virtual_machine_scale_set_id = "${local.manager_compute}/virtualMachineScaleSets/${each.key}"
  publisher                    = "Microsoft.Azure.Extensions"
  type                         = "CustomScript"
  type_handler_version         = "2.1"
  force_update_tag             = substr(sha256(local.standalone_script), 0, 32)
  protected_settings           = jsonencode({ script = base64encode(local.standalone_script) })

  # An extension changes the set's model. Under any other policy Azure applies that by itself, and may take every manager down at once.
  lifecycle {
    precondition {
      condition     = jsondecode(azurerm_resource_group_template_deployment.upgrade_policy[each.key].output_content).mode.value == "Manual"
      error_message = "The scale set ${each.key} upgrades its VMs by itself. Set its upgrade policy to Manual, and apply again with -replace for this module's terraform_data.revision."
    }
  }

  depends_on = [azurerm_role_assignment.managers]
}
