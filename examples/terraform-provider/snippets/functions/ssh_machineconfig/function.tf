output "manifest" {
  value = provider::latchkey::ssh_machineconfig("worker", [file("authorized_keys")])
}
