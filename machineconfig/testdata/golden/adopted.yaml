apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  annotations:
    about: "<a> & b: café"
    note: "yes"
  labels:
    example.com/team: ops
    machineconfiguration.openshift.io/role: infra
    tier: "1"
  name: 50-infra-everything
spec:
  config:
    ignition:
      version: 3.1.0
    passwd:
      users:
      - name: core
        passwordHash: "$6$salt$hash"
        sshAuthorizedKeys:
        - |
          ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGJ/F9iT5Wl6S6Igi8gLApLn9Y2BIOs1PBtVQp25xrGW b
        - "from=\"10.0.0.0/8\",no-pty ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOrhyHk7VZfEs/SQ52rDEXLEOWkPjuFBQruFGmH5pJ8O a note: #1"
    storage:
      files:
      - contents:
          source: data:,hello%0A
        path: /etc/packed
      - contents:
          compression: ""
          source: data:,
          verification:
            hash: sha512-cf83e1357eefb8bdf1542850d66d8007d620e4050b5715dc83f4a921d36ce9ce47d0d13c5d85f2b0ff8318d2877eec2f63b931bd47417a81a538327af927da3e
        group:
          id: 1000
          name: ""
        mode: 384
        path: /etc/empty
        user:
          name: core
      - contents:
          compression: ""
          source: data:;base64,aGVsbG8K
          verification:
            hash: sha512-e7c22b994c59d9cf2b48e549b1e24666636045930d3da7c1acb299d1c3b7f931f94aae41edda2c2b207a36e10f8bcb8d45223e54878f5b316e7ce3b6bc019629
        group:
          id: 0
          name: ""
        mode: 420
        overwrite: true
        path: /etc/motd
        user:
          id: 0
          name: ""
    systemd:
      units:
      - dropins:
        - contents: |-
            [Service]
            Environment=A=b
          name: 10-env.conf
        name: crio.service
      - contents: |
          [Service]
          ExecStart=/bin/echo "hi"

          [Install]
          WantedBy=multi-user.target
        enabled: true
        name: hello.service
      - enabled: false
        mask: true
        name: chronyd.service
  extensions:
  - usbguard
  fips: true
  kernelArguments:
  - nosmt
  - hugepages=4
  - hugepages=4
  kernelType: realtime
