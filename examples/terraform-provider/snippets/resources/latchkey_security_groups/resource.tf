resource "latchkey_security_groups" "cluster" {
  groups = {
    masters = { rules = ["tcp 6443 from group workers ipv4", "any to 0.0.0.0/0"] }
    workers = { rules = ["tcp 10250 from group masters ipv4", "any to 0.0.0.0/0"] }
  }
}
