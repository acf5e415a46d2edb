package machineconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Pool is what a role's nodes get from all of their configs.
type Pool struct {
	Role Role
	// Configs names the configs that the pool takes, in the order of the merge.
	Configs []string
	// Keys is every key line that reaches the nodes. A key that several configs
	// hold is listed once for each. Keys in files come last, each with its Path.
	Keys []Key
	// Rendered is the merge, less the OS image that the operator adds by itself.
	Rendered *MachineConfig
	// Problems is what is wrong with the configs, alone or together. With one that
	// is Refused the operator rolls nothing out, and the fields above tell what
	// the pool would get if it did.
	Problems []Problem
}

// Merge combines the configs of a role as the operator does. It picks them by
// their role label; a custom pool takes the workers' too. An invalid config is
// no error here: see [Pool.Problems].
func Merge(configs []*MachineConfig, role Role, o Options) (Pool, error) {
	return merge(configs, role, o, nil)
}

func merge(configs []*MachineConfig, role Role, o Options, onNodes map[string]bool) (Pool, error) {
	r, err := o.release()
	if err != nil {
		return Pool{}, err
	}
	if role != AllRoles && !role.valid() {
		return Pool{}, badRole(role)
	}
	if configs, err = selected(configs, role, r); err != nil {
		return Pool{}, err
	}
	p := Pool{Role: role}
	parts := make([]part, len(configs))
	for i, m := range configs {
		c, _ := newChecker(m.Name(), o)
		c.inPool = true
		parts[i] = part{m, c.manifest(m.root())}
		p.Configs = append(p.Configs, m.Name())
		p.Keys = append(p.Keys, parts[i].keys()...)
		p.Problems = append(p.Problems, c.problems...)
	}
	p.Keys = append(p.Keys, keysInFiles(configs)...)
	p.Rendered = newConfig(tree.ObjectOf(
		tree.Field("apiVersion", tree.Str(apiVersion)),
		tree.Field("kind", tree.Str(kind)),
		tree.Field("metadata", tree.ObjectOf(tree.Field("name", tree.Str("rendered-"+strings.Replace(string(role), "*", "all", 1))))),
		tree.Field("spec", render(parts, r))))
	p.Problems = append(p.Problems, checkTogether(p, parts, r, onNodes)...)
	return p, nil
}

func badRole(role Role) error {
	return fmt.Errorf("machineconfig: role %q names no pool: a pool's name has only %s", role, nameAdvice)
}

// selected is a role's configs in the order of the merge.
func selected(configs []*MachineConfig, role Role, r release) ([]*MachineConfig, error) {
	if err := checkSet(configs); err != nil {
		return nil, err
	}
	type entry struct {
		config *MachineConfig
		rank   int
		name   string
	}
	var entries []entry
	for _, m := range configs {
		if !role.selects(m.Role()) {
			continue
		}
		e := entry{config: m, name: m.Name()}
		// From 4.15 a custom pool's own configs override the workers', whatever their names.
		if r >= 15 && m.Role() != Worker {
			e.rank = 1
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.rank-b.rank, strings.Compare(a.name, b.name)) })
	out := make([]*MachineConfig, len(entries))
	for i, e := range entries {
		out[i] = e.config
	}
	return out, nil
}

func checkSet(configs []*MachineConfig) error {
	seen := make(map[string]bool, len(configs))
	for _, m := range configs {
		if m.root() == nil {
			return errNoManifest
		}
		if seen[m.Name()] {
			return fmt.Errorf("machineconfig: two configs are named %q, and a cluster holds only one; pass the one that counts", schema.Shown(m.Name()))
		}
		seen[m.Name()] = true
	}
	return nil
}

// A part is a config with its decoded spec.
type part struct {
	config *MachineConfig
	spec   *tree.Node
}

func (p part) keys() []Key {
	var keys []Key
	for _, user := range p.spec.Get("config", "passwd", "users").Items() {
		for _, entry := range user.Get(keysField).Items() {
			for _, line := range authkeys.Lines(entry.Text()) {
				keys = append(keys, keyOf(line, user.Get("name").Text(), p.config.Name()))
			}
		}
	}
	return keys
}
