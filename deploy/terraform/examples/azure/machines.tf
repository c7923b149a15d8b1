locals {
  # Plain names, since the install script holds them before the sets exist.
  scale_sets = { manager = "managers", worker = "workers" }
  managers   = 3

  cloud_config = join("\n", ["#cloud-config", jsonencode({
    apt            = { conf = "DPkg::Lock::Timeout \"300\";" }
    package_update = true
    packages       = ["curl", "docker.io"]
  })])
  # cloud-init also exits with an error after a mere warning, so Docker itself shows whether it has done its work.
  await_docker = "#!/bin/sh\ncloud-init status --wait >/dev/null\ndocker version >/dev/null || exit 1\n"
  # The machines' own roles can take ten minutes to apply.
  await_join = "nodekeeper agent wait --timeout 30m\n"
}

resource "azurerm_linux_virtual_machine_scale_set" "node" {
  for_each = local.scale_sets

  name                 = each.value
  computer_name_prefix = each.key
  resource_group_name  = local.resource_group
  location             = var.location
  sku                  = var.vm_size
  instances            = each.key == "manager" ? local.managers : var.workers
  zones                = ["1", "2", "3"]
  admin_username       = "swarm"
  custom_data          = base64encode(local.cloud_config)

  # Azure could delete the founder as a surplus VM.
  overprovision = false
  # By default a reimage gives no notice, so nothing may start one by itself.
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

  # Part of the set, so that a VM is provisioned only once it has joined the swarm, and one that does not fails the apply.
  extension {
    name                 = "nodekeeper"
    publisher            = "Microsoft.Azure.Extensions"
    type                 = "CustomScript"
    type_handler_version = "2.1"
    force_update_tag     = substr(sha256(module.nodekeeper.extension_scripts[each.key]), 0, 32)
    protected_settings   = jsonencode({ script = base64encode("${local.await_docker}${module.nodekeeper.extension_scripts[each.key]}${local.await_join}") })
  }

  # The notice gives nodekeeper time to drain. The agent ends it as soon as that is done.
  termination_notification {
    enabled = var.drain
    timeout = "PT10M"
  }

  # Strict balance is off, since it refuses a replacement while a zone is down.
  # A set that has it keeps it: a change would make azurerm recreate the set, with every manager.
  # Once a set exists, its size is left to the settings below, or to nodekeeper. A reset would delete VMs of Azure's choice.
  lifecycle {
    ignore_changes = [zone_balance, instances]
  }

  depends_on = [azurerm_subnet_nat_gateway_association.outbound]
}

# Deleting a VM lowers the set's capacity, and Azure then replaces nothing. This has no rules, and only restores the minimum.
resource "azurerm_monitor_autoscale_setting" "managers" {
  name                = "${var.name}-managers"
  resource_group_name = local.resource_group
  location            = var.location
  target_resource_id  = azurerm_linux_virtual_machine_scale_set.node["manager"].id

  profile {
    name = "three-managers"

    capacity {
      minimum = local.managers
      default = local.managers
      # Above the maximum Azure deletes VMs of its own choice, so there is room to replace all three at once.
      maximum = 2 * local.managers
    }
  }
}

# ignore_changes cannot depend on a variable, so this holds the workers at their number unless nodekeeper scales them.
resource "azurerm_monitor_autoscale_setting" "workers" {
  count = local.scales ? 0 : 1

  name                = "${var.name}-workers"
  resource_group_name = local.resource_group
  location            = var.location
  target_resource_id  = azurerm_linux_virtual_machine_scale_set.node["worker"].id

  profile {
    name = "fixed"

    capacity {
      minimum = var.workers
      default = var.workers
      maximum = var.workers
    }
  }
}
