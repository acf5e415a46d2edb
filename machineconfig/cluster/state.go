package cluster

import (
	"context"
	"encoding/json"
	"errors"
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

// pool is what we read of a MachineConfigPool.
type pool struct {
	Metadata struct {
		Name       string
		Generation int64
	}
	Spec struct {
		MachineConfigSelector selector
		Paused                bool
		Configuration         configuration
	}
	Status struct {
		ObservedGeneration                                   int64
		Configuration                                        configuration
		MachineCount, UpdatedMachineCount, ReadyMachineCount int
		Conditions                                           []struct{ Type, Status, Message string }
	}
}

type configuration struct {
	Name   string
	Source []struct{ Name string }
}

func (c configuration) sources() []string {
	var names []string
	for _, s := range c.Source {
		names = append(names, s.Name)
	}
	return include(names)
}

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct {
		Key, Operator string
		Values        []string
	}
}

// matches is false for an empty selector, as it is for the operator.
func (s selector) matches(m *machineconfig.MachineConfig) bool {
	labels := m.Labels()
	for key, want := range s.MatchLabels {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	for _, e := range s.MatchExpressions {
		value, ok := labels[e.Key]
		in := ok && slices.Contains(e.Values, value)
		if !map[string]bool{"In": in, "NotIn": !in, "Exists": ok, "DoesNotExist": !ok}[e.Operator] {
			return false
		}
	}
	return m != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0
}

func (p pool) selected(configs configSet) configSet {
	return slices.DeleteFunc(slices.Clone(configs), func(m *machineconfig.MachineConfig) bool {
		return !p.Spec.MachineConfigSelector.matches(m)
	})
}

func (c *Client) pools(ctx context.Context) ([]pool, error) {
	var pools []pool
	err := c.list(ctx, poolsPath, "MachineConfigPool", func(page []byte) error {
		var list struct{ Items []pool }
		if json.Unmarshal(page, &list) != nil {
			return errors.New("a pool has a field of the wrong type")
		}
		pools = append(pools, list.Items...)
		return nil
	})
	return pools, err
}

// state is the cluster as one write found it.
type state struct {
	pools   []pool
	configs configSet
}

func (c *Client) state(ctx context.Context) (s state, err error) {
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

// guard fails if going from the state's configs to after takes a pool's last key.
// It goes by each pool's own selector, and by convention for a role with no pool yet.
func (s state) guard(after configSet) error {
	lost := map[string]bool{}
	check := func(name string, role machineconfig.Role, before, after configSet) error {
		report, err := machineconfig.Preview(before, after, role, machineconfig.Options{})
		lost[name] = report.Lockout
		return err
	}
	for _, p := range s.pools {
		if err := check(p.Metadata.Name, machineconfig.AllRoles, p.selected(s.configs), p.selected(after)); err != nil {
			return err
		}
	}
	for _, m := range s.configs {
		if _, checked := lost[string(m.Role())]; !checked && len(s.poolsOf(m)) == 0 {
			_ = check(string(m.Role()), m.Role(), s.configs, after) // it fails for a label that can name no pool
		}
	}
	maps.DeleteFunc(lost, func(_ string, is bool) bool { return !is })
	if len(lost) == 0 {
		return nil
	}
	names := strings.Join(slices.Sorted(maps.Keys(lost)), ", ")
	return fmt.Errorf("cluster: pool %s: %w; add a key, or set AllowLockout", names, machineconfig.ErrLastKey)
}
