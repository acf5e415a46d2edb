apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  labels:
    machineconfiguration.openshift.io/role: worker
  name: 98-disks
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      directories:
      - group:
          id: 0
          name: ""
        mode: 493
        overwrite: false
        path: /var/data
        user:
          id: 0
          name: ""
      - group:
          id: 1000
          name: ""
        mode: 448
        overwrite: false
        path: /var/private
        user:
          name: core
      disks:
      - device: /dev/sda
        partitions:
        - label: bios-1
          sizeMiB: 1
          typeGuid: "21686148-6449-6E6F-744E-656564454649"
        - label: esp-1
          sizeMiB: 127
          typeGuid: C12A7328-F81F-11D2-BA4B-00A0C93EC93B
        - label: boot-1
          sizeMiB: 384
        - label: root-1
          sizeMiB: 25000
        - label: var-1
        wipeTable: true
      - device: /dev/sdb
        partitions:
        - label: bios-2
          sizeMiB: 1
          typeGuid: "21686148-6449-6E6F-744E-656564454649"
        - label: esp-2
          sizeMiB: 127
          typeGuid: C12A7328-F81F-11D2-BA4B-00A0C93EC93B
        - label: boot-2
          sizeMiB: 384
        - label: root-2
          sizeMiB: 25000
        - label: var-2
        wipeTable: true
      - device: /dev/sdc
        partitions:
        - guid: "11111111-2222-3333-4444-555555555555"
          label: swap
          number: 1
          resize: true
          sizeMiB: 0
          startMiB: 1
          typeGuid: "0657FD6D-A4AB-43C4-84E5-0933C84B4F4F"
          wipePartitionEntry: true
        - number: 2
          shouldExist: false
          wipePartitionEntry: true
      - device: /dev/sdd
        wipeTable: true
      filesystems:
      - device: /dev/disk/by-partlabel/esp-1
        format: vfat
        label: esp-1
        wipeFilesystem: true
      - device: /dev/disk/by-partlabel/esp-2
        format: vfat
        label: esp-2
        wipeFilesystem: true
      - device: /dev/md/md-boot
        format: ext4
        label: boot
        wipeFilesystem: true
      - device: /dev/mapper/root
        format: xfs
        label: root
        wipeFilesystem: true
      - device: /dev/mapper/var
        format: xfs
        label: var
        options:
        - "-K"
        path: /var
        uuid: "11111111-2222-3333-4444-555555555555"
        wipeFilesystem: true
      - device: /dev/disk/by-partlabel/swap
        format: swap
        mountOptions:
        - pri=1
      links:
      - hard: false
        overwrite: true
        path: /etc/localtime
        target: "../usr/share/zoneinfo/UTC"
      - hard: true
        overwrite: false
        path: /etc/b
        target: /etc/a
      luks:
      - clevis:
          tang:
          - thumbprint: abc
            url: http://tang.example.com
          threshold: 2
          tpm2: true
        device: /dev/md/md-root
        discard: true
        label: luks-root
        name: root
        wipeVolume: true
      - clevis:
          tang:
          - advertisement: "{}"
            thumbprint: abc
            url: http://tang.example.com
        device: /dev/md/md-var
        discard: true
        keyFile:
          compression: ""
          source: data:;base64,a2V5
          verification:
            hash: sha512-8335fa56d487562de248f47befc72743334051ddffcc2c09275f665454990317594745ee17c08f798cd7dce0ba8155dcda14f6398c1d1545116520a133017c09
        label: luks-var
        name: var
        openOptions:
        - "--perf-no_read_workqueue"
        options:
        - "--pbkdf"
        - pbkdf2
        uuid: "11111111-2222-3333-4444-555555555555"
        wipeVolume: true
      raid:
      - devices:
        - /dev/disk/by-partlabel/boot-1
        - /dev/disk/by-partlabel/boot-2
        level: raid1
        name: md-boot
        options:
        - "--metadata=1.0"
      - devices:
        - /dev/disk/by-partlabel/root-1
        - /dev/disk/by-partlabel/root-2
        level: raid1
        name: md-root
      - devices:
        - /dev/disk/by-partlabel/var-1
        - /dev/disk/by-partlabel/var-2
        - /dev/sdd
        level: raid1
        name: md-var
        options:
        - "--assume-clean"
        spares: 1
    systemd:
      units:
      - contents: |
          [Unit]
          Requires=systemd-fsck@dev-mapper-var.service
          After=systemd-fsck@dev-mapper-var.service

          [Mount]
          Where=/var
          What=/dev/mapper/var
          Type=xfs
          Options=_netdev

          [Install]
          RequiredBy=remote-fs.target
        dropins:
        - contents: |
            [Mount]
            TimeoutSec=300
          name: 10-timeout.conf
        enabled: true
        name: var.mount
      - contents: |
          [Swap]
          What=/dev/disk/by-partlabel/swap
          Options=pri=1

          [Install]
          RequiredBy=swap.target
        enabled: true
        name: dev-disk-by\x2dpartlabel-swap.swap
  osImageURL: example.com/os@sha256:0123
