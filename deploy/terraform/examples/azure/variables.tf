variable "name" {
  description = "The new resource group, and the start of most names in it."
  type        = string
  default     = "nodekeeper-example"
}

variable "location" {
  description = "An Azure region with three availability zones."
  type        = string
}

variable "ssh_public_key" {
  description = "Azure wants a key on every VM. No machine here can be reached from the internet."
  type        = string
}

variable "vm_size" {
  description = "The size of the managers and the workers; an amd64 one."
  type        = string
  default     = "Standard_D2s_v5"
}

variable "package_url" {
  description = "URL of the amd64 deb that `make dist` built."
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

variable "max_workers" {
  description = "Let nodekeeper scale the workers between `workers` and this many. With 0, Azure holds them at `workers`, and deletes any beyond that."
  type        = number
  default     = 0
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
