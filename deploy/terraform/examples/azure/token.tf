# The manager writes the join token to Key Vault and the workers read it. Terraform never sees it.

data "azurerm_client_config" "current" {}

locals {
  vault_roles = {
    manager = "Key Vault Secrets Officer"
    worker  = "Key Vault Secrets User"
  }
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

resource "azurerm_user_assigned_identity" "node" {
  for_each = local.vault_roles

  name                = "${var.name}-${each.key}"
  resource_group_name = local.resource_group
  location            = var.location
}

resource "azurerm_role_assignment" "token" {
  for_each = local.vault_roles

  scope                = azurerm_key_vault.swarm.id
  role_definition_name = each.value
  principal_id         = azurerm_user_assigned_identity.node[each.key].principal_id
  principal_type       = "ServicePrincipal"
}
