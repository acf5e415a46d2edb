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
//
// # Limits
//
// Names, descriptions and tags hold 255 characters, and the text of a rule
// 8 KiB. A group holds 50 tags, and a file of settings 1 MiB.
// One listing from Neutron may span 1,000 pages, 32 MiB and 100,000
// objects. A request is tried 8 times at most, and a Retry-After of over a
// minute is not waited for. Only the context limits how long a reply may take.
package secgroups
