variable "puppet_server_id" { type = string }

resource "latchkey_host_files" "puppet" {
  address             = "10.0.0.5"
  accept_new_host_key = true
  wait_for_boot       = true
  sudo                = true

  # A rebuilt server can keep its address and its host key. Its ID shows that it is new.
  triggers = { server = var.puppet_server_id }

  files = {
    "/etc/puppetlabs/code/site" = { source = "site", mode = "0644" }
    "/etc/motd" = { content = "Managed by Puppet\n", mode = "0644" }
    "/etc/puppetlabs/puppet/eyaml/private_key.pkcs7.pem" = {
      content_wo = file("private_key.pkcs7.pem")
      owner      = "puppet:puppet"
    }
  }
}
