package machineconfig_test

import (
	"fmt"
	"log"

	"github.com/latchkey/latchkey/machineconfig"
)

const (
	ana = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB ana"
	bo  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC bo"
)

func ExampleSSHKeys() {
	m, err := machineconfig.SSHKeys(machineconfig.Worker, ana)
	if err != nil {
		log.Fatal(err)
	}
	manifest, err := m.YAML()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", manifest)

	_, err = machineconfig.SSHKeys(machineconfig.Worker, "ssh ed25519"+ana[11:])
	fmt.Println(err)
	// Output:
	// apiVersion: machineconfiguration.openshift.io/v1
	// kind: MachineConfig
	// metadata:
	//   labels:
	//     machineconfiguration.openshift.io/role: worker
	//   name: 99-worker-ssh
	// spec:
	//   config:
	//     ignition:
	//       version: 3.2.0
	//     passwd:
	//       users:
	//       - name: core
	//         sshAuthorizedKeys:
	//         - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB ana
	// machineconfig: 99-worker-ssh: keys[0]: its line 1 must have "ssh-ed25519", then one space, before the key's data
}

func ExamplePreview() {
	motd, err := machineconfig.Builder{
		Name:  "50-worker-motd",
		Role:  machineconfig.Worker,
		Keys:  []string{ana},
		Files: []machineconfig.NodeFile{{Path: "/etc/motd", Contents: machineconfig.Text("Welcome\n")}},
	}.Build()
	if err != nil {
		log.Fatal(err)
	}
	report, err := machineconfig.Preview(nil, []*machineconfig.MachineConfig{motd}, machineconfig.Worker, machineconfig.Options{Release: "4.18"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// pool worker: nodes reboot under the default policy
	//   add key SHA256:RXm/ruZ0eTzRXKwi1AQEDynB0VgHQ2ac9KPSFdf/YnA (ana)
	//   add file /etc/motd: reboot
}

func ExampleRotateKeys() {
	file, err := machineconfig.ParseFile([]byte(`apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-worker-ssh
  labels: {machineconfiguration.openshift.io/role: worker}
spec:
  config:
    ignition: {version: 2.2.0}
    passwd:
      users:
        - name: core
          sshAuthorizedKeys: # on call
            - ` + ana))
	if err != nil {
		log.Fatal(err)
	}
	o := machineconfig.RotateOptions{Remove: []string{ana}}
	_, err = machineconfig.RotateKeys(file.Configs(), o)
	fmt.Println(err)

	o.Add, o.Roles = []string{bo}, []machineconfig.Role{machineconfig.Worker}
	if _, err := machineconfig.RotateKeys(file.Configs(), o); err != nil {
		log.Fatal(err)
	}
	edited, err := file.Bytes()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", edited)
	// Output:
	// machineconfig: pool worker: no usable SSH key would be left; add a key, or set AllowLockout
	// apiVersion: machineconfiguration.openshift.io/v1
	// kind: MachineConfig
	// metadata:
	//   name: 99-worker-ssh
	//   labels: {machineconfiguration.openshift.io/role: worker}
	// spec:
	//   config:
	//     ignition: {version: 2.2.0}
	//     passwd:
	//       users:
	//         - name: core
	//           sshAuthorizedKeys: # on call
	//             - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC bo
}

func ExampleRotateKeysInFiles() {
	files := map[string][]byte{
		"install-config.yaml": []byte("baseDomain: example.com\nsshKey: " + ana + "\n"),
		"README.md":           []byte("# Our clusters\n"),
	}

	changed, err := machineconfig.RotateKeysInFiles(files, machineconfig.RotateOptions{Add: []string{bo}, Remove: []string{ana}})
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range changed {
		fmt.Printf("%s:\n%s", path, content)
	}
	// Output:
	// install-config.yaml:
	// baseDomain: example.com
	// sshKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC bo
}

func ExampleBootDevice() {
	m, err := machineconfig.Builder{
		Name:       "98-worker-encrypted-root",
		Role:       machineconfig.Worker,
		BootDevice: machineconfig.BootDevice{TPM2: true},
		Options:    machineconfig.Options{AtInstall: true},
	}.Build()
	if err != nil {
		log.Fatal(err)
	}

	manifest, err := m.YAML()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", manifest)
	// Output:
	// apiVersion: machineconfiguration.openshift.io/v1
	// kind: MachineConfig
	// metadata:
	//   labels:
	//     machineconfiguration.openshift.io/role: worker
	//   name: 98-worker-encrypted-root
	// spec:
	//   config:
	//     ignition:
	//       version: 3.2.0
	//     storage:
	//       filesystems:
	//       - device: /dev/mapper/root
	//         format: xfs
	//         label: root
	//         wipeFilesystem: true
	//       luks:
	//       - clevis:
	//           tpm2: true
	//         device: /dev/disk/by-partlabel/root
	//         label: luks-root
	//         name: root
	//         wipeVolume: true
}
