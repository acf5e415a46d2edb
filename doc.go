// Package latchkey is the map of a library for the first minutes of a
// cluster's life. It exports nothing. Import the package for the job at hand;
// each one compiles only its own dependencies.
//
//   - [github.com/latchkey/latchkey/secgroups] opens the firewall:
//     OpenStack security groups that converge, attach and explain a gap.
//   - [github.com/latchkey/latchkey/sshx] gets in: SSH without SHA-1,
//     through bastions, with errors that name the cause.
//   - [github.com/latchkey/latchkey/eyamlkeys] hands over secrets:
//     hiera-eyaml keys, certificates, values and rotation.
//   - [github.com/latchkey/latchkey/gitclone] writes the repository:
//     go-git transports under the policy of sshx, and commits that land.
//   - [github.com/latchkey/latchkey/machineconfig] installs the nodes'
//     keys: typed OpenShift MachineConfigs.
//
// The program in examples/bootstrap uses all five.
package latchkey
