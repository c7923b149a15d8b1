data "aws_region" "current" {}

locals {
  own_settings = merge(
    {
      "name"            = var.name
      "aws.region"      = data.aws_region.current.region
      "aws.groups"      = var.group_names
      "drain.enabled"   = var.drain
      "service.dry_run" = var.dry_run
    },
    local.uses_hook ? { "aws.lifecycle_hook" = var.lifecycle_hook.name } : {},
    # An older binary refuses keys that it does not know, so these are written only when they are needed.
    var.promote ? { "managers.groups" = var.promote_from } : {},
    var.promote ? { "managers.count" = var.manager_count } : {},
    var.agent ? { "join.secret" = local.secret_arn } : {},
    var.backup ? { "backup.store" = local.backup_store, "backup.key_secret" = local.backup_key_arn } : {},
    var.backup && var.promote ? { "recovery.auto" = true } : {},
    var.repair ? { "policy.failed.action" = "repair" } : {},
  )
  settings = jsonencode(merge(var.extra_settings, local.own_settings))
}
