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
