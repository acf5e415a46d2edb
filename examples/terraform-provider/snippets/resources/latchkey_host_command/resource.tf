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
