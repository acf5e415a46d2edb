resource "latchkey_node_keys" "workers" {
  role             = "worker"
  keys             = [file("authorized_keys")]
  wait_for_rollout = true
}
