locals {
  scales         = var.max_workers > 0
  scale_settings = local.scales ? { "scale.groups" = ["${local.scale_sets.worker}=${var.workers}:${var.max_workers}"] } : {}
}

module "nodekeeper" {
  source = "../../azure"

  resource_group_name       = local.resource_group
  location                  = var.location
  scale_set_names           = values(local.scale_sets)
  principal_ids             = [azurerm_user_assigned_identity.node["manager"].principal_id]
  identity_client_id        = azurerm_user_assigned_identity.node["manager"].client_id
  worker_principal_ids      = [azurerm_user_assigned_identity.node["worker"].principal_id]
  worker_identity_client_id = azurerm_user_assigned_identity.node["worker"].client_id

  agent        = true
  backup       = true
  promote      = true
  promote_from = [local.scale_sets.manager]
  # The vault's id is taken from the wait, so that the secret is created after it.
  join_secret = { key_vault_id = time_sleep.deployer_role.triggers.key_vault_id }

  package_url    = var.package_url
  package_sha256 = var.package_sha256
  block_metadata = var.block_metadata
  drain          = var.drain
  repair         = var.repair
  cascade        = var.cascade
  scale          = local.scales
  extra_settings = merge(local.scale_settings, var.extra_settings)
}
