locals {
  cloud_config = {
    for role, identity in azurerm_user_assigned_identity.node : role => join("\n", ["#cloud-config", jsonencode({
      # nodekeeper's install can hold the package lock at the same moment.
      apt            = { conf = "DPkg::Lock::Timeout \"300\";" }
      package_update = true
      packages       = ["curl", "docker.io", "jq"]
      write_files = [
        { path = "/opt/swarm/join.sh", permissions = "0700", content = file("${path.module}/../boot/join.sh") },
        { path = "/opt/swarm/token-store.sh", permissions = "0700", content = file("${path.module}/../boot/key-vault.sh") },
        {
          path        = "/opt/swarm/swarm.json"
          permissions = "0600"
          content = jsonencode({
            role            = role
            manager_address = local.manager_address
            secret_url      = "${azurerm_key_vault.swarm.vault_uri}secrets/worker-token"
            client_id       = identity.client_id
          })
        },
      ]
      runcmd = [["/opt/swarm/join.sh"]]
    })])
  }
  image = { publisher = "Canonical", offer = "ubuntu-24_04-lts", sku = "server", version = "latest" }
}

resource "azurerm_network_interface" "manager" {
  name                = "manager"
  resource_group_name = local.resource_group
  location            = var.location

  ip_configuration {
    name                          = "swarm"
    subnet_id                     = azurerm_subnet.swarm.id
    private_ip_address_allocation = "Static"
    private_ip_address            = local.manager_address
  }
}

resource "azurerm_linux_virtual_machine" "manager" {
  name                  = "manager"
  resource_group_name   = local.resource_group
  location              = var.location
  size                  = var.vm_size
  admin_username        = "swarm"
  network_interface_ids = [azurerm_network_interface.manager.id]
  custom_data           = base64encode(local.cloud_config.manager)

  admin_ssh_key {
    username   = "swarm"
    public_key = var.ssh_public_key
  }

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.node["manager"].id]
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "StandardSSD_LRS"
  }

  source_image_reference {
    publisher = local.image.publisher
    offer     = local.image.offer
    sku       = local.image.sku
    version   = local.image.version
  }

  # A change would replace the only manager, and the swarm with it.
  lifecycle {
    ignore_changes = [custom_data]
  }

  depends_on = [azurerm_subnet_nat_gateway_association.outbound, azurerm_role_assignment.token]
}

resource "azurerm_linux_virtual_machine_scale_set" "workers" {
  name                 = "workers"
  computer_name_prefix = "worker"
  resource_group_name  = local.resource_group
  location             = var.location
  sku                  = var.vm_size
  instances            = var.workers
  overprovision        = true
  admin_username       = "swarm"
  custom_data          = base64encode(local.cloud_config.worker)

  admin_ssh_key {
    username   = "swarm"
    public_key = var.ssh_public_key
  }

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.node["worker"].id]
  }

  network_interface {
    name    = "swarm"
    primary = true

    ip_configuration {
      name      = "swarm"
      primary   = true
      subnet_id = azurerm_subnet.swarm.id
    }
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "StandardSSD_LRS"
  }

  source_image_reference {
    publisher = local.image.publisher
    offer     = local.image.offer
    sku       = local.image.sku
    version   = local.image.version
  }

  # The notice gives nodekeeper time to drain.
  termination_notification {
    enabled = var.drain
    timeout = "PT5M"
  }

  # A change would reimage every worker at once.
  lifecycle {
    ignore_changes = [custom_data]
  }

  # Otherwise a worker could take the manager's address.
  depends_on = [azurerm_linux_virtual_machine.manager]
}
