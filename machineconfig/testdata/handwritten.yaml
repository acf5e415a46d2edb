# Node access
---
apiVersion: v1
kind:   ConfigMap
metadata: {name: 'notes'}
data:
    text: >
        kind: MachineConfig
--- # workers
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-worker-ssh
  labels: {machineconfiguration.openshift.io/role: worker}

spec:
  config:
    ignition: {version: 2.2.0}
    networkd: {}
    passwd:
      users:
        - name: core
          SSHAuthorizedKeys:
            # on call
            - "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOrhyHk7VZfEs/SQ52rDEXLEOWkPjuFBQruFGmH5pJ8O a Zoë"  # leaves in May
            # the deploy job
            - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGJ/F9iT5Wl6S6Igi8gLApLn9Y2BIOs1PBtVQp25xrGW b

    # Changing this reboots the pool.
    storage:
      files:
        - filesystem: root
          path: /etc/motd
          mode: 0644
          contents: {source: "data:,hello%0A", verification: {}}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: 99-master-ssh, labels: {machineconfiguration.openshift.io/role: master}}
spec:
  config:
    ignition: {version: 3.4.0}
    passwd: {users: [{name: core, sshAuthorizedKeys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICIFtwIWwPTKRjAayEApIp22/WjDS4qsTw0JZsGzl18r c]}]}
