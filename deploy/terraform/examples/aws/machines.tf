# Amazon Linux comes with the AWS command line and the Systems Manager agent.
data "aws_ssm_parameter" "image" {
  name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
}

locals {
  cloud_config = {
    for role in ["manager", "worker"] : role => join("\n", ["#cloud-config", jsonencode({
      packages = ["docker", "jq"]
      write_files = [
        { path = "/opt/swarm/join.sh", permissions = "0700", content = file("${path.module}/../boot/join.sh") },
        { path = "/opt/swarm/token-store.sh", permissions = "0700", content = file("${path.module}/../boot/secrets-manager.sh") },
        {
          path        = "/opt/swarm/swarm.json"
          permissions = "0600"
          content = jsonencode({
            role            = role
            manager_address = local.manager_address
            secret_arn      = aws_secretsmanager_secret.worker_token.arn
            region          = var.region
          })
        },
      ]
      runcmd = [["/opt/swarm/join.sh"]]
    })])
  }
}

resource "aws_instance" "manager" {
  ami                    = data.aws_ssm_parameter.image.insecure_value
  instance_type          = var.instance_type
  subnet_id              = aws_subnet.private.id
  private_ip             = local.manager_address
  vpc_security_group_ids = [aws_security_group.swarm.id]
  iam_instance_profile   = aws_iam_instance_profile.node["manager"].name
  user_data              = local.cloud_config.manager
  tags                   = { Name = "${var.name}-manager" }

  # One hop keeps the role's credentials from containers on a bridge or an overlay.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  # A new image would replace the only manager, and the swarm with it.
  lifecycle {
    ignore_changes = [ami, user_data]
  }

  depends_on = [aws_route_table_association.private, aws_iam_role_policy.token, aws_iam_role_policy_attachment.systems_manager]
}

resource "aws_launch_template" "worker" {
  name_prefix            = "${var.name}-worker-"
  image_id               = data.aws_ssm_parameter.image.insecure_value
  instance_type          = var.instance_type
  vpc_security_group_ids = [aws_security_group.swarm.id]
  user_data              = base64encode(local.cloud_config.worker)

  iam_instance_profile {
    arn = aws_iam_instance_profile.node["worker"].arn
  }

  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

resource "aws_autoscaling_group" "workers" {
  name                = "${var.name}-workers"
  vpc_zone_identifier = [aws_subnet.private.id]
  min_size            = 0
  max_size            = max(var.workers, 10)
  desired_capacity    = var.workers

  launch_template {
    id      = aws_launch_template.worker.id
    version = aws_launch_template.worker.latest_version
  }

  # Otherwise a worker could take the manager's address.
  depends_on = [aws_instance.manager]
}
