resource "azurerm_storage_account" "backups" {
  count = var.backup ? 1 : 0

  # An account's name is unique across Azure.
  name                     = "nk${substr(sha256("${lower(local.resource_group_id)}/${var.name}"), 0, 22)}"
  resource_group_name      = var.resource_group_name
  location                 = var.location
  account_tier             = "Standard"
  account_replication_type = var.backup_replication

  # Only a role opens it.
  shared_access_key_enabled       = false
  allow_nested_items_to_be_public = false

  # Managers may not delete a version, so whatever one of them deletes or overwrites can be brought back.
  blob_properties {
    versioning_enabled = true
    container_delete_retention_policy {
      days = 30
    }
  }
}

resource "azurerm_storage_container" "backups" {
  count = var.backup ? 1 : 0

  name                  = "backups"
  storage_account_id    = azurerm_storage_account.backups[0].id
  container_access_type = "private"
}

# No rule expires a current blob: it would take the last backup too, once backups had stopped.
resource "azurerm_storage_management_policy" "backups" {
  count = var.backup ? 1 : 0

  storage_account_id = azurerm_storage_account.backups[0].id
  rule {
    name    = "deleted-backups"
    enabled = true
    filters {
      blob_types = ["blockBlob"]
    }
    actions {
      version {
        delete_after_days_since_creation = 30
      }
    }
  }
}

resource "azurerm_role_definition" "backups" {
  count = var.backup ? 1 : 0

  name        = "nodekeeper-backups-${substr(sha256("${lower(local.resource_group_id)}/${var.name}"), 0, 13)}"
  description = "What a manager may do to nodekeeper's backups"
  scope       = local.resource_group_id

  permissions {
    data_actions = local.permissions.backup
  }
}

resource "azurerm_role_assignment" "backups" {
  count = var.backup ? length(var.principal_ids) : 0

  scope              = "${azurerm_storage_account.backups[0].id}/blobServices/default/containers/${azurerm_storage_container.backups[0].name}"
  role_definition_id = azurerm_role_definition.backups[0].role_definition_resource_id
  principal_id       = var.principal_ids[count.index]
  principal_type     = "ServicePrincipal"
}

# The service makes the key. To nodekeeper this value means none.
resource "azurerm_key_vault_secret" "backup_key" {
  count = var.backup ? 1 : 0

  name         = "${var.join_secret.name}-backup-key"
  key_vault_id = var.join_secret.key_vault_id
  value        = "{\"format\": 1}"

  lifecycle {
    ignore_changes = [value, content_type, tags]
  }
}

resource "azurerm_role_assignment" "backup_key" {
  count = var.backup ? length(var.principal_ids) : 0

  scope              = azurerm_key_vault_secret.backup_key[0].resource_versionless_id
  role_definition_id = azurerm_role_definition.secret["manager"].role_definition_resource_id
  principal_id       = var.principal_ids[count.index]
  principal_type     = "ServicePrincipal"
}

locals {
  backup_store   = var.backup ? "${azurerm_storage_account.backups[0].primary_blob_endpoint}${azurerm_storage_container.backups[0].name}" : null
  backup_key_url = one(azurerm_key_vault_secret.backup_key[*].versionless_id)
}
