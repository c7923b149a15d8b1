data "aws_caller_identity" "current" {}

data "aws_partition" "current" {}

locals {
  permissions = jsondecode(file("${path.module}/../../permissions.json")).aws
  actions = concat(
    local.permissions.read,
    var.drain ? local.permissions.drain : [],
    var.repair ? local.permissions.repair : [],
    var.cascade || var.scale ? local.permissions.cascade : [],
    var.scale ? local.permissions.scale : [],
  )
  read_actions  = [for action in local.actions : action if strcontains(action, ":Describe")]
  write_actions = [for action in local.actions : action if !strcontains(action, ":Describe")]

  # IAM reads "*" and "?" as wildcards and "$" as the start of a variable. In a group's name they are text.
  escaped_group_names = [
    for name in var.group_names :
    join("", [for character in split("", name) : strcontains("*?$", character) ? format("$%s%s}", "{", character) : character])
  ]
  group_arn_prefix = "arn:${data.aws_partition.current.partition}:autoscaling:${data.aws_region.current.region}:${data.aws_caller_identity.current.account_id}:autoScalingGroup:*:autoScalingGroupName"

  # AWS cannot limit these reads to a resource, only to a region.
  read_statement = {
    Sid       = "Read"
    Effect    = "Allow"
    Action    = local.read_actions
    Resource  = ["*"]
    Condition = { StringEquals = { "aws:RequestedRegion" = data.aws_region.current.region } }
  }
  write_statement = {
    Sid      = "Write"
    Effect   = "Allow"
    Action   = local.write_actions
    Resource = [for name in local.escaped_group_names : "${local.group_arn_prefix}/${name}"]
  }
  secret_statement = {
    Sid      = "JoinRecord"
    Effect   = "Allow"
    Action   = var.agent ? local.permissions.agent : []
    Resource = concat([local.secret_arn], aws_secretsmanager_secret.backup_key[*].arn)
  }

  # The install script fetches a package from S3 with the instance's role. Its URL holds no token.
  package_objects = regexall("^s3://(.+)$", nonsensitive(var.package_url))
  package_statements = [for object in local.package_objects : {
    Sid      = "Package"
    Effect   = "Allow"
    Action   = ["s3:GetObject"]
    Resource = ["arn:${data.aws_partition.current.partition}:s3:::${object[0]}"]
  }]
  statements = concat([local.read_statement, local.write_statement, local.secret_statement], local.backup_statements, local.package_statements)
}

resource "aws_iam_policy" "nodekeeper" {
  name_prefix = "nodekeeper-"
  description = "What nodekeeper may do to its Auto Scaling groups"
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.statements : statement if length(statement.Action) > 0]
  })
}

resource "aws_iam_role_policy_attachment" "managers" {
  count = length(var.manager_role_names)

  role       = var.manager_role_names[count.index]
  policy_arn = aws_iam_policy.nodekeeper.arn
}
