apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-keys
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.2.0
    passwd:
      users:
      - name: core
        sshAuthorizedKeys:
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICIFtwIWwPTKRjAayEApIp22/WjDS4qsTw0JZsGzl18r c
    storage:
      files:
      - path: /home/core/.ssh/authorized_keys.d/extra
        contents:
          source: data:;base64,c3NoLWVkMjU1MTkgQUFBQUMzTnphQzFsWkRJMU5URTVBQUFBSUdKL0Y5aVQ1V2w2UzZJZ2k4Z0xBcExuOVkyQklPczFQQnRWUXAyNXhyR1cgYgo=
          verification:
            hash: sha512-573019b7d4442c7d45f16f402bba2d27cdcb826904a88fdae51c73e01449c7c103302270bdfe4eeac0cd86caa4afd315c12a53c867a2c623663c11dbf08e3d9e
