# A module that makes its own key, picks its own bastion, and provisions its nodes
# with one script. terraform_data stands for the key and server resources.

terraform {
  required_providers {
    latchkey = { source = "localhost/dev/latchkey" }
  }
}

variable "key_file" { type = string }
variable "bastion" { type = string }
variable "script" { type = string }
variable "release" { type = string }
variable "nodes" { type = map(object({ id = string, address = string, port = string, home = string })) }

resource "terraform_data" "key" {
  input = file(var.key_file)
}

resource "terraform_data" "bastion" {
  input = var.bastion
}

resource "terraform_data" "server" {
  for_each = var.nodes
  input    = each.value
}

resource "latchkey_security_group" "nodes" {
  name  = "nodes"
  tags  = ["cluster"]
  rules = ["tcp 22 from 192.0.2.0/24", "any from group nodes ipv4"]
}

resource "latchkey_security_group_attachment" "nodes" {
  port_ids           = [for server in terraform_data.server : server.output.port]
  security_group_ids = [latchkey_security_group.nodes.id]
}

resource "latchkey_host_files" "node" {
  for_each            = var.nodes
  address             = each.value.address
  accept_new_host_key = true
  wait_for_boot       = true
  ssh                 = { user = "deploy", private_key = terraform_data.key.output, bastion_address = terraform_data.bastion.output }
  triggers            = { server = terraform_data.server[each.key].output.id }
  files               = { "${each.value.home}/name" = { content = each.key } }
  depends_on          = [latchkey_security_group_attachment.nodes]
}

resource "latchkey_host_command" "provision" {
  for_each            = var.nodes
  address             = each.value.address
  accept_new_host_key = true
  wait_for_boot       = true
  ssh                 = { user = "deploy", private_key_wo = terraform_data.key.output, bastion_address = terraform_data.bastion.output }
  triggers            = { server = terraform_data.server[each.key].output.id, release = var.release }
  files               = { "archive" = { content_wo = "the secrets of ${var.release}" } }
  command             = "sudo ${var.script} ${each.value.home}"
  depends_on          = [latchkey_host_files.node]
}
