module "nodekeeper" {
  source = "../../azure"

  resource_group_name = local.resource_group
  location            = var.location
  scale_set_names     = [azurerm_linux_virtual_machine_scale_set.workers.name]
  manager_vm_names    = [azurerm_linux_virtual_machine.manager.name]
  principal_ids       = [azurerm_user_assigned_identity.node["manager"].principal_id]
  identity_client_id  = azurerm_user_assigned_identity.node["manager"].client_id

  package_url    = var.package_url
  package_sha256 = var.package_sha256
  dry_run        = var.dry_run
  drain          = var.drain
  repair         = var.repair
  cascade        = var.cascade
  extra_settings = var.extra_settings
}
