package cluster

import (
	"slices"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Changes says what a call did, and is what [Client.Wait] takes. To wait for a
// change made elsewhere, fill in Pools alone.
type Changes struct {
	// These name configs. Unchanged has those that were already as wanted.
	Created, Updated, Deleted, Unchanged []string
	// Pools names the pools that the call concerns, also if it had nothing to do.
	Pools []string
	// Previews says what [Client.Apply] or [Client.Delete] does to each of Pools,
	// whose name is the report's Role. It is also set if the call fails because of
	// what a preview shows.
	Previews []machineconfig.Report
	// DryRun says that the server checked the changes, and stored none.
	DryRun bool

	// rolesWithoutPool were given keys, and no pool selects them.
	rolesWithoutPool []string
	// droppedImages were named by the config before the call, and are not now.
	droppedImages []string
	// stillHolds reports whether the cluster's configs are as the call left them.
	stillHolds func(manifest.Set) bool
}

// Empty reports whether the call found nothing to do.
func (c Changes) Empty() bool { return len(c.Created)+len(c.Updated)+len(c.Deleted) == 0 }

// record notes that a config went from before to after. Either may be nil.
func (c *Changes) record(name string, before, after *tree.Node) {
	switch {
	case before == nil && after == nil:
	case before == nil:
		c.Created = []string{name}
	case after == nil:
		c.Deleted = []string{name}
	case tree.Equal(manifest.Content(before), manifest.Content(after)):
		c.Unchanged = []string{name}
	default:
		c.Updated = []string{name}
	}

	for _, field := range operator.ImageFields {
		image := before.Get("spec", field).Text()
		if image != "" && image != after.Get("spec", field).Text() {
			c.droppedImages = append(c.droppedImages, image)
		}
	}

	c.stillHolds = func(configs manifest.Set) bool {
		current := configs.Get(name)
		return (current == nil) == (after == nil) && manifest.SameSpec(current, after)
	}
}

// union returns the distinct values, sorted.
func union(set []string, values ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(set, values))))
}
