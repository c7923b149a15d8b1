mock_provider "aws" {
  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }
  mock_resource "aws_iam_policy" {
    defaults = { arn = "arn:aws:iam::123456789012:policy/nodekeeper" }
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

override_resource {
  target = aws_secretsmanager_secret.backup_key
  values = { arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:nodekeeper-backup-key" }
}

variables {
  group_names        = ["workers"]
  manager_role_names = ["manager"]
  manager_tag        = { key = "SwarmRole", values = ["manager"] }
  package_url        = "https://packages.example/nodekeeper.rpm"
  package_sha256     = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
}

run "defaults_only_read_and_claim_nothing_more" {
  command = plan

  assert {
    condition     = alltrue([for action in flatten(jsondecode(aws_iam_policy.nodekeeper.policy).Statement[*].Action) : strcontains(action, ":Describe")])
    error_message = "The default policy can write."
  }

  assert {
    condition     = length(aws_autoscaling_lifecycle_hook.drain) == 0
    error_message = "There is a hook without drain."
  }

  assert {
    condition = jsondecode(output.settings) == {
      "name"            = "default"
      "aws.region"      = "eu-west-1"
      "aws.groups"      = ["workers"]
      "drain.enabled"   = false
      "service.dry_run" = false
    }
    error_message = "Unexpected settings: ${output.settings}"
  }

  assert {
    condition     = one(aws_ssm_association.install[0].targets).key == "tag:SwarmRole" && aws_ssm_association.install[0].wait_for_success_timeout_seconds > 0
    error_message = "The association must target the managers' tag, and wait for the result."
  }

  assert {
    condition     = length(output.cloud_init) < 14000
    error_message = "EC2 takes 16 KB of user data, and the manager's own set-up needs room."
  }
}

run "wildcards_in_a_name_grant_no_other_group" {
  command = plan

  variables {
    group_names = ["web *?$"]
    cascade     = true
  }

  assert {
    condition     = jsondecode(aws_iam_policy.nodekeeper.policy).Statement[1].Resource == ["arn:aws:autoscaling:eu-west-1:123456789012:autoScalingGroup:*:autoScalingGroupName/web $${*}$${?}$${$}"]
    error_message = "Unexpected policy: ${aws_iam_policy.nodekeeper.policy}"
  }
}

run "a_dry_run_holds_up_no_termination" {
  command = plan

  variables {
    drain   = true
    dry_run = true
  }

  assert {
    condition     = length(aws_autoscaling_lifecycle_hook.drain) == 0 && !contains(keys(jsondecode(output.settings)), "aws.lifecycle_hook")
    error_message = "A dry run has a hook that nothing answers."
  }
}

run "an_existing_hook_and_no_systems_manager" {
  command = plan

  variables {
    drain          = true
    lifecycle_hook = { name = "leaving", create = false }
    manager_tag    = null
  }

  assert {
    condition     = length(aws_autoscaling_lifecycle_hook.drain) == 0 && jsondecode(output.settings)["aws.lifecycle_hook"] == "leaving"
    error_message = "The existing hook must be named, and not created."
  }

  assert {
    condition     = length(aws_ssm_association.install) + length(aws_ssm_document.install) == 0
    error_message = "Systems Manager is used without a tag."
  }
}

run "bad_values_are_refused" {
  command = plan

  variables {
    group_names        = []
    manager_role_names = ["arn:aws:iam::123456789012:role/manager"]
    manager_tag        = { key = "Name", values = ["*"] }
    lifecycle_hook     = { heartbeat_seconds = 5 }
    package_url        = "https://packages.example/node keeper.rpm"
    package_sha256     = "abc"
    name               = ""
  }

  expect_failures = [
    var.group_names, var.manager_role_names, var.manager_tag, var.lifecycle_hook,
    var.package_url, var.package_sha256, var.name,
  ]
}

run "a_setting_given_twice_is_refused" {
  command = plan

  variables {
    extra_settings = { "aws.groups" = [] }
  }

  expect_failures = [var.extra_settings]
}

run "promotion_needs_a_group_that_nodekeeper_reads" {
  command = plan

  variables {
    promote       = true
    promote_from  = ["elsewhere"]
    manager_count = 2
  }

  expect_failures = [var.promote_from, var.manager_count]
}

run "promotion_needs_a_group" {
  command = plan

  variables {
    promote = true
  }

  expect_failures = [var.promote_from]
}

run "spot_notices_are_read_in_the_whole_region" {
  command = plan

  variables {
    drain = true
  }

  assert {
    condition     = contains(jsondecode(aws_iam_policy.nodekeeper.policy).Statement[0].Action, "ec2:DescribeSpotInstanceRequests")
    error_message = "AWS ignores this read where it is limited to a group: ${aws_iam_policy.nodekeeper.policy}"
  }
}

run "a_private_package_is_fetched_with_the_role" {
  command = plan

  variables {
    agent       = true
    package_url = "s3://packages/nodekeeper_1.0_linux_amd64.rpm"
  }

  assert {
    condition = alltrue([
      for policy in [aws_iam_policy.nodekeeper.policy, aws_iam_policy.workers[0].policy] :
      [for statement in jsondecode(policy).Statement : statement.Resource if contains(statement.Action, "s3:GetObject")] == [["arn:aws:s3:::packages/nodekeeper_1.0_linux_amd64.rpm"]]
    ])
    error_message = "Managers and workers must be able to read that one object."
  }
}

run "no_token_or_webhook_goes_into_user_data" {
  command = plan

  variables {
    package_url    = "https://packages.example/nodekeeper.rpm?X-Amz-Signature=abc"
    extra_settings = { "notify.url" = "https://hooks.example/secret" }
  }

  expect_failures = [var.package_url, var.extra_settings]
}

run "nor_a_password_or_a_nested_webhook" {
  command = plan

  variables {
    package_url    = "https://user:password@packages.example/nodekeeper.rpm"
    extra_settings = { Notify = { URL = "https://hooks.example/secret" }, claim = ["web-*"] }
  }

  expect_failures = [var.package_url, var.extra_settings]
}

run "a_wildcard_in_a_key_grants_no_other_object" {
  command = plan

  variables {
    package_url    = "s3://packages/*"
    extra_settings = { notify = { url_file = "/etc/nodekeeper/webhook" } }
  }

  expect_failures = [var.package_url]
}

run "workers_keep_no_dry_run" {
  command = plan

  variables {
    agent   = true
    dry_run = true
  }

  assert {
    condition     = !strcontains(base64decode(regex("SETTINGS_BASE64='([^']+)'", output.worker_cloud_init)[0]), "dry_run")
    error_message = "A worker would stay in the dry run until it is replaced."
  }
}

run "workers_only_read_the_secret" {
  command = plan

  variables {
    agent             = true
    worker_role_names = ["worker"]
  }

  assert {
    condition     = jsondecode(aws_iam_policy.workers[0].policy).Statement == [{ Effect = "Allow", Action = ["secretsmanager:GetSecretValue"], Resource = [output.join_secret] }]
    error_message = "Unexpected policy: ${aws_iam_policy.workers[0].policy}"
  }

  assert {
    condition     = aws_iam_role_policy_attachment.workers[0].role == "worker" && jsondecode(aws_iam_policy.nodekeeper.policy).Statement[1].Resource == [output.join_secret]
    error_message = "The workers lack their policy, or the managers may use another secret."
  }
}

run "backups_are_private_versioned_and_for_managers_only" {
  variables {
    agent             = true
    backup            = true
    worker_role_names = ["worker"]
  }

  assert {
    condition     = !strcontains(aws_iam_policy.workers[0].policy, "backup") && strcontains(aws_iam_policy.nodekeeper.policy, "nodekeeper-backup-key")
    error_message = "Workers can reach the backups or their key, or managers cannot."
  }

  assert {
    condition = (
      aws_s3_bucket_versioning.backups[0].versioning_configuration[0].status == "Enabled" &&
      aws_s3_bucket_public_access_block.backups[0].restrict_public_buckets &&
      aws_s3_bucket.backups[0].force_destroy != true
    )
    error_message = "The bucket is not private and versioned, or a destroy would empty it."
  }
}

run "backups_need_the_agent" {
  command = plan

  variables {
    backup = true
  }

  expect_failures = [var.backup]
}
