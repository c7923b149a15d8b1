data "azurerm_virtual_machine_scale_set" "managers" {
  name                = azurerm_linux_virtual_machine_scale_set.node["manager"].name
  resource_group_name = local.resource_group
}

output "manager_id" {
  description = "One of the managers, for `az vmss run-command invoke --ids`."
  value       = try("${data.azurerm_virtual_machine_scale_set.managers.id}/virtualMachines/${data.azurerm_virtual_machine_scale_set.managers.instances[0].instance_id}", null)
}

output "join_secret" {
  description = "The secret that holds the join record."
  value       = module.nodekeeper.join_secret
}

output "settings" {
  description = "The settings file on the managers."
  value       = module.nodekeeper.settings
  sensitive   = true
}

output "backup_store" {
  description = "Where the backups are kept."
  value       = module.nodekeeper.backup_store
}

output "backup_key_secret" {
  description = "The secret that holds the key to the backups. Keep a copy of its value elsewhere."
  value       = module.nodekeeper.backup_key_secret
}
