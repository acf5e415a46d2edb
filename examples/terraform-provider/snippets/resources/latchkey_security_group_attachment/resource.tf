resource "latchkey_security_group_attachment" "node1" {
  server_id          = "5f0c1a52-8c0e-4b53-9d0b-3f6a1e2b7c44"
  security_group_ids = [latchkey_security_groups.cluster.ids["workers"]]
}
