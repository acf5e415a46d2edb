variable "db_password" {
  type      = string
  ephemeral = true
}

resource "latchkey_hiera_value" "db_password" {
  plaintext_wo = var.db_password
}
