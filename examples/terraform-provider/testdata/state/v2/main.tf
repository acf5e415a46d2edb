resource "latchkey_hiera_value" "v" {
  plaintext_wo = "secret"
}

resource "latchkey_security_group" "admin" {
  name  = "admin"
  rules = ["tcp 22 from 192.0.2.7/24", "any from group admin ipv4"]
}

resource "latchkey_host_files" "h" {
  address = var.address
  files   = { "/tmp/a" = { content = "1", mode = "0644" } }
}

resource "latchkey_git_files" "g" {
  url    = var.url
  branch = "main"
  files  = { a = "1" }
}

resource "latchkey_security_groups" "all" {
  groups = {
    a = { rules = ["tcp 22 from group b ipv4"], description = "the first" }
    b = { rules = ["any from group a ipv6"] }
  }
}

resource "latchkey_security_group_attachment" "vm" {
  server_id          = "vm"
  security_group_ids = [latchkey_security_groups.all.ids.a]
}

resource "latchkey_host_files" "secret" {
  address = var.address
  files   = { "/tmp/b" = { content_wo = "secret" }, "/tmp/c" = { content_base64 = "/wD+" } }
}

resource "latchkey_host_command" "c" {
  address  = var.address
  host_key = latchkey_host_files.secret.host_key
  command  = "join"
  triggers = { a = "1" }
}

resource "latchkey_node_keys" "k" {
  role = "worker"
  keys = [var.node_key]
}

resource "latchkey_machine_config" "m" {
  manifest = "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {name: 50-quiet, labels: {machineconfiguration.openshift.io/role: worker}}, spec: {kernelArguments: [quiet]}}"
}
