variable "group_names" {
  description = "The Auto Scaling groups whose dead nodes are removed. A group of managers counts only if it is named here too."
  type        = list(string)

  validation {
    condition     = length(var.group_names) > 0 && alltrue([for name in var.group_names : can(regex("^[^:]*[^:\\s][^:]*$", name))])
    error_message = "Name at least one Auto Scaling group. Give names, not ARNs."
  }
}

variable "manager_role_names" {
  description = "The IAM roles in the managers' instance profiles. The policy is attached to each."
  type        = list(string)

  validation {
    condition     = length(var.manager_role_names) > 0 && alltrue([for name in var.manager_role_names : can(regex("^[\\w+=,.@-]{1,64}$", name))])
    error_message = "Name at least one IAM role. Give names, not ARNs."
  }
}

variable "manager_tag" {
  description = "Systems Manager installs on every instance, present or future, whose tag has one of these values. With null, install through the cloud_init output instead."
  type        = object({ key = string, values = list(string) })

  validation {
    condition     = var.manager_tag == null || try(var.manager_tag.key != "" && length(var.manager_tag.values) > 0 && !contains(var.manager_tag.values, "*"), false)
    error_message = "Give a tag's key and at least one value. \"*\" is not allowed."
  }
}

variable "package_url" {
  description = "URL of the deb or rpm that `make dist` built: s3://BUCKET/KEY, which each instance fetches with its role, or a public one. Every manager, present and future, must be able to fetch it."
  type        = string
  sensitive   = true

  validation {
    condition     = can(regex("^(https?://[!#-\\[\\]-~]+|s3://[a-z0-9.-]+/[\\w./+=@-]+)$", var.package_url))
    error_message = "Give an s3, https or http URL. Percent-encode spaces, double quotes and backslashes; an S3 key may hold only letters, digits and _./+=@-."
  }

  # User data and Systems Manager show it to whoever may describe them, and to any code on the instance.
  validation {
    condition     = !can(regex("\\?|^https?://[^/]*@", var.package_url))
    error_message = "The URL must hold no query and no password, since it is not kept secret. Put a private package in S3, and give s3://BUCKET/KEY."
  }
}

variable "package_sha256" {
  description = "The package's checksum, from dist/SHA256SUMS."
  type        = string

  validation {
    condition     = can(regex("^[0-9a-fA-F]{64}$", var.package_sha256))
    error_message = "Give the 64 hex digits of the checksum."
  }
}

variable "name" {
  description = "The owner that nodekeeper writes on the nodes it adopts."
  type        = string
  default     = "default"
  nullable    = false

  validation {
    condition     = trimspace(var.name) != ""
    error_message = "The name must not be blank."
  }
}

variable "dry_run" {
  description = "Report what would be done, and write nothing to the swarm or the cloud."
  type        = bool
  default     = false
  nullable    = false
}

variable "drain" {
  description = "Drain a node before its instance is terminated, and grant the rights to answer the termination hook and to read spot notices."
  type        = bool
  default     = false
  nullable    = false
}

variable "lifecycle_hook" {
  description = "With drain, the termination hook on each group. Set create to false if the groups already have it."
  type = object({
    name              = optional(string, "nodekeeper")
    create            = optional(bool, true)
    heartbeat_seconds = optional(number, 300)
  })
  default  = {}
  nullable = false

  validation {
    condition     = can(regex("^[A-Za-z0-9_/-]{1,255}$", var.lifecycle_hook.name))
    error_message = "A hook's name holds letters, digits, \"-\", \"_\" and \"/\"."
  }

  validation {
    condition     = var.lifecycle_hook.heartbeat_seconds >= 30 && var.lifecycle_hook.heartbeat_seconds <= 7200
    error_message = "AWS takes 30 to 7200 for heartbeat_seconds."
  }
}

variable "agent" {
  description = "Run the node agent on the managers, create the secret for the join record, and grant its use."
  type        = bool
  default     = false
  nullable    = false
}

variable "worker_role_names" {
  description = "With agent, the IAM roles in the workers' instance profiles. Each may read the secret, and nothing else."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for name in var.worker_role_names : can(regex("^[\\w+=,.@-]{1,64}$", name))])
    error_message = "Give the roles' names, not their ARNs."
  }
}

variable "promote" {
  description = "Promote workers of promote_from whenever the swarm has fewer than manager_count managers."
  type        = bool
  default     = false
  nullable    = false
}

variable "promote_from" {
  description = "With promote, the groups whose workers may become managers, best first. Their machines need nodekeeper."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = !var.promote || (length(var.promote_from) > 0 && length(setsubtract(var.promote_from, var.group_names)) == 0)
    error_message = "With promote, name at least one of group_names here, and nothing else."
  }
}

variable "manager_count" {
  description = "With promote, how many managers to keep."
  type        = number
  default     = 3
  nullable    = false

  validation {
    condition     = contains([1, 3, 5, 7], var.manager_count)
    error_message = "Give 1, 3, 5 or 7."
  }
}

variable "backup" {
  description = "With agent, create a bucket for encrypted backups and a secret for their key, both for the managers only. With promote too, the agents recover a swarm that has lost its managers."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.backup || var.agent
    error_message = "backup needs agent."
  }
}

variable "repair" {
  description = "Mark the instance of a failed worker Unhealthy instead of removing its node, and grant that."
  type        = bool
  default     = false
  nullable    = false
}

variable "scale" {
  description = "Grant what the setting scale.groups needs to add and delete machines."
  type        = bool
  default     = false
  nullable    = false
}

variable "cascade" {
  description = "Grant what `nodekeeper retire --cascade` needs to terminate an instance."
  type        = bool
  default     = false
  nullable    = false
}

variable "block_metadata" {
  description = "Keep containers on the managers from the metadata service, and so from the managers' role. A dry run blocks nothing."
  type        = bool
  default     = true
  nullable    = false
}

variable "extra_settings" {
  description = "Any other settings, with dotted or nested keys: { \"policy.failed.grace\" = \"2h\" }."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.extra_settings))
    error_message = "Give an object of settings."
  }

  validation {
    condition     = length(setintersection(try(keys(var.extra_settings), []), keys(local.own_settings))) == 0
    error_message = "A key in extra_settings is one that this module sets. Use the module's variable for it."
  }

  # nodekeeper reads a key in any letter case, dotted or nested.
  validation {
    condition = !contains(try(flatten([
      for key, value in var.extra_settings : [lower(key), [for inner in try(keys(value), []) : lower("${key}.${inner}")]]
    ]), []), "notify.url")
    error_message = "User data and Systems Manager would show notify.url, which is a secret. Put it in a file on the managers, and set notify.url_file."
  }
}
