resource "latchkey_security_group" "admin" {
  name  = "admin"
  rules = ["tcp 22 from 192.0.2.0/24", "icmp from 192.0.2.0/24", "any to 0.0.0.0/0"]
}
