data "aws_instances" "managers" {
  instance_tags = { "aws:autoscaling:groupName" = aws_autoscaling_group.node["manager"].name }
}

output "manager_id" {
  description = "One of the managers, for `aws ssm start-session --target`."
  value       = try(sort(data.aws_instances.managers.ids)[0], null)
}

output "join_secret" {
  description = "The secret that holds the join record."
  value       = module.nodekeeper.join_secret
}

output "settings" {
  description = "The settings file on the managers."
  value       = module.nodekeeper.settings
  sensitive   = true
}

output "backup_store" {
  description = "Where the backups are kept."
  value       = module.nodekeeper.backup_store
}

output "backup_key_secret" {
  description = "The secret that holds the key to the backups. Keep a copy of its value elsewhere."
  value       = module.nodekeeper.backup_key_secret
}
