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
