package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig"
)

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
		for _, p := range list.Items {
			// These two go into errors and reports.
			p.Metadata.Name, p.Spec.Configuration.Name = text.Printable(p.Metadata.Name), text.Printable(p.Spec.Configuration.Name)
			pools = append(pools, p)
		}
		return nil
	})
	return pools, err
}

func (p pool) condition(kind string) (holds bool, message string) {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c.Status == "True", c.Message
		}
	}
	return false, ""
}

// failure asks the overall Degraded condition last, as its message is empty for render errors.
func (p pool) failure() string {
	for _, kind := range []string{"RenderDegraded", "NodeDegraded", "Degraded"} {
		if holds, message := p.condition(kind); holds {
			return strings.TrimSuffix(kind+": "+scrub(message), ": ")
		}
	}
	return ""
}
