// Package gitclone reads and writes Git repositories over SSH and HTTPS. It needs no git
// program, never signs with SHA-1, and makes commits that land when writers race.
//
// Start with [Open]. Most jobs need no clone:
//
//   - poll with [Remote.Head] and [Remote.List];
//   - read files with [Remote.Read], and history with [Remote.Describe], [Remote.Log] and [Remote.Diff];
//   - write files with [Remote.Commit] and [Remote.Edit], and branches and tags with [Remote.SetRef].
//
// For files on disk there are [Remote.Clone], [Remote.Fetch], [Remote.Checkout] and
// [Remote.Push], which work on go-git's Repository. To keep existing go-git code, put the
// result of [NewAuth] in its Auth option, or install [NewTransport]. Importing this package
// changes nothing for other users of go-git.
//
// # What a call fetches
//
// gitclone asks for version 2 of Git's protocol, in which a call lists only the refs that it
// needs. A server may answer in version 0, and then every call receives the whole list. An
// OpenSSH server needs "AcceptEnv GIT_PROTOCOL" for version 2.
//
// Where the server allows filters, a call without a clone fetches a commit and its trees, and
// only the contents that it needs. Elsewhere it fetches the whole commit, compressed. Hosted
// servers allow filters, and git does with uploadpack.allowFilter. In version 0, single
// contents also need a server that gives out more than the tips of its refs.
//
// A [Remote] keeps the last commit that it read or wrote, so later calls fetch only the
// difference. A commit that is asked for by its hash comes without its history, unless the
// server gives out nothing but tips. Every object is hashed with SHA-1 collision detection.
//
// # Limits
//
// A URL may be 8 KiB, a path 4 KiB and a server's list of refs 64 MiB. A commit may hold
// 2 million paths, in folders 512 deep, and submodules may nest 8 deep. A .gitattributes
// file may be 16 MiB, and .gitmodules and .lfsconfig 1 MiB each. A call that works in
// memory takes in at most [Config.MaxMemory] of objects. An error keeps the last 64 KiB of
// the server's messages.
//
// In a pack, a file may be 64 GiB, or 2 GiB if it comes as a delta, and a commit, tree or
// tag 128 MiB. On disk, a file of more than 2 MiB is streamed. A chain of deltas may be
// 10,000 long. Together the deltas may give 4 GiB plus 10,000 times the pack's size.
//
// SHA-256 repositories, reftable, git://, file:// and the dumb HTTP protocol are not supported.
package gitclone
