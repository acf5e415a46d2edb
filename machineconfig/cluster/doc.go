// Package cluster applies MachineConfigs to a running OpenShift cluster, rotates
// its nodes' SSH keys, and waits until the nodes have the result.
//
// Start with [New], which takes an *http.Client that already authenticates, such
// as client-go's rest.HTTPClientFor gives. [Client.Apply], [Client.RotateKeys] and
// [Client.Delete] each return [Changes], and [Client.Wait] takes those. A dry run of
// Apply or Delete is a preview: [Changes.Previews] has each pool's verdict.
// Package clustertest is a cluster for your own tests.
//
// The account needs get, list, create, update and delete on machineconfigs, and list
// on machineconfigpools. To say for certain that a change needs no reboot, it also
// needs get on machineconfigurations.operator.openshift.io and list on machineosconfigs.
//
// # Limits
//
// Without a deadline, a server that is silent for two minutes is given up. A reply may
// hold 64 MiB. A listing may have 250 pages of 40 objects, and 512 MiB. Past a size, the
// error matches [machineconfig.ErrTooLarge]. A write that keeps meeting other editors
// is given up after 30 tries. Redirects are not followed.
package cluster
