locals {
  # A dry run answers no hook, so a new one would only hold up every termination.
  creates_hook = var.drain && var.lifecycle_hook.create && !var.dry_run
  uses_hook    = local.creates_hook || (var.drain && !var.lifecycle_hook.create)
}

resource "aws_autoscaling_lifecycle_hook" "drain" {
  for_each = toset(local.creates_hook ? var.group_names : [])

  name                   = var.lifecycle_hook.name
  autoscaling_group_name = each.key
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = var.lifecycle_hook.heartbeat_seconds
  # The default, ABANDON, would skip the group's other hooks whenever nodekeeper is down.
  default_result = "CONTINUE"

  depends_on = [aws_iam_role_policy_attachment.managers, aws_ssm_association.install]
}
