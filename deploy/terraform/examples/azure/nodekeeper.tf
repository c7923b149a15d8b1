module "nodekeeper" {
  source = "../../azure"

  resource_group_name       = local.resource_group
  scale_set_names           = values(local.scale_sets)
  principal_ids             = [azurerm_user_assigned_identity.node["manager"].principal_id]
  identity_client_id        = azurerm_user_assigned_identity.node["manager"].client_id
  worker_principal_ids      = [azurerm_user_assigned_identity.node["worker"].principal_id]
  worker_identity_client_id = azurerm_user_assigned_identity.node["worker"].client_id

  agent        = true
  promote      = true
  promote_from = [local.scale_sets.manager]
  # The vault's id is taken from the assignment, so that the secret is created after it.
  join_secret = { key_vault_id = azurerm_role_assignment.deployer.scope }

  package_url    = var.package_url
  package_sha256 = var.package_sha256
  dry_run        = var.dry_run
  drain          = var.drain
  repair         = var.repair
  cascade        = var.cascade
  extra_settings = var.extra_settings
}
