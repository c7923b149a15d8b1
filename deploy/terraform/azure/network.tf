# To prove an address free, nodekeeper asks the virtual network, which is often in another resource group.
locals {
  network_scopes = { for name in var.network_resource_group_names : name => "/subscriptions/${local.subscription_id}/resourceGroups/${name}" }
  network_grants = {
    for pair in setproduct(var.network_resource_group_names, range(length(var.principal_ids))) :
    "${pair[0]}/${pair[1]}" => { group = pair[0], principal_id = var.principal_ids[pair[1]] }
  }
}

resource "azurerm_role_definition" "network" {
  for_each = local.network_scopes

  name        = "nodekeeper-network-${substr(sha256("${lower(local.resource_group_id)}/${var.name}/${lower(each.key)}"), 0, 13)}"
  description = "What nodekeeper may read of the networks in ${each.key}"
  scope       = each.value

  permissions {
    actions = [for action in local.permissions.read : action if startswith(action, "Microsoft.Network/")]
  }
}

resource "azurerm_role_assignment" "network" {
  for_each = local.network_grants

  scope              = local.network_scopes[each.value.group]
  role_definition_id = azurerm_role_definition.network[each.value.group].role_definition_resource_id
  principal_id       = each.value.principal_id
  principal_type     = "ServicePrincipal"
}
