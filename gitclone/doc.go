// Package gitclone reads and writes Git repositories over SSH and HTTPS, with no
// git program and never a SHA-1 signature, and makes commits that land when
// writers race.
//
// Start with [Open]. With no clone, a [Remote] polls ([Remote.Head],
// [Remote.Describe]), reads files ([Remote.Read]) and writes them ([Remote.Commit],
// [Remote.Edit]). For a go-git repository it has [Remote.Clone], [Remote.Fetch]
// and [Remote.Push]. To keep existing go-git code, put the result of [NewAuth] in
// its Auth option, or install [NewTransport]. Nothing here changes go-git for its
// other users.
//
// # Limits
//
// A URL may be 8 KiB, a path 4 KiB and a server's list of refs 64 MiB. A commit
// may hold 2 million paths, in folders 512 deep, and submodules may nest 8 deep.
// A call that works in memory takes in at most [Config.MaxMemory] of objects. An
// error keeps the last 64 KiB of the server's words.
//
// In a pack, a file may be 64 GiB, or 2 GiB if it comes as a delta, and a commit,
// tree or tag 128 MiB. A chain of deltas may be 10,000 long. Together the deltas
// may give 4 GiB plus 10,000 times the pack's size.
//
// SHA-256 repositories, Git LFS and the dumb HTTP protocol are not supported.
package gitclone
