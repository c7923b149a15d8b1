output "manager_id" {
  description = "For `az vm run-command invoke --ids`, the way to reach the manager."
  value       = azurerm_linux_virtual_machine.manager.id
}

output "settings" {
  description = "The settings file on the manager."
  value       = module.nodekeeper.settings
}
