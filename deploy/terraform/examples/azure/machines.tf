locals {
  # Plain names, since the install script holds them before the sets exist.
  scale_sets = { manager = "managers", worker = "workers" }

  cloud_config = join("\n", ["#cloud-config", jsonencode({
    apt            = { conf = "DPkg::Lock::Timeout \"300\";" }
    package_update = true
    packages       = ["curl", "docker.io"]
  })])
  # cloud-init also exits with an error after a mere warning, so Docker itself shows whether it has done its work.
  await_docker = "#!/bin/sh\ncloud-init status --wait >/dev/null\ndocker version >/dev/null || exit 1\n"
}

resource "azurerm_linux_virtual_machine_scale_set" "node" {
  for_each = local.scale_sets

  name                 = each.value
  computer_name_prefix = each.key
  resource_group_name  = local.resource_group
  location             = var.location
  sku                  = var.vm_size
  instances            = each.key == "manager" ? 3 : var.workers
  zones                = ["1", "2", "3"]
  zone_balance         = each.key == "manager"
  admin_username       = "swarm"
  custom_data          = base64encode(local.cloud_config)

  # Azure could delete the founder as a surplus VM.
  overprovision = false
  # A reimage gives no notice, so nothing may start one by itself.
  upgrade_mode = "Manual"

  admin_ssh_key {
    username   = "swarm"
    public_key = var.ssh_public_key
  }

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.node[each.key].id]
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
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = "latest"
  }

  # Part of the set, so that a VM is provisioned only once it is installed, and a failed install fails the apply.
  extension {
    name                 = "nodekeeper"
    publisher            = "Microsoft.Azure.Extensions"
    type                 = "CustomScript"
    type_handler_version = "2.1"
    force_update_tag     = substr(sha256(module.nodekeeper.extension_scripts[each.key]), 0, 32)
    protected_settings   = jsonencode({ script = base64encode("${local.await_docker}${module.nodekeeper.extension_scripts[each.key]}") })
  }

  # The notice gives nodekeeper time to drain. The agent ends it as soon as that is done.
  termination_notification {
    enabled = var.drain
    timeout = "PT10M"
  }

  depends_on = [azurerm_subnet_nat_gateway_association.outbound]
}
