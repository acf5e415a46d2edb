// Package secgroups converges OpenStack security groups, attaches them to
// servers, and explains why a server does not admit some traffic.
//
// Start with [Login] or [LoginFromEnv], or [New] if you hold a gophercloud client.
// Describe each [Group] with rules such as [SSH] and [Ping], or take them from
// [AdminAccess] or a [Cluster]. [Client.Plan] shows what would change,
// [Client.Ensure] changes it, [Client.Attach] puts groups on a server's ports,
// and [Client.Check] names the rule that admits some traffic, or the gap.
// Package secgroupstest has a cloud for your own tests.
//
// Every call works in one project, also for an administrator. Every call may be
// repeated, and one that fails halfway returns what it did with the error.
// Neutron creates a project's default group when its groups are first listed, also
// for an administrator's mistyped [Options.ProjectID].
//
// # Races
//
// Neutron has no locks, and no unique names or rules. After a conflict or a lost
// reply, a call reads before it writes again, and every write is read back. What
// happens after that read cannot be seen:
//
//   - Racing callers can store a rule several times. That admits nothing more, and
//     pruning removes the spare copies.
//   - Racing callers can create a group twice. A creator that sees a duplicate deletes
//     its own group and starts over, and a caller that looks just then gets a
//     [*DuplicateError]. Both groups stay if a creator dies at that moment, or if one
//     is attached at once. Delete one by its ID.
//   - If-Match does not stop writes that overlap inside Neutron, so a group can come
//     back just after a Detach, and one caller can undo another's new tag.
//   - Racing callers can overrun a quota.
//   - A rule that starts to refer to a group while Delete runs is deleted with the group.
//
// # Limits
//
// Names, descriptions and tags hold 255 characters, and the text of a rule
// 8 KiB. A group holds 50 tags, and a file of settings 1 MiB.
// One listing from Neutron may span 1,000 pages, 32 MiB and 100,000
// objects. A request is tried 8 times at most, and a Retry-After of over a
// minute is not waited for. Unless the context has a deadline, a server that
// sends nothing for 2 minutes is given up.
package secgroups
