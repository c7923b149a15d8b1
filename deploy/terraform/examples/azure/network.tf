resource "azurerm_resource_group" "swarm" {
  name     = var.name
  location = var.location
}

locals {
  resource_group = azurerm_resource_group.swarm.name
  subnet         = "10.42.0.0/24"
}

resource "azurerm_virtual_network" "swarm" {
  name                = var.name
  resource_group_name = local.resource_group
  location            = var.location
  address_space       = [local.subnet]
}

resource "azurerm_subnet" "swarm" {
  name                            = "swarm"
  resource_group_name             = local.resource_group
  virtual_network_name            = azurerm_virtual_network.swarm.name
  address_prefixes                = [local.subnet]
  default_outbound_access_enabled = false
}

# Azure's default rules admit the virtual network and refuse the internet, which is all that a swarm needs, ESP included.
resource "azurerm_network_security_group" "swarm" {
  name                = var.name
  resource_group_name = local.resource_group
  location            = var.location
  security_rule       = []
}

resource "azurerm_subnet_network_security_group_association" "swarm" {
  subnet_id                 = azurerm_subnet.swarm.id
  network_security_group_id = azurerm_network_security_group.swarm.id
}

resource "azurerm_public_ip" "outbound" {
  name                = "${var.name}-outbound"
  resource_group_name = local.resource_group
  location            = var.location
  allocation_method   = "Static"
}

resource "azurerm_nat_gateway" "outbound" {
  name                = var.name
  resource_group_name = local.resource_group
  location            = var.location
}

resource "azurerm_nat_gateway_public_ip_association" "outbound" {
  nat_gateway_id       = azurerm_nat_gateway.outbound.id
  public_ip_address_id = azurerm_public_ip.outbound.id
}

resource "azurerm_subnet_nat_gateway_association" "outbound" {
  subnet_id      = azurerm_subnet.swarm.id
  nat_gateway_id = azurerm_nat_gateway.outbound.id

  # The machines wait for this resource alone, so the rest of the network comes before it.
  depends_on = [azurerm_nat_gateway_public_ip_association.outbound, azurerm_subnet_network_security_group_association.swarm]
}
