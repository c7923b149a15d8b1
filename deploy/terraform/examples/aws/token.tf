# The manager writes the join token to Secrets Manager and the workers read it. Terraform never sees it.

data "aws_partition" "current" {}

locals {
  secret_actions = {
    manager = "secretsmanager:PutSecretValue"
    worker  = "secretsmanager:GetSecretValue"
  }
}

resource "aws_secretsmanager_secret" "worker_token" {
  name_prefix             = "${var.name}-worker-token-"
  recovery_window_in_days = 0
}

resource "aws_iam_role" "node" {
  for_each = local.secret_actions

  name_prefix = "${var.name}-${each.key}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "token" {
  for_each = local.secret_actions

  name = "worker-token"
  role = aws_iam_role.node[each.key].name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = each.value, Resource = aws_secretsmanager_secret.worker_token.arn }]
  })
}

# Systems Manager installs nodekeeper, and gives a shell with no open port.
resource "aws_iam_role_policy_attachment" "systems_manager" {
  role       = aws_iam_role.node["manager"].name
  policy_arn = "arn:${data.aws_partition.current.partition}:iam::aws:policy/AmazonSSMManagedInstanceCore"
}

resource "aws_iam_instance_profile" "node" {
  for_each = local.secret_actions

  name_prefix = "${var.name}-${each.key}-"
  role        = aws_iam_role.node[each.key].name
}
