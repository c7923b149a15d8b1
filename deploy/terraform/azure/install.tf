locals {
  manager_resource_group = coalesce(var.manager_resource_group_name, var.resource_group_name)
  manager_compute        = "/subscriptions/${local.subscription_id}/resourceGroups/${local.manager_resource_group}/providers/Microsoft.Compute"

  install_script = file("${path.module}/../../install/install.sh")
  inputs = {
    manager = { agent = var.agent ? "on" : "off", client_id = var.identity_client_id, settings = local.settings }
    worker  = { agent = "only", client_id = var.worker_identity_client_id, settings = local.worker_settings }
  }
  preambles = {
    for role, input in local.inputs : role => replace(replace(replace(replace(replace(file("${path.module}/../../install/preamble.sh"),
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

  depends_on = [azurerm_role_assignment.managers]
}
