data "azurerm_client_config" "current" {}

resource "azurerm_user_assigned_identity" "node" {
  for_each = local.scale_sets

  name                = "${var.name}-${each.key}"
  resource_group_name = local.resource_group
  location            = var.location
}

resource "azurerm_key_vault" "swarm" {
  # A vault's name is unique across Azure.
  name                       = "swarm-${substr(sha256(azurerm_resource_group.swarm.id), 0, 16)}"
  resource_group_name        = local.resource_group
  location                   = var.location
  tenant_id                  = data.azurerm_client_config.current.tenant_id
  sku_name                   = "standard"
  rbac_authorization_enabled = true
  soft_delete_retention_days = 7
}

# Whoever applies this creates the empty secret, which even a subscription's owner may not do without a role.
resource "azurerm_role_assignment" "deployer" {
  scope                = azurerm_key_vault.swarm.id
  role_definition_name = "Key Vault Secrets Officer"
  principal_id         = data.azurerm_client_config.current.object_id
}

# A new role takes up to ten minutes to apply, and until then the vault refuses the secret.
resource "time_sleep" "deployer_role" {
  create_duration = "10m"
  triggers        = { key_vault_id = azurerm_role_assignment.deployer.scope }
}
