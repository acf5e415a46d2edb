# The first minutes of a cluster: open the firewall, hand the Puppet server an
# encrypted secret, and commit the nodes' SSH keys.

terraform {
  required_providers {
    latchkey = { source = "localhost/dev/latchkey" }
  }
}

provider "latchkey" {
  eyaml_private_key = file(var.eyaml_key_file)

  ssh_user        = var.ssh_user
  ssh_private_key = file(var.ssh_key_file)
  ssh_known_hosts = file(var.known_hosts_file)
  bastion_address = var.bastion

  git_private_key = file(var.ssh_key_file)
  git_known_hosts = file(var.known_hosts_file)

  openstack_auth_url = var.openstack.auth_url
  openstack_user     = var.openstack.user
  openstack_project  = var.openstack.project
  openstack_password = var.openstack_password
}

resource "latchkey_security_group" "admin" {
  name        = "${var.cluster}-admin"
  description = "SSH for administrators"
  rules = concat(
    [for network in var.admin_networks : "tcp 22 from ${network}"],
    ["any to 0.0.0.0/0", "any to ::/0"],
  )
}

resource "latchkey_hiera_value" "db_password" {
  plaintext_wo = var.db_password
}

resource "latchkey_host_files" "puppet" {
  address       = var.puppet_server
  sudo          = var.sudo
  wait_for_boot = true
  files = {
    "${var.puppet_dir}/public_key.pkcs7.pem" = {
      content = provider::latchkey::eyaml_certificate(file(var.eyaml_key_file))
      mode    = "0644"
    }
    "${var.puppet_dir}/data/common.eyaml" = {
      content = "db::password: ${latchkey_hiera_value.db_password.value}\n"
      mode    = "0644"
    }
  }
  depends_on = [latchkey_security_group.admin]
}

resource "latchkey_git_files" "cluster" {
  url     = var.git_url
  branch  = "main"
  message = "Set the node keys of ${var.cluster}"
  files = {
    for role in ["master", "worker"] :
    "clusters/${var.cluster}/99-${role}-ssh.yaml" => provider::latchkey::ssh_machineconfig(role, var.node_keys)
  }
}

output "security_group_id" {
  value = latchkey_security_group.admin.id
}
