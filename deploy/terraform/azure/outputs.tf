output "role_definition_id" {
  description = "The custom role, to assign to the identity of a later manager."
  value       = azurerm_role_definition.nodekeeper.role_definition_resource_id
}

output "settings" {
  description = "The settings file that the managers get."
  value       = local.settings
}

output "cloud_init" {
  description = "A user-data script that installs nodekeeper on a manager that lacks it. Changing the custom_data of existing managers replaces or reimages them."
  value       = "${local.preamble}export ONLY_IF_ABSENT=1\n${local.install_script}"
  sensitive   = true
}
