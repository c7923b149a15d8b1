# The provider checks the form of each ARN and id, so the mocks need real-looking ones.
mock_provider "aws" {
  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_ec2_instance_type_offerings" {
    defaults = { locations = ["eu-west-1b", "eu-west-1a"] }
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
    condition     = alltrue([for rule in aws_security_group.swarm.ingress : rule.self && try(length(rule.cidr_blocks), 0) + try(length(rule.ipv6_cidr_blocks), 0) == 0])
    error_message = "A port is open to more than the swarm's own nodes."
  }

  assert {
    condition     = aws_instance.manager.subnet_id == aws_subnet.private.id && one(aws_autoscaling_group.workers.vpc_zone_identifier) == aws_subnet.private.id && !aws_subnet.private.map_public_ip_on_launch
    error_message = "A machine can have a public address."
  }

  assert {
    condition     = jsondecode(aws_iam_role_policy.token["worker"].policy).Statement == [{ Effect = "Allow", Action = "secretsmanager:GetSecretValue", Resource = aws_secretsmanager_secret.worker_token.arn }]
    error_message = "A worker may only read the token."
  }

  assert {
    condition     = jsondecode(jsondecode(trimprefix(base64decode(aws_launch_template.worker.user_data), "#cloud-config")).write_files[2].content).manager_address == aws_instance.manager.private_ip
    error_message = "The workers do not join the manager's address."
  }

  assert {
    condition     = jsondecode(output.settings)["aws.groups"] == [aws_autoscaling_group.workers.name]
    error_message = "nodekeeper does not look after the workers."
  }
}
