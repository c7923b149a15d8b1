variable "name" {
  description = "The start of the names of the new resources."
  type        = string
  default     = "nodekeeper-example"
}

variable "region" {
  description = "An AWS region that offers instance_type in three zones."
  type        = string
}

variable "instance_type" {
  description = "The type of the managers and the workers; an amd64 one."
  type        = string
  default     = "t3.small"
}

variable "package_url" {
  description = "URL of the amd64 rpm that `make dist` built: s3://BUCKET/KEY, or a public one."
  type        = string
  sensitive   = true
}

variable "package_sha256" {
  description = "The package's checksum, from dist/SHA256SUMS."
  type        = string
}

variable "workers" {
  description = "How many workers to run. Lower it to see nodekeeper remove their nodes."
  type        = number
  default     = 3
}

variable "drain" {
  description = "Drain a node, and demote a manager, before its machine goes."
  type        = bool
  default     = true
}

variable "repair" {
  description = "Repair the machine of a failed worker instead of removing its node."
  type        = bool
  default     = false
}

variable "max_workers" {
  description = "Let nodekeeper scale the workers between `workers` and this many. With 0, Terraform sets their number."
  type        = number
  default     = 0
}

variable "cascade" {
  description = "Allow `nodekeeper retire --cascade`."
  type        = bool
  default     = false
}

variable "block_metadata" {
  description = "Keep containers from the managers' cloud identity."
  type        = bool
  default     = true
}

variable "extra_settings" {
  description = "Any other nodekeeper settings."
  type        = any
  default     = {}
}
