# The secret starts with no value, and Terraform never reads or writes one.
resource "aws_secretsmanager_secret" "join" {
  count = var.agent ? 1 : 0

  name_prefix = "nodekeeper-join-"
  description = "The join record of a Docker Swarm"
}

locals {
  secret_arn = one(aws_secretsmanager_secret.join[*].arn)

  # Without dry_run, which a worker would keep until it is replaced. Managers in a dry run publish no record to join by.
  worker_settings = jsonencode({
    "aws.region"  = data.aws_region.current.region
    "aws.groups"  = var.group_names
    "join.secret" = local.secret_arn
  })
}

resource "aws_iam_policy" "workers" {
  count = var.agent ? 1 : 0

  name_prefix = "nodekeeper-worker-"
  description = "Lets nodekeeper's agent read the join record"
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(local.package_statements, [{
      Effect   = "Allow"
      Action   = [for action in local.permissions.agent : action if strcontains(action, ":Get")]
      Resource = [local.secret_arn]
    }])
  })
}

resource "aws_iam_role_policy_attachment" "workers" {
  count = var.agent ? length(var.worker_role_names) : 0

  role       = var.worker_role_names[count.index]
  policy_arn = aws_iam_policy.workers[0].arn
}
