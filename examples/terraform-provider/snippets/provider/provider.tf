provider "latchkey" {
  ssh_user        = "core"
  ssh_agent       = true
  ssh_known_hosts = file("known_hosts")
  bastion_address = "bastion.example.org"

  openstack_cloud        = "production"
  kubernetes_config_path = "~/.kube/config"
}
