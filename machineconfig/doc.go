// Package machineconfig builds, checks and edits OpenShift MachineConfigs, and
// tells what a pool of nodes will make of them.
//
// Start with [SSHKeys], which makes 99-worker-ssh from public keys and refuses a
// mistyped one. A [Builder] adds files, systemd units, kernel settings and disks, and
// can take over a handwritten config without a reboot. [Parse] reads manifests and
// exports, and [MachineConfig.Validate] says what is wrong with one. [ParseFile] edits
// a file's keys and leaves the rest as it was.
//
// Nodes get the merge of all of their pool's configs, so a key is gone only when
// no config holds it. [Merge] says which keys reach a pool. [RotateKeys] adds and
// revokes keys across configs, and [RotateKeysInFiles] across a repository. [Preview]
// says whether the operator will accept a change, and whether nodes reboot. Package
// cluster does the same on a live cluster.
//
// File contents, password hashes and LUKS keys show only in what the YAML, JSON and
// Bytes methods return. They never show in an error or a report, nor through fmt,
// slog or encoding/json.
//
// # Limits
//
// A file may hold 64 MiB and a million values, also once its YAML aliases are expanded,
// nested 100 deep. A config in it may be inside 3 levels of strings. A config, and a
// pool's merge, may come to 1.5 MiB of JSON, and its gzip files to 64 MiB unpacked. Past
// these, errors match [ErrTooLarge]. A key line may have 16 KiB, and the authorized_keys
// files that a config writes 1.5 MiB unpacked. The first 1,000 problems of a config are reported.
package machineconfig
