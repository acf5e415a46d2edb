variable "join_token" {
  type      = string
  ephemeral = true
}

resource "latchkey_host_command" "join" {
  address             = "10.0.0.6"
  accept_new_host_key = true
  sudo                = true
  command             = "k3s-install agent" # reads K3S_TOKEN
  environment_wo      = { K3S_TOKEN = var.join_token }
  triggers            = { version = "1.34" }
}

variable "ssh_key" {
  type      = string
  ephemeral = true
}

# In place of a file and a remote-exec provisioner, where sudoers allows one script.
resource "latchkey_host_command" "deploy" {
  address             = "10.0.0.5"
  accept_new_host_key = true
  wait_for_boot       = true
  ssh                 = { user = "tf", private_key_wo = var.ssh_key, bastion_address = "203.0.113.5" }

  files   = { "site.zip" = { source = "site.zip" } }
  command = "sudo /usr/sbin/update-site site.zip"
  timeout = "20m"
}
