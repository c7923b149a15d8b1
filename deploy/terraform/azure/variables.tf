variable "resource_group_name" {
  description = "The resource group that holds the scale sets. The role is assigned on it."
  type        = string

  validation {
    condition     = can(regex("^[^/]+$", var.resource_group_name))
    error_message = "Give the resource group's name, not its id."
  }
}

variable "scale_set_names" {
  description = "The scale sets whose dead nodes are removed. A scale set of managers counts only if it is named here too."
  type        = list(string)

  # To nodekeeper an empty list means every set in the resource group.
  validation {
    condition     = length(var.scale_set_names) > 0 && alltrue([for name in var.scale_set_names : can(regex("^[^/]*[^/\\s][^/]*$", name))])
    error_message = "Name at least one scale set. Give names, not ids."
  }
}

variable "network_resource_group_names" {
  description = "The resource groups of the scale sets' virtual networks, if those are elsewhere. The managers may read the networks there."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for name in var.network_resource_group_names : can(regex("^[^/]+$", name))])
    error_message = "Give the resource groups' names, not their ids."
  }
}

variable "manager_vm_names" {
  description = "Managers that are plain VMs or members of a Flexible scale set. Each gets a run command."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for name in var.manager_vm_names : can(regex("^[^/]+$", name))])
    error_message = "Give the VMs' names, not their ids."
  }
}

variable "manager_scale_set_names" {
  description = "Uniform scale sets of managers, with the Manual upgrade policy. Each gets a CustomScript extension, and must not have one already. If azurerm manages the set, read docs/install.md first: it may reimage every manager."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for name in var.manager_scale_set_names : can(regex("^[^/]+$", name))])
    error_message = "Give the scale sets' names, not their ids."
  }
}

variable "manager_resource_group_name" {
  description = "The managers' resource group, if it is not resource_group_name."
  type        = string
  default     = null
}

variable "location" {
  description = "The managers' region. manager_vm_names needs it, and a government or China region also sets azure.cloud."
  type        = string
  default     = null

  validation {
    condition     = var.location != null || length(var.manager_vm_names) == 0
    error_message = "Set location when manager_vm_names is set."
  }
}

variable "principal_ids" {
  description = "Object ids of the managers' managed identities. Each is given the role."
  type        = list(string)

  validation {
    condition     = length(var.principal_ids) > 0 && alltrue([for id in var.principal_ids : can(regex(local.guid, id))])
    error_message = "Give at least one object id, each a GUID."
  }
}

variable "identity_client_id" {
  description = "The client id of the managers' identity, if it is user-assigned."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = var.identity_client_id == "" || can(regex(local.guid, var.identity_client_id))
    error_message = "A client id is a GUID."
  }
}

variable "package_url" {
  description = "URL of the deb or rpm that `make dist` built. Every manager, present and future, must be able to fetch it."
  type        = string
  sensitive   = true

  validation {
    condition     = can(regex("^https?://[!#-\\[\\]-~]+$", var.package_url))
    error_message = "Give an https or http URL. Percent-encode spaces, double quotes and backslashes."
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
  description = "Drain a node when Azure starts to delete its VM. Needs no more permissions."
  type        = bool
  default     = false
  nullable    = false
}

variable "agent" {
  description = "Run the node agent on the managers. With join_secret, also create the secret for the join record, and grant its use."
  type        = bool
  default     = false
  nullable    = false
}

variable "join_secret" {
  description = "With agent, the Key Vault for the join record; it must use Azure RBAC. With null, the agent only answers Scheduled Events."
  type        = object({ key_vault_id = string, name = optional(string, "nodekeeper-join") })
  default     = null

  validation {
    condition     = var.join_secret == null || can(regex("(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft.KeyVault/vaults/[^/]+$", var.join_secret.key_vault_id))
    error_message = "Give the vault's resource id, not its name or URL."
  }
}

variable "worker_principal_ids" {
  description = "With join_secret, object ids of the workers' managed identities. Each may read the secret, and nothing else."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for id in var.worker_principal_ids : can(regex(local.guid, id))])
    error_message = "An object id is a GUID."
  }
}

variable "worker_identity_client_id" {
  description = "The client id of the workers' identity, if it is user-assigned."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = var.worker_identity_client_id == "" || can(regex(local.guid, var.worker_identity_client_id))
    error_message = "A client id is a GUID."
  }
}

variable "promote" {
  description = "Promote workers of promote_from whenever the swarm has fewer than manager_count managers."
  type        = bool
  default     = false
  nullable    = false
}

variable "promote_from" {
  description = "With promote, the scale sets whose workers may become managers, best first. Their machines need nodekeeper. The default is manager_scale_set_names."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = !var.promote || try(length(setsubtract(coalescelist(var.promote_from, tolist(var.manager_scale_set_names)), var.scale_set_names)) == 0, false)
    error_message = "With promote, name at least one of scale_set_names here, and nothing else."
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
  description = "With agent and join_secret, create a storage account for encrypted backups and a secret for their key, both for the managers only. With promote too, the agents recover a swarm that has lost its managers. The provider needs storage_use_azuread."
  type        = bool
  default     = false
  nullable    = false

  validation {
    condition     = !var.backup || (var.agent && var.join_secret != null && var.location != null)
    error_message = "backup needs agent, join_secret and location."
  }
}

variable "backup_replication" {
  description = "With backup, how Azure copies the backups. ZRS outlasts the loss of a zone; a region with no zones needs LRS or GRS."
  type        = string
  default     = "ZRS"
  nullable    = false
}

variable "repair" {
  description = "Reimage the VM of a failed worker instead of removing its node, and grant that."
  type        = bool
  default     = false
  nullable    = false
}

variable "scale" {
  description = "Grant what the setting scale.groups needs to add and delete machines. That includes any change to the scale sets of the resource group."
  type        = bool
  default     = false
  nullable    = false
}

variable "cascade" {
  description = "Grant what `nodekeeper retire --cascade` needs to delete a VM."
  type        = bool
  default     = false
  nullable    = false
}

variable "flexible" {
  description = "Extend cascade to Flexible scale sets. That right covers every VM in the resource group."
  type        = bool
  default     = false
  nullable    = false
}

variable "block_metadata" {
  description = "Keep containers from the extensions' protected settings, and on the managers from the managed identity too. A dry run blocks nothing."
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
}
