locals {
  uses_ssm       = var.manager_tag != null
  install_script = file("${path.module}/../../install/install.sh")
  preamble       = replace(file("${path.module}/../../install/preamble.sh"), "@AZURE_CLIENT_ID@", "")

  inputs = {
    PackageUrl    = base64encode(var.package_url)
    PackageSha256 = base64encode(var.package_sha256)
    Settings      = base64encode(local.settings)
  }
  # What stands in for the preamble's markers: the values themselves, or the document's parameters.
  fillings = {
    standalone = local.inputs
    document   = { for name in keys(local.inputs) : name => "{{ ${name} }}" }
    worker     = merge(local.inputs, { Settings = base64encode(local.worker_settings) })
  }
  manager_agent = var.agent ? "on" : "off"
  # A worker's role can only read the join record, and its containers may need it.
  manager_blocks = var.block_metadata && !var.dry_run ? "on" : "off"
  scripts = {
    for kind, filling in local.fillings : kind => join("", [
      replace(replace(replace(replace(replace(local.preamble,
        "@BLOCK_METADATA@", base64encode(kind == "worker" ? "off" : local.manager_blocks)),
        "@AGENT@", base64encode(kind == "worker" ? "only" : local.manager_agent)),
        "@PACKAGE_URL@", filling.PackageUrl),
        "@PACKAGE_SHA256@", filling.PackageSha256),
      "@SETTINGS@", filling.Settings),
      # User data grows old, and must not undo what Systems Manager has installed.
      kind == "document" ? "" : "export ONLY_IF_ABSENT=1\n",
      local.install_script,
    ])
  }
}

resource "aws_ssm_document" "install" {
  count = local.uses_ssm ? 1 : 0

  name          = "nodekeeper-${substr(sha256(jsonencode([var.name, var.manager_tag])), 0, 13)}"
  document_type = "Command"
  content = jsonencode({
    schemaVersion = "2.2"
    description   = "Installs or upgrades nodekeeper"
    # Systems Manager pastes parameters into the script, so it must accept nothing but base64.
    parameters = {
      for name in keys(local.inputs) : name => { type = "String", allowedPattern = "^[A-Za-z0-9+/]+=*$" }
    }
    mainSteps = [{
      action = "aws:runShellScript"
      name   = "install"
      inputs = { timeoutSeconds = "1200", runCommand = split("\n", local.scripts.document) }
    }]
  })
}

resource "terraform_data" "revision" {
  triggers_replace = sha256(local.scripts.standalone)
}

resource "aws_ssm_association" "install" {
  count = local.uses_ssm ? 1 : 0

  name             = aws_ssm_document.install[0].name
  document_version = aws_ssm_document.install[0].latest_version
  parameters       = local.inputs

  targets {
    key    = "tag:${var.manager_tag.key}"
    values = var.manager_tag.values
  }

  # One manager at a time, and stop at the first that fails.
  max_concurrency                  = "1"
  max_errors                       = "0"
  wait_for_success_timeout_seconds = 1800

  # The provider waits for the result only on create. An update would report a failed upgrade as done.
  lifecycle {
    replace_triggered_by = [terraform_data.revision]
  }

  depends_on = [aws_iam_role_policy_attachment.managers]
}
