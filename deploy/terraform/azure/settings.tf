data "azurerm_client_config" "current" {}

locals {
  guid              = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
  subscription_id   = data.azurerm_client_config.current.subscription_id
  resource_group_id = "/subscriptions/${local.subscription_id}/resourceGroups/${var.resource_group_name}"
  promote_from      = length(var.promote_from) > 0 ? var.promote_from : tolist(var.manager_scale_set_names)

  own_settings = merge(
    {
      "name"                 = var.name
      "azure.subscription"   = local.subscription_id
      "azure.resource_group" = var.resource_group_name
      "azure.scale_sets"     = var.scale_set_names
      "drain.enabled"        = var.drain
      "service.dry_run"      = var.dry_run
    },
    # An older binary refuses keys that it does not know, so these are written only when they are needed.
    var.promote ? { "managers.groups" = local.promote_from } : {},
    var.promote ? { "managers.count" = var.manager_count } : {},
    local.uses_secret ? { "join.secret" = local.secret_url } : {},
    var.backup ? { "backup.store" = local.backup_store, "backup.key_secret" = local.backup_key_url } : {},
    var.backup && var.promote ? { "recovery.auto" = true } : {},
    var.repair ? { "policy.failed.action" = "repair" } : {},
  )

  # azurerm does not say which cloud it is in, but a national cloud's regions are named after it.
  region         = var.location == null ? "" : lower(replace(var.location, " ", ""))
  national_cloud = one([for cloud, pattern in { usgov = "^us(gov|dod)", china = "^china" } : cloud if can(regex(pattern, local.region))])
  cloud_is_given = can(var.extra_settings["azure.cloud"]) || can(var.extra_settings.azure.cloud)
  cloud_setting  = local.national_cloud == null || local.cloud_is_given ? {} : { "azure.cloud" = local.national_cloud }

  settings = jsonencode(merge(var.extra_settings, local.cloud_setting, local.own_settings))
}
