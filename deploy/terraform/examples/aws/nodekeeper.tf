locals {
  scales         = var.max_workers > 0
  scale_settings = local.scales ? { "scale.groups" = ["${local.groups.worker}=${var.workers}:${var.max_workers}"] } : {}
}

module "nodekeeper" {
  source = "../../aws"

  group_names        = values(local.groups)
  manager_role_names = [aws_iam_role.node["manager"].name]
  worker_role_names  = [aws_iam_role.node["worker"].name]
  manager_tag        = { key = "aws:autoscaling:groupName", values = [aws_autoscaling_group.node["manager"].name] }

  agent          = true
  backup         = true
  promote        = true
  promote_from   = [local.groups.manager]
  drain          = var.drain
  lifecycle_hook = { name = "nodekeeper", create = false }

  package_url    = var.package_url
  package_sha256 = var.package_sha256
  block_metadata = var.block_metadata
  repair         = var.repair
  cascade        = var.cascade
  scale          = local.scales
  extra_settings = merge(local.scale_settings, var.extra_settings)
}
