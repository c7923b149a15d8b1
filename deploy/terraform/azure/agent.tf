locals {
  uses_secret = var.agent && var.join_secret != null
  secret_url  = one(azurerm_key_vault_secret.join[*].versionless_id)
  secret_users = local.uses_secret ? {
    manager = local.permissions.agent
    worker  = [for action in local.permissions.agent : action if strcontains(action, "/getSecret/")]
  } : {}

  # Without extra_settings, which may hold the webhook's URL.
  worker_settings = jsonencode(merge(
    {
      "azure.subscription"   = local.subscription_id
      "azure.resource_group" = var.resource_group_name
      "service.dry_run"      = var.dry_run
    },
    local.uses_secret ? { "join.secret" = local.secret_url } : {},
  ))
}

resource "azurerm_key_vault_secret" "join" {
  count = local.uses_secret ? 1 : 0

  name         = var.join_secret.name
  key_vault_id = var.join_secret.key_vault_id
  # Key Vault has no secret without a value, and to nodekeeper this one means none.
  value = "{\"format\": 1}"

  # From then on the value is nodekeeper's.
  lifecycle {
    ignore_changes = [value, content_type, tags]
  }
}

resource "azurerm_role_definition" "secret" {
  for_each = local.secret_users

  name        = "nodekeeper-join-${each.key}-${substr(sha256("${lower(local.resource_group_id)}/${var.name}"), 0, 13)}"
  description = "What a ${each.key} may do to nodekeeper's join record"
  scope       = join("/", slice(split("/", var.join_secret.key_vault_id), 0, 5))

  permissions {
    data_actions = each.value
  }
}

resource "azurerm_role_assignment" "manager_secret" {
  count = local.uses_secret ? length(var.principal_ids) : 0

  scope              = azurerm_key_vault_secret.join[0].resource_versionless_id
  role_definition_id = azurerm_role_definition.secret["manager"].role_definition_resource_id
  principal_id       = var.principal_ids[count.index]
  principal_type     = "ServicePrincipal"
}

resource "azurerm_role_assignment" "worker_secret" {
  count = local.uses_secret ? length(var.worker_principal_ids) : 0

  scope              = azurerm_key_vault_secret.join[0].resource_versionless_id
  role_definition_id = azurerm_role_definition.secret["worker"].role_definition_resource_id
  principal_id       = var.worker_principal_ids[count.index]
  principal_type     = "ServicePrincipal"
}
