package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/latchkey/latchkey/machineconfig/internal/operator"
)

// settings is what, besides the configs, decides whether a change reboots nodes.
type settings struct {
	policy       *operator.Policy // nil for the release's default
	layeredPools map[string]bool
	releaseKnown bool
	unknown      string // what could not be read
}

func (s settings) factsFor(pool string) operator.PoolFacts {
	facts := operator.PoolFacts{Policy: s.policy, Unknown: s.unknown}
	if s.layeredPools[pool] && s.releaseKnown {
		facts.RebootsAlways = true
	} else if s.layeredPools[pool] {
		facts.Unknown = "the pool is layered, and the cluster's release is not known"
	}
	return facts
}

// readSettings does not fail for an account that may not read them.
func (c *Client) readSettings(ctx context.Context, release operator.Release) (settings, error) {
	s := settings{releaseKnown: release != operator.Newest}

	if release.HasDisruptionPolicy() {
		policy, current, err := c.readPolicy(ctx)
		switch {
		case hasStatus(err, http.StatusForbidden):
			s.unknown = "the account may not get machineconfigurations.operator.openshift.io"
		case err != nil:
			return settings{}, err
		case !current:
			s.unknown = "the operator has yet to take up a change to the node disruption policy"
		case policy == nil && !s.releaseKnown:
			s.unknown = "the cluster tells neither its release nor its node disruption policy; set Options.Release"
		}

		s.policy = policy
	}

	if release.RebootsLayeredPools() || !s.releaseKnown {
		layered, err := c.readLayeredPools(ctx)
		switch {
		case hasStatus(err, http.StatusForbidden):
			s.unknown = "the account may not list machineosconfigs"
		case err != nil:
			return settings{}, err
		}

		s.layeredPools = layered
	}

	return s, nil
}

// A machineConfiguration is what we read of the operator's own settings.
type machineConfiguration struct {
	Kind     string
	Metadata struct{ Generation int64 }
	Status   struct {
		ObservedGeneration         int64
		NodeDisruptionPolicyStatus struct {
			// ClusterPolicies is the administrator's policy, merged into the default one.
			ClusterPolicies struct {
				Files, Units []policyRule
				SSHKey       policyRule
			}
		}
	}
}

type policyRule struct {
	Path, Name string
	Actions    []struct{ Type string }
}

var actionDisruptions = map[string]operator.Disruption{
	"None":         operator.NoDisruption,
	"DaemonReload": operator.Reload,
	"Reload":       operator.Reload,
	"Restart":      operator.Restart,
	"Drain":        operator.Drain,
	"Special":      operator.Drain, // for registries.conf
	"Reboot":       operator.Reboot,
}

func (r policyRule) disruption() operator.Disruption {
	worst := operator.NoDisruption
	for _, action := range r.Actions {
		d, known := actionDisruptions[action.Type]
		if !known {
			d = operator.Reboot
		}
		worst = operator.Worst(worst, d)
	}

	return worst
}

// readPolicy returns nil for a cluster that has no policy in force. The policy is
// not current while the operator has yet to see an edit of it.
func (c *Client) readPolicy(ctx context.Context) (policy *operator.Policy, current bool, err error) {
	r := request{method: http.MethodGet, resource: machineConfigurations, name: "cluster"}
	body, err := c.send(ctx, r)
	if errors.Is(err, ErrNotFound) {
		return nil, true, nil
	}
	if err != nil {
		return nil, false, err
	}

	var object machineConfiguration
	if json.Unmarshal(body, &object) != nil || object.Kind != machineConfigurations.kind {
		return nil, false, notAPIServerError(r)
	}

	observed := object.Status.ObservedGeneration
	current = observed == 0 || observed >= object.Metadata.Generation

	rules := object.Status.NodeDisruptionPolicyStatus.ClusterPolicies
	if len(rules.Files)+len(rules.Units)+len(rules.SSHKey.Actions) == 0 {
		return nil, current, nil
	}

	policy = &operator.Policy{
		Files:  map[string]operator.Disruption{},
		Units:  map[string]operator.Disruption{},
		SSHKey: rules.SSHKey.disruption(),
	}
	for _, rule := range rules.Files {
		policy.Files[rule.Path] = rule.disruption()
	}

	for _, rule := range rules.Units {
		policy.Units[rule.Name] = rule.disruption()
	}

	return policy, current, nil
}

// readLayeredPools returns the pools whose nodes run an image that the cluster builds.
func (c *Client) readLayeredPools(ctx context.Context) (map[string]bool, error) {
	type machineOSConfig struct {
		Spec struct{ MachineConfigPool struct{ Name string } }
	}

	objects, err := listAs[machineOSConfig](ctx, c, machineOSConfigs)
	if errors.Is(err, ErrNotFound) {
		objects, err = listAs[machineOSConfig](ctx, c, machineOSConfigsAlpha)
	}
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}

	layered := map[string]bool{}
	for _, object := range objects {
		layered[object.Spec.MachineConfigPool.Name] = true
	}

	return layered, err
}
