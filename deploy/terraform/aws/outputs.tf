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
  sensitive   = true
}

output "cloud_init" {
  description = "A user-data script that installs nodekeeper on a manager that lacks it. It never upgrades."
  value       = local.scripts.standalone
  sensitive   = true

  # An instance that boots with it may need its role at once, to fetch the package.
  depends_on = [aws_iam_role_policy_attachment.managers]
}

output "worker_cloud_init" {
  description = "With agent, a user-data script that installs only the agent, on a worker that lacks nodekeeper."
  value       = var.agent ? local.scripts.worker : null
  sensitive   = true

  depends_on = [aws_iam_role_policy_attachment.workers]
}

output "join_secret" {
  description = "With agent, the ARN of the secret that holds the join record."
  value       = local.secret_arn
}

output "backup_store" {
  description = "With backup, the value of backup.store."
  value       = local.backup_store
}

output "backup_key_secret" {
  description = "With backup, the secret in which the service keeps the key. Keep a copy of its value elsewhere."
  value       = local.backup_key_arn
}
