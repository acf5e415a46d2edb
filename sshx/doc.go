// Package sshx logs in over SSH without ever using SHA-1, through bastions and
// proxies, and says why when it cannot.
//
// Start with [ParseSigner] for the key and [ParseKnownHosts] for the hosts, put
// both in a [Config], and [Dial]. For a host behind a bastion, dial the bastion
// first and set Config.DialContext to its [Client.DialContext]. [Wait] is Dial
// for a host that is still booting. Code that dials by itself gets the same
// policy from [Config.ClientConfig]. Files are the job of package transfer.
//
// # Policy
//
// SHA-1 is refused in user signatures, host signatures, certificates, key
// exchange and MACs, and there is no switch for that or for host key checks.
// RSA keys and ssh-rsa lines in known_hosts are fine: they sign with SHA-2.
//
// # Limits
//
// A key or certificate may be 1 MiB and known_hosts 32 MiB. An encrypted key
// may ask for 2,048 bcrypt rounds, 10 million PBKDF2 rounds or 256 MiB of
// scrypt work. [Client.Output] returns at most 64 MiB.
package sshx
