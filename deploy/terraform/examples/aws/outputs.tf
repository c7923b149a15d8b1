output "manager_id" {
  description = "For `aws ssm start-session --target`, the way to reach the manager."
  value       = aws_instance.manager.id
}

output "settings" {
  description = "The settings file on the manager."
  value       = module.nodekeeper.settings
}
