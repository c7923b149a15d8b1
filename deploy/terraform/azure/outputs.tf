output "role_definition_id" {
  description = "The custom role, to assign to the identity of a later manager."
  value       = azurerm_role_definition.nodekeeper.role_definition_resource_id
}

output "settings" {
  description = "The settings file that the managers get."
  value       = local.settings
  sensitive   = true
}

output "cloud_init" {
  description = "A user-data script that installs nodekeeper on a manager that lacks it. Changing the custom_data of existing managers replaces or reimages them."
  value       = "${local.preambles.manager}export ONLY_IF_ABSENT=1\n${local.install_script}"
  sensitive   = true
}

output "worker_cloud_init" {
  description = "With agent, a user-data script that installs only the agent, on a worker that lacks nodekeeper."
  value       = var.agent ? "${local.preambles.worker}export ONLY_IF_ABSENT=1\n${local.install_script}" : null
  sensitive   = true
}

output "extension_scripts" {
  description = "By role, manager or worker, a script that installs or upgrades, for a CustomScript extension of your own."
  value       = { for role, preamble in local.preambles : role => "${preamble}${local.install_script}" if var.agent || role == "manager" }
  sensitive   = true
}

output "join_secret" {
  description = "With agent and join_secret, the URL of the secret that holds the join record."
  value       = local.secret_url
}

output "backup_store" {
  description = "With backup, the value of backup.store."
  value       = local.backup_store
}

output "backup_key_secret" {
  description = "With backup, the secret in which the service keeps the key. Keep a copy of its value elsewhere."
  value       = local.backup_key_url
}
