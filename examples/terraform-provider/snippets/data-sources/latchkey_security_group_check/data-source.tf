data "latchkey_security_group_check" "ssh" {
  host           = "203.0.113.5"
  rules          = ["tcp 22 from 192.0.2.0/24"]
  fail_if_closed = true
}
