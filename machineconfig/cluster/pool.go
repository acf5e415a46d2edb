package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A pool is what we read of a MachineConfigPool.
type pool struct {
	Metadata struct {
		Name       string
		Generation int64
	}
	Spec struct {
		MachineConfigSelector selector
		Paused                bool
		Configuration         configuration // what the operator rendered last
	}
	Status struct {
		ObservedGeneration                                   int64
		Configuration                                        configuration // what all nodes have
		MachineCount, UpdatedMachineCount, ReadyMachineCount int
		Conditions                                           []struct{ Type, Status, Message string }
	}
}

// A configuration names a rendered config, and the configs that it was made of.
type configuration struct {
	Name   string
	Source []struct{ Name string }
}

// sources returns the sorted names.
func (c configuration) sources() []string {
	var names []string
	for _, s := range c.Source {
		names = append(names, s.Name)
	}
	return union(names)
}

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []requirement
}

type requirement struct {
	Key, Operator string
	Values        []string
}

// matches is false for an empty selector, as it is for the operator.
func (s selector) matches(m *tree.Node) bool {
	if m == nil || len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		return false
	}

	labels := manifest.Labels(m)
	for key, want := range s.MatchLabels {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}

	for _, r := range s.MatchExpressions {
		if !r.matches(labels) {
			return false
		}
	}

	return true
}

func (r requirement) matches(labels map[string]string) bool {
	value, exists := labels[r.Key]
	listed := exists && slices.Contains(r.Values, value)

	switch r.Operator {
	case "In":
		return listed
	case "NotIn":
		return !listed
	case "Exists":
		return exists
	case "DoesNotExist":
		return !exists
	}

	return false
}

func (p pool) name() string { return p.Metadata.Name }

func (p pool) selected(configs manifest.Set) manifest.Set {
	return configs.Filter(p.Spec.MachineConfigSelector.matches)
}

func (c *Client) listPools(ctx context.Context) ([]pool, error) {
	pools, err := listAs[pool](ctx, c, machineConfigPools)

	// These two go into errors and reports.
	for i := range pools {
		pools[i].Metadata.Name = text.Printable(pools[i].Metadata.Name)
		pools[i].Spec.Configuration.Name = text.Printable(pools[i].Spec.Configuration.Name)
	}

	return pools, err
}

func (p pool) condition(conditionType string) (isTrue bool, message string) {
	for _, c := range p.Status.Conditions {
		if c.Type == conditionType {
			return c.Status == "True", c.Message
		}
	}
	return false, ""
}

// failure says why the pool is degraded, or is empty. It reads the overall Degraded
// condition last, as its message is empty for render errors.
func (p pool) failure() string {
	for _, conditionType := range []string{"RenderDegraded", "NodeDegraded", "Degraded"} {
		if isTrue, message := p.condition(conditionType); isTrue {
			return strings.TrimSuffix(conditionType+": "+redact(message), ": ")
		}
	}
	return ""
}
