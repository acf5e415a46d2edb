package machineconfig

import (
	"fmt"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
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
// their role label, and a custom pool takes the workers' configs too. An invalid
// config is no error here: see [Pool.Problems].
func Merge(configs []*MachineConfig, role Role, o Options) (Pool, error) {
	options, err := o.parse()
	if err != nil {
		return Pool{}, err
	}

	selected, err := selectForRole(configs, role)
	if err != nil {
		return Pool{}, err
	}

	merged := operator.Merge(string(role), selected, options)
	return Pool{
		Role:     role,
		Configs:  merged.Configs,
		Keys:     publicKeys(merged.Keys),
		Rendered: newConfig(merged.Rendered),
		Problems: publicProblems(merged.Problems),
	}, nil
}

func selectForRole(configs []*MachineConfig, role Role) (manifest.Set, error) {
	if !manifest.ValidRole(string(role)) {
		return nil, badRoleError(role)
	}

	set, err := setOf(configs)
	return set.ForPool(string(role)), err
}

// setOf returns the manifests of configs that could all be on one cluster.
func setOf(configs []*MachineConfig) (manifest.Set, error) {
	set := make(manifest.Set, len(configs))
	seen := make(map[string]bool, len(configs))

	for i, m := range configs {
		if m.root() == nil {
			return nil, errNoManifest
		}
		if seen[m.Name()] {
			return nil, fmt.Errorf("machineconfig: two configs are named %q, and a cluster holds only one; pass the one that counts", schema.SafeName(m.Name()))
		}

		seen[m.Name()] = true
		set[i] = m.root()
	}

	return set, nil
}
