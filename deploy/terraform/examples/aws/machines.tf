# Amazon Linux comes with the AWS command line and the Systems Manager agent.
data "aws_ssm_parameter" "image" {
  name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
}

locals {
  # Plain names, since the user data holds them before the groups exist.
  groups = { manager = "${var.name}-managers", worker = "${var.name}-workers" }

  installers = { manager = module.nodekeeper.cloud_init, worker = module.nodekeeper.worker_cloud_init }
  user_data = {
    for role, group in local.groups : role => join("\n", ["#cloud-config", jsonencode({
      write_files = [{ path = "/root/install-nodekeeper.sh", permissions = "0700", encoding = "gz+b64", content = base64gzip(local.installers[role]) }]
      runcmd = [
        "set -e",
        # At first boot Systems Manager may hold the rpm lock.
        "for try in $(seq 30); do dnf install -y docker && break; sleep 10; done",
        "systemctl enable --now docker",
        "/root/install-nodekeeper.sh",
        # Without this, a refresh could replace every machine with one that never joins. A failure leaves the hook to end in ABANDON.
        "nodekeeper agent wait --timeout 12m",
        "aws autoscaling complete-lifecycle-action --region ${var.region} --auto-scaling-group-name '${group}' --lifecycle-hook-name installed --lifecycle-action-result CONTINUE --instance-id \"$(cat /var/lib/cloud/data/instance-id)\"",
      ]
    })])
  }
}

resource "aws_launch_template" "node" {
  for_each = local.groups

  name_prefix            = "${var.name}-${each.key}-"
  image_id               = data.aws_ssm_parameter.image.insecure_value
  instance_type          = var.instance_type
  vpc_security_group_ids = [aws_security_group.swarm.id]
  user_data              = base64encode(local.user_data[each.key])

  iam_instance_profile {
    arn = aws_iam_instance_profile.node[each.key].arn
  }

  # One hop keeps the role's credentials from containers on a bridge or an overlay.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

resource "aws_autoscaling_group" "node" {
  for_each = local.groups

  name                = each.value
  vpc_zone_identifier = aws_subnet.private[*].id
  min_size            = each.key == "manager" ? 3 : (local.scales ? var.workers : 0)
  max_size            = each.key == "manager" ? 4 : max(var.workers + 1, var.max_workers, 10)
  # With none given, a group starts at its minimum, and an apply leaves its size alone.
  desired_capacity = each.key == "manager" ? 3 : (local.scales ? null : var.workers)

  launch_template {
    id      = aws_launch_template.node[each.key].id
    version = aws_launch_template.node[each.key].latest_version
  }

  # A replacement is in service before the instance that it replaces is terminated.
  instance_maintenance_policy {
    min_healthy_percentage = 100
    max_healthy_percentage = 110
  }

  # An instance is in service only once it has joined the swarm, and the apply waits for that.
  initial_lifecycle_hook {
    name                 = "installed"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
    heartbeat_timeout    = 900
    default_result       = "ABANDON"
  }
  # Long enough for an instance that was abandoned to be replaced.
  wait_for_capacity_timeout = "35m"
  # Otherwise one failed launch taints the group, and the next apply replaces every manager.
  ignore_failed_scaling_activities = true

  depends_on = [aws_route_table_association.private, aws_iam_role_policy.launch_hook, aws_iam_role_policy_attachment.systems_manager]
}

# Here and not in the module, which knows the groups only by name, and so could not wait for them.
resource "aws_autoscaling_lifecycle_hook" "drain" {
  for_each = var.drain ? local.groups : {}

  name                   = "nodekeeper"
  autoscaling_group_name = aws_autoscaling_group.node[each.key].name
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = 300
  default_result         = "CONTINUE"
}
