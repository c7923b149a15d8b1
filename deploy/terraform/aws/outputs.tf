output "policy_arn" {
  description = "The IAM policy, to attach to the role of a later manager."
  value       = aws_iam_policy.nodekeeper.arn
}

output "association_id" {
  description = "The Systems Manager association, whose history holds the install script's output. Null without manager_tag."
  value       = one(aws_ssm_association.install[*].association_id)
}

output "settings" {
  description = "The settings file that the managers get."
  value       = local.settings
}

output "cloud_init" {
  description = "A user-data script that installs nodekeeper on a manager that lacks it. It never upgrades."
  value       = local.scripts.standalone
  sensitive   = true
}
