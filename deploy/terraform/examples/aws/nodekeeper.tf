module "nodekeeper" {
  source = "../../aws"

  group_names        = [aws_autoscaling_group.workers.name]
  manager_role_names = [aws_iam_role.node["manager"].name]
  manager_tag        = { key = "Name", values = [aws_instance.manager.tags.Name] }

  package_url    = var.package_url
  package_sha256 = var.package_sha256
  dry_run        = var.dry_run
  drain          = var.drain
  repair         = var.repair
  cascade        = var.cascade
  extra_settings = var.extra_settings
}
