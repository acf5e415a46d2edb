// Package authorizedkeys lists and replaces the SSH keys that open a host, and proves the result.
//
// [Rotate] adds keys, shows with a new login that you still get in, removes the old keys,
// and asks the server whether it would still accept them. [List] shows the keys in a host's
// files. [Accepts] asks a server about one public key, and needs no login.
//
// List and Rotate need sh on the host. They look wherever its sshd does, by running
// "sshd -T" with the running server's configuration. If that is not possible, as without
// Sudo on a host whose sshd_config only root may read, they use sshd's defaults.
//
// # Limits
//
// An authorized_keys file may be 16 MiB, and all of a host's files 256 MiB.
// A path in sshd's AuthorizedKeysFile may not have a space in it.
package authorizedkeys
