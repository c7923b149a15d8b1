data "aws_partition" "current" {}

data "aws_caller_identity" "current" {}

resource "aws_iam_role" "node" {
  for_each = local.groups

  name_prefix = "${var.name}-${each.key}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

# An instance tells its own group that it has joined. IAM cannot narrow this to one hook.
resource "aws_iam_role_policy" "launch_hook" {
  for_each = local.groups

  name = "launch-hook"
  role = aws_iam_role.node[each.key].name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = "autoscaling:CompleteLifecycleAction"
      Resource = "arn:${data.aws_partition.current.partition}:autoscaling:${var.region}:${data.aws_caller_identity.current.account_id}:autoScalingGroup:*:autoScalingGroupName/${each.value}"
    }]
  })
}

# Systems Manager upgrades nodekeeper on the managers, and gives a shell with no open port.
resource "aws_iam_role_policy_attachment" "systems_manager" {
  role       = aws_iam_role.node["manager"].name
  policy_arn = "arn:${data.aws_partition.current.partition}:iam::aws:policy/AmazonSSMManagedInstanceCore"

  depends_on = [aws_iam_role_policy.no_parameters]
}

# That policy also lets an instance read every Parameter Store value of the account, which nothing here needs.
resource "aws_iam_role_policy" "no_parameters" {
  name = "no-parameters"
  role = aws_iam_role.node["manager"].name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Deny", Action = ["ssm:GetParameter", "ssm:GetParameters"], Resource = "*" }]
  })
}

resource "aws_iam_instance_profile" "node" {
  for_each = local.groups

  name_prefix = "${var.name}-${each.key}-"
  role        = aws_iam_role.node[each.key].name
}
