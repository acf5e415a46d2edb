resource "latchkey_machine_config" "quiet" {
  wait_for_rollout = true
  manifest = yamlencode({
    apiVersion = "machineconfiguration.openshift.io/v1"
    kind       = "MachineConfig"
    metadata   = { name = "50-worker-quiet", labels = { "machineconfiguration.openshift.io/role" = "worker" } }
    spec       = { kernelArguments = ["quiet"] }
  })
}
