# Leave a section out to skip its step. Local paths are relative to this file.

ssh:                             # for the hosts, their bastion and Git over SSH
  key_file: ~/.ssh/id_rsa        # optional; without it, the agent's keys
  passphrase_env: SSH_PASSPHRASE # optional; the variable that holds the passphrase
  known_hosts_file: ~/.ssh/known_hosts
  ssh_config: false              # optional; takes what is left out here and below from your ssh_config
  ssh_config_file: ""            # optional; the same, with this file in place of yours

security_group:                  # admits SSH and ICMP, and is attached to the servers
  cloud: mycloud                 # optional; without it, $OS_CLOUD or an openrc's variables
  clouds_file: clouds.yaml       # optional; without it, the usual places
  name: admin-access
  admin_networks: [192.0.2.0/24]
  server_id: 5f0c1a52-8c0e-4b53-9d0b-3f6a1e2b7c44
  server_ids: []                 # optional; more servers
  remove_other_networks: true    # optional; shuts out networks that are no longer listed, and
                                 # puts them back if a new login to a host then fails

host:                            # gets the eyaml key and certificate
  address: node1.example.org
  user: core
  bastion:                       # optional
    address: bastion.example.org:22
    user: core
  wait: true                     # optional; retry until -timeout while it boots
  key_dir: /etc/puppetlabs/puppet/eyaml # optional; this is the default
  sudo: true                     # optional
  sudo_password_file: sudo.txt   # optional
  owner: puppet:puppet           # optional

hosts:                           # optional; more hosts, each with the same settings as host
  - {address: node2.example.org, user: core, sudo: true}

eyaml:
  key_file: private_key.pkcs7.pem
  secret_name: profile::db::password
  secret_file: db-password.txt   # text; a secret of one line loses its line ending
  git_path: hieradata/common.eyaml

machineconfig:
  authorized_keys_file: ~/.ssh/id_rsa.pub
  git_path: manifests/99-worker-ssh.yaml

git:                             # without it, the two files are printed
  url: git@git.example.org:ops/cluster.git
  branch: main                   # created from the default branch if it does not exist
  author_name: bootstrap
  author_email: bootstrap@example.org
