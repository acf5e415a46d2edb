// Package sshx logs in over SSH without ever using SHA-1, through bastions and
// proxies, and says why when it cannot.
//
// Start with [ParseSigner] for the key and [ParseKnownHosts] for the hosts, put
// both in a [Config], and [Dial]. For a host behind a bastion, set
// Config.DialContext to a [Jump]. [Wait] is Dial for a host that is still
// booting. Then run commands with [Client.Output], [Client.Run] or [Client.Start].
// Code that dials by itself gets the same policy from
// [Config.ClientConfig].
//
// Package transfer copies files, package sshconfig makes a Config from the
// user's ssh_config, and package sshxtest is a server for your tests.
//
// # Policy
//
// SHA-1 is refused in user signatures, host signatures, certificates, key
// exchange and MACs, and there is no switch for that or for host key checks.
// RSA keys and ssh-rsa lines in known_hosts are fine: they sign with SHA-2.
// The algorithm lists are x/crypto's supported ones without SHA-1, so new
// algorithms arrive with x/crypto. [Restrictions] can narrow them.
//
// # Limits
//
// A key or certificate may be 1 MiB and known_hosts 32 MiB, with up to 100,000
// unusable lines. An encrypted key may ask for 2,048 bcrypt rounds, 10 million
// PBKDF2 rounds or 256 MiB of scrypt work. [Client.Output] returns at most 64 MiB.
//
// A command's Line may be 250 KiB, though Linux starts none over 128 KiB, or 9,000
// bytes on dropbear. With Sudo or
// variables, and without Terminal, the line and the variables may be 1 MiB
// together. One variable may be 128 KiB.
package sshx
