apiVersion: v1
items:
- apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfig
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"machineconfiguration.openshift.io/v1","kind":"MachineConfig","metadata":{"annotations":{},"labels":{"machineconfiguration.openshift.io/role":"master"},"name":"99-master-ssh"},"spec":{"config":{"ignition":{"version":"3.2.0"},"passwd":{"users":[{"name":"core","sshAuthorizedKeys":["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICIFtwIWwPTKRjAayEApIp22/WjDS4qsTw0JZsGzl18r c"]}]}}}}
    creationTimestamp: "2026-12-25T19:46:49Z"
    generation: 1
    labels:
      machineconfiguration.openshift.io/role: master
    managedFields:
    - apiVersion: machineconfiguration.openshift.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            .: {}
            f:kubectl.kubernetes.io/last-applied-configuration: {}
          f:labels:
            .: {}
            f:machineconfiguration.openshift.io/role: {}
        f:spec:
          .: {}
          f:config:
            .: {}
            f:ignition:
              .: {}
              f:version: {}
            f:passwd:
              .: {}
              f:users: {}
      manager: kubectl-client-side-apply
      operation: Update
      time: "2026-12-25T19:46:49Z"
    name: 99-master-ssh
    resourceVersion: "206"
    uid: 25582779-7580-4dfb-9486-8f1c4d85b5f7
  spec:
    config:
      ignition:
        version: 3.2.0
      passwd:
        users:
        - name: core
          sshAuthorizedKeys:
          - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICIFtwIWwPTKRjAayEApIp22/WjDS4qsTw0JZsGzl18r
            c
- apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfig
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"machineconfiguration.openshift.io/v1","kind":"MachineConfig","metadata":{"annotations":{},"labels":{"machineconfiguration.openshift.io/role":"worker"},"name":"99-worker-ssh"},"spec":{"config":{"ignition":{"version":"3.2.0"},"passwd":{"users":[{"name":"core","sshAuthorizedKeys":["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOrhyHk7VZfEs/SQ52rDEXLEOWkPjuFBQruFGmH5pJ8O a on a laptop with a long name","ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGJ/F9iT5Wl6S6Igi8gLApLn9Y2BIOs1PBtVQp25xrGW b"]}]}}}}
    creationTimestamp: "2026-12-25T19:46:49Z"
    generation: 1
    labels:
      machineconfiguration.openshift.io/role: worker
    managedFields:
    - apiVersion: machineconfiguration.openshift.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            .: {}
            f:kubectl.kubernetes.io/last-applied-configuration: {}
          f:labels:
            .: {}
            f:machineconfiguration.openshift.io/role: {}
        f:spec:
          .: {}
          f:config:
            .: {}
            f:ignition:
              .: {}
              f:version: {}
            f:passwd:
              .: {}
              f:users: {}
      manager: kubectl-client-side-apply
      operation: Update
      time: "2026-12-25T19:46:49Z"
    name: 99-worker-ssh
    resourceVersion: "205"
    uid: e43166b4-6101-428d-bf8f-ceeed66e32be
  spec:
    config:
      ignition:
        version: 3.2.0
      passwd:
        users:
        - name: core
          sshAuthorizedKeys:
          - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOrhyHk7VZfEs/SQ52rDEXLEOWkPjuFBQruFGmH5pJ8O
            a on a laptop with a long name
          - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGJ/F9iT5Wl6S6Igi8gLApLn9Y2BIOs1PBtVQp25xrGW
            b
kind: List
metadata:
  resourceVersion: ""
