package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig"
)

// Changes says what a call did, and is what [Client.Wait] takes. To wait for a
// change made elsewhere, fill in Pools alone.
type Changes struct {
	// These name configs. Unchanged has those that were already as wanted.
	Created, Updated, Deleted, Unchanged []string
	// Pools names the pools that the call concerns, also if it had nothing to do.
	Pools []string
	// Previews says what [Client.Apply] or [Client.Delete] does to each of Pools,
	// whose name is the report's Role. It is also set beside [machineconfig.ErrLastKey].
	// A refusal in it does not stop the write, so look at a dry run's first.
	Previews []machineconfig.Report
	// DryRun says that the server checked the changes, and stored none.
	DryRun bool

	// strayRoles were given keys, and no pool selects them.
	strayRoles []string
	// holds reports whether the cluster's configs are still as the call left them.
	holds func(configSet) bool
}

// Empty reports whether the call found nothing to do.
func (c Changes) Empty() bool { return len(c.Created)+len(c.Updated)+len(c.Deleted) == 0 }

// include adds values to a sorted set.
func include(set []string, values ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(set, values))))
}

type configSet []*machineconfig.MachineConfig

func (s configSet) get(name string) *machineconfig.MachineConfig {
	if i := slices.IndexFunc(s, func(m *machineconfig.MachineConfig) bool { return m.Name() == name }); i >= 0 {
		return s[i]
	}
	return nil
}

func (s configSet) without(name string) configSet {
	return slices.DeleteFunc(slices.Clone(s), func(m *machineconfig.MachineConfig) bool { return m.Name() == name })
}

func (s configSet) with(configs ...*machineconfig.MachineConfig) configSet {
	for _, m := range configs {
		s = append(s.without(m.Name()), m)
	}
	return s
}

func (s configSet) clone() configSet {
	out := make(configSet, len(s))
	for i, m := range s {
		out[i] = m.Clone()
	}
	return out
}

// state is the cluster as one write found it.
type state struct {
	pools   []pool
	configs configSet
	release string
}

func (c *Client) state(ctx context.Context) (s state, err error) {
	s.release = c.release
	if s.pools, err = c.pools(ctx); err == nil {
		s.configs, err = c.List(ctx)
	}
	return s, err
}

// poolsOf names the pools that select any of the configs.
func (s state) poolsOf(configs ...*machineconfig.MachineConfig) []string {
	var names []string
	for _, p := range s.pools {
		if len(p.selected(configs)) > 0 {
			names = append(names, p.Metadata.Name)
		}
	}
	return names
}

// previews compares the state's configs with after, for each pool. It goes by a
// pool's own selector, and by convention for a role with no pool yet.
func (s state) previews(after configSet) (map[string]machineconfig.Report, error) {
	reports, o := map[string]machineconfig.Report{}, machineconfig.Options{Release: s.release}
	for _, p := range s.pools {
		report, err := machineconfig.Preview(p.selected(s.configs), p.selected(after), machineconfig.AllRoles, o)
		if err != nil {
			return nil, err
		}
		report.Role = machineconfig.Role(p.Metadata.Name)
		reports[p.Metadata.Name] = report
	}
	for _, m := range s.configs {
		if _, done := reports[string(m.Role())]; !done && len(s.poolsOf(m)) == 0 {
			reports[string(m.Role())], _ = machineconfig.Preview(s.configs, after, m.Role(), o) // it fails for a label that can name no pool
		}
	}
	return reports, nil
}

// lockout fails if any of the reports takes a pool's last key.
func lockout(reports map[string]machineconfig.Report) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(reports)), func(name string) bool { return !reports[name].Lockout })
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("cluster: pool %s: %w; add a key, or set AllowLockout", strings.Join(names, ", "), machineconfig.ErrLastKey)
}

// guard fails if going from the state's configs to after takes a pool's last key.
func (s state) guard(after configSet) error {
	reports, err := s.previews(after)
	return cmp.Or(err, lockout(reports))
}

// review is guard, and also gives changes the previews of its pools.
func (s state) review(after configSet, changes *Changes, allowLockout bool) error {
	reports, err := s.previews(after)
	if err != nil {
		return err
	}
	changes.Previews = nil
	for _, name := range changes.Pools {
		changes.Previews = append(changes.Previews, reports[name])
	}
	if allowLockout {
		return nil
	}
	return lockout(reports)
}
