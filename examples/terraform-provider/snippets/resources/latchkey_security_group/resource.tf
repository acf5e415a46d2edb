resource "latchkey_security_group" "admin" {
  name  = "admin"
  rules = ["tcp 22 from 192.0.2.0/24", "icmp from 192.0.2.0/24", "any to 0.0.0.0/0"]
}

# People may add rules to this one by hand.
resource "latchkey_security_group" "extra" {
  name      = "extra"
  exclusive = false
  tags      = ["cluster"]
  rules     = ["tcp 443 from 0.0.0.0/0"]
}
