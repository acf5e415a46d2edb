// Package latchkey is the map of a library that gets an owner into a cluster and keeps them in.
// It exports nothing. Import the package for the job at hand; each one compiles only its
// own dependencies.
//
// # Hosts
//
//   - [github.com/latchkey/latchkey/sshx] logs in without SHA-1, through bastions,
//     runs commands, and names the cause of a failure.
//   - [github.com/latchkey/latchkey/sshx/sshconfig] reaches a host as the user's ssh does.
//   - [github.com/latchkey/latchkey/sshx/transfer] uploads, downloads and edits files.
//   - [github.com/latchkey/latchkey/sshx/authorizedkeys] replaces a host's keys, and
//     proves the result.
//
// # Repositories and secrets
//
//   - [github.com/latchkey/latchkey/gitclone] reads, commits, clones and pushes, under
//     the SSH policy of sshx.
//   - [github.com/latchkey/latchkey/eyamlkeys] makes hiera-eyaml keys and certificates,
//     and sets or rotates secrets in files.
//
// # Clouds and clusters
//
//   - [github.com/latchkey/latchkey/secgroups] makes OpenStack security groups match a
//     description, attaches them, and says why a server is closed.
//   - [github.com/latchkey/latchkey/machineconfig] builds, checks and edits OpenShift
//     MachineConfigs.
//   - [github.com/latchkey/latchkey/machineconfig/cluster] applies them, and waits for the nodes.
//
// # Servers for your tests
//
//   - [github.com/latchkey/latchkey/sshx/sshxtest]
//   - [github.com/latchkey/latchkey/gitclone/gitclonetest]
//   - [github.com/latchkey/latchkey/secgroups/secgroupstest]
//   - [github.com/latchkey/latchkey/machineconfig/cluster/clustertest]
//
// The program in examples/bootstrap does the whole job.
package latchkey
