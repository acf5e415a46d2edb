# The first minutes of a cluster: open the firewall, get into the Puppet server,
# hand it a key and a secret, write the Git repository, and install the nodes' keys.

terraform {
  required_providers {
    latchkey = { source = "localhost/dev/latchkey" }
  }
}

provider "latchkey" {
  eyaml_private_key = file(var.eyaml_key_file)

  ssh_user        = var.ssh_user
  ssh_private_key = file(var.ssh_key_file)
  ssh_known_hosts = file(var.known_hosts_file) # the bastion's line is enough
  bastion_address = var.bastion

  git_private_key = file(var.ssh_key_file)
  git_known_hosts = file(var.known_hosts_file)

  openstack_auth_url = var.openstack.auth_url
  openstack_user     = var.openstack.user
  openstack_project  = var.openstack.project
  openstack_password = var.openstack_password

  kubernetes_config_path = var.kubeconfig
}

# 1. The firewall. The two groups refer to each other.

resource "latchkey_security_groups" "cluster" {
  groups = {
    "${var.cluster}-puppet" = {
      description = "SSH for administrators, and Puppet for the nodes"
      rules = concat(
        [for network in var.admin_networks : "tcp 22 from ${network}"],
        ["tcp 8140 from group ${var.cluster}-nodes ipv4", "any to 0.0.0.0/0"],
      )
    }
    "${var.cluster}-nodes" = {
      rules = ["tcp 22 from group ${var.cluster}-puppet ipv4", "any to 0.0.0.0/0"]
    }
  }
}

resource "latchkey_security_group_attachment" "puppet" {
  server_id          = var.puppet_server_id
  security_group_ids = [latchkey_security_groups.cluster.ids["${var.cluster}-puppet"]]
}

data "latchkey_security_group_check" "ssh" {
  host           = latchkey_security_group_attachment.puppet.server_id
  rules          = [for network in var.admin_networks : "tcp 22 from ${network}"]
  fail_if_closed = true
  depends_on     = [latchkey_security_groups.cluster, latchkey_security_group_attachment.puppet]
}

# 2 and 3. The new host, and its secrets.

# Puppet opens a value only with the certificate that the value names. So the
# certificate takes its identity from the values that you already have.
locals {
  certificate = provider::latchkey::eyaml_certificate(file(var.eyaml_key_file), [for path in var.hieradata_files : file(path)]...)
}

resource "latchkey_hiera_value" "db_password" {
  plaintext_wo = var.db_password
  certificate  = local.certificate
}

resource "latchkey_host_files" "puppet" {
  address             = var.puppet_server
  accept_new_host_key = true
  wait_for_boot       = true
  sudo                = var.sudo
  triggers            = { server = var.puppet_server_id }
  files = {
    "${var.puppet_dir}/private_key.pkcs7.pem" = {
      content_wo = file(var.eyaml_key_file)
      owner      = var.puppet_owner
    }
    "${var.puppet_dir}/public_key.pkcs7.pem" = {
      content = local.certificate
      mode    = "0644"
    }
    "${var.puppet_dir}/data/common.eyaml" = {
      content = "db::password: ${latchkey_hiera_value.db_password.value}\n"
      mode    = "0644"
    }
  }
  depends_on = [data.latchkey_security_group_check.ssh]
}

resource "latchkey_host_command" "reload" {
  address        = var.puppet_server
  host_key       = latchkey_host_files.puppet.host_key
  sudo           = var.sudo
  command        = var.reload_command
  environment_wo = { DB_PASSWORD = var.db_password }
  triggers       = { secret = latchkey_hiera_value.db_password.value }
}

# 4. The repository.

resource "latchkey_git_files" "cluster" {
  url         = var.git_url
  branch      = "main"
  via_bastion = true
  sign        = true
  message     = "Record the node keys of ${var.cluster}"
  files = {
    "clusters/${var.cluster}/99-worker-ssh.yaml" = provider::latchkey::ssh_machineconfig("worker", var.node_keys)
  }
}

# 5. The nodes. The installer's own key stays in 99-worker-ssh.

resource "latchkey_node_keys" "workers" {
  role             = "worker"
  keys             = var.node_keys
  wait_for_rollout = true
}

output "security_group_id" {
  value = latchkey_security_groups.cluster.ids["${var.cluster}-puppet"]
}

output "commit" {
  value = latchkey_git_files.cluster.commit
}
