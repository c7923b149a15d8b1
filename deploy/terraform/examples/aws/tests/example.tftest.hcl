# The provider checks the form of each ARN and id, so the mocks need real-looking ones.
mock_provider "aws" {
  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_ec2_instance_type_offerings" {
    defaults = { locations = ["eu-west-1b", "eu-west-1a", "eu-west-1c"] }
  }
  mock_data "aws_ssm_parameter" {
    defaults = { insecure_value = "ami-0123456789abcdef0" }
  }
  mock_resource "aws_iam_policy" {
    defaults = { arn = "arn:aws:iam::123456789012:policy/nodekeeper" }
  }
  mock_resource "aws_iam_instance_profile" {
    defaults = { arn = "arn:aws:iam::123456789012:instance-profile/node" }
  }
  mock_resource "aws_launch_template" {
    defaults = { id = "lt-0123456789abcdef0", latest_version = 1 }
  }
  mock_resource "aws_secretsmanager_secret" {
    defaults = { arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:nodekeeper-join" }
  }
  mock_resource "aws_s3_bucket" {
    defaults = { id = "nodekeeper-backups", arn = "arn:aws:s3:::nodekeeper-backups" }
  }
  mock_resource "aws_ssm_document" {
    defaults = { latest_version = "1" }
  }
}

variables {
  region         = "eu-west-1"
  package_url    = "https://packages.example/nodekeeper.rpm"
  package_sha256 = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
}

run "a_private_swarm_with_nodekeeper" {
  assert {
    condition     = jsondecode(output.settings)["recovery.auto"] && jsondecode(output.settings)["backup.store"] == output.backup_store
    error_message = "Backups or the recovery are off."
  }

  assert {
    condition     = alltrue([for rule in aws_security_group.swarm.ingress : rule.self && try(length(rule.cidr_blocks), 0) + try(length(rule.ipv6_cidr_blocks), 0) == 0])
    error_message = "A port is open to more than the swarm's own nodes."
  }

  assert {
    condition     = contains([for rule in aws_security_group.swarm.ingress : rule.protocol], "50")
    error_message = "Encrypted overlay networks need ESP."
  }

  assert {
    condition     = alltrue([for group in aws_autoscaling_group.node : group.vpc_zone_identifier == toset(aws_subnet.private[*].id)]) && !anytrue(aws_subnet.private[*].map_public_ip_on_launch)
    error_message = "A machine can have a public address."
  }

  assert {
    condition     = aws_autoscaling_group.node["manager"].desired_capacity == 3 && length(distinct(aws_subnet.private[*].availability_zone)) == 3
    error_message = "There are not three managers in three zones."
  }

  assert {
    condition     = alltrue([for group in aws_autoscaling_group.node : one(group.initial_lifecycle_hook).default_result == "ABANDON"])
    error_message = "An instance can be in service before it is installed."
  }

  assert {
    condition = alltrue([
      for text in values(local.user_data) :
      can(regex("(?s)^set -e\n.*\nnodekeeper agent wait [^\n|;]*\naws autoscaling complete-lifecycle-action [^\n]*$", join("\n", yamldecode(text).runcmd)))
    ])
    error_message = "An instance can complete its launch hook before it has joined."
  }

  assert {
    condition     = alltrue([for group in aws_autoscaling_group.node : group.ignore_failed_scaling_activities == true])
    error_message = "One failed launch would taint a group."
  }

  assert {
    condition = (
      aws_iam_role_policy.no_parameters.role == aws_iam_role_policy_attachment.systems_manager.role &&
      jsondecode(aws_iam_role_policy.no_parameters.policy).Statement == [{ Effect = "Deny", Action = ["ssm:GetParameter", "ssm:GetParameters"], Resource = "*" }]
    )
    error_message = "A manager can read the account's parameters."
  }

  assert {
    condition     = alltrue([for text in values(local.user_data) : length(text) < 16000])
    error_message = "EC2 takes 16 KB of user data."
  }

  assert {
    condition     = jsondecode(output.settings)["managers.groups"] == [aws_autoscaling_group.node["manager"].name] && jsondecode(output.settings)["join.secret"] == output.join_secret
    error_message = "Nothing creates the swarm, or promotes."
  }

  assert {
    condition     = alltrue([for role, group in aws_autoscaling_group.node : contains(jsondecode(output.settings)["aws.groups"], group.name) && aws_autoscaling_lifecycle_hook.drain[role].name == jsondecode(output.settings)["aws.lifecycle_hook"]])
    error_message = "nodekeeper does not look after a group, or does not answer its hook."
  }
}

run "scaled_workers" {
  command = plan

  variables {
    max_workers = 20
  }

  assert {
    condition     = aws_autoscaling_group.node["worker"].min_size == 3 && aws_autoscaling_group.node["worker"].max_size == 20
    error_message = "The group's own limits must allow the whole range."
  }
  assert {
    condition     = endswith(one(local.scale_settings["scale.groups"]), "=3:20")
    error_message = "nodekeeper must be told the range."
  }
}
