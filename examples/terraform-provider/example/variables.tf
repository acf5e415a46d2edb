variable "cluster" { type = string }
variable "admin_networks" { type = list(string) }
variable "node_keys" { type = list(string) }
variable "git_url" { type = string }
variable "bastion" { type = string }
variable "puppet_server" { type = string }
variable "puppet_server_id" { type = string }
variable "kubeconfig" { type = string }
variable "ssh_user" { type = string }

variable "openstack" {
  type = object({ auth_url = string, user = string, project = string })
}

variable "hieradata_files" {
  description = "The paths of the files with the eyaml values that you already have, or [] if there are none."
  type        = list(string)
  default     = []
}

variable "puppet_dir" {
  type    = string
  default = "/etc/puppetlabs/puppet"
}

variable "puppet_owner" {
  type    = string
  default = "puppet:puppet"
}

variable "reload_command" {
  type    = string
  default = "systemctl reload puppetserver"
}

variable "sudo" {
  type    = bool
  default = true
}

# A saved plan holds the value of every ordinary variable, sensitive or not. So
# keys come as paths, and other secrets are ephemeral.
variable "ssh_key_file" { type = string }
variable "known_hosts_file" { type = string }
variable "eyaml_key_file" { type = string }

variable "openstack_password" {
  type      = string
  sensitive = true
  ephemeral = true
}

variable "db_password" {
  type      = string
  sensitive = true
  ephemeral = true
}
