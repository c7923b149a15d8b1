locals {
  permissions = jsondecode(file("${path.module}/../../permissions.json")).azure
  actions = concat(
    local.permissions.read,
    var.repair ? local.permissions.repair : [],
    var.cascade || var.scale ? local.permissions.cascade : [],
    (var.cascade || var.scale) && var.flexible ? local.permissions.cascade_flexible : [],
    var.scale ? local.permissions.scale : [],
  )
}

resource "azurerm_role_definition" "nodekeeper" {
  # A role's name must be unique in the whole tenant.
  name        = "nodekeeper-${substr(sha256("${lower(local.resource_group_id)}/${var.name}"), 0, 13)}"
  description = "What nodekeeper may do to the scale sets in ${var.resource_group_name}"
  scope       = local.resource_group_id

  permissions {
    actions = local.actions
  }
}

# On the resource group, because the VMs of a Flexible set are not children of the set.
resource "azurerm_role_assignment" "managers" {
  count = length(var.principal_ids)

  scope              = local.resource_group_id
  role_definition_id = azurerm_role_definition.nodekeeper.role_definition_resource_id
  principal_id       = var.principal_ids[count.index]
  principal_type     = "ServicePrincipal"
}
