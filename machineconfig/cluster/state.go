package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A state is the cluster as one attempt to write found it.
type state struct {
	pools   []pool
	configs manifest.Set
	release operator.Release // Newest if it is not known
}

func (c *Client) readState(ctx context.Context) (state, error) {
	pools, err := c.listPools(ctx)
	if err != nil {
		return state{}, err
	}
	return c.readStateFor(ctx, pools)
}

// readStateFor completes a listing of the pools.
func (c *Client) readStateFor(ctx context.Context, pools []pool) (state, error) {
	configs, err := c.listConfigs(ctx)
	if err != nil {
		return state{}, err
	}

	s := state{pools: pools, configs: configs, release: c.release}
	actual, known := renderedRelease(configs)
	if !known {
		return s, nil
	}
	if c.release != operator.Newest && c.release != actual {
		return state{}, fmt.Errorf("cluster: Options.Release is %s, and the cluster runs %s; correct it, or leave it empty", c.release, actual)
	}

	s.release = actual
	return s, nil
}

// renderedRelease is the newest release that the operator has rendered for. A
// cluster never goes back to an earlier minor version.
func renderedRelease(configs manifest.Set) (newest operator.Release, known bool) {
	for _, m := range configs.Filter(manifest.IsRendered) {
		version := manifest.Annotation(m, manifest.ReleaseVersion)
		if release, ok := operator.ParseRelease(version); ok && version != "" {
			newest = max(newest, release)
		}
	}
	return newest, newest > 0
}

func (s state) options() operator.Options { return operator.Options{Release: s.release} }

// poolsOf names the pools that select any of the configs.
func (s state) poolsOf(configs ...*tree.Node) []string {
	var names []string
	for _, p := range s.pools {
		if len(p.selected(configs)) > 0 {
			names = append(names, p.name())
		}
	}
	return names
}

// A review says what a change does to the cluster.
type review struct {
	previews  map[string]machineconfig.Report // by pool
	lockedOut []string
	refusal   error // for the first pool that would newly refuse the change
}

// review previews going from the state's configs to after, for the pools that this
// changes and for those named in also.
func (s state) review(after manifest.Set, settings settings, also []string) review {
	r := review{previews: map[string]machineconfig.Report{}}

	for _, p := range s.pools {
		oldConfigs := p.selected(s.configs)
		newConfigs := p.selected(after)
		if slices.Equal(oldConfigs, newConfigs) && !slices.Contains(also, p.name()) {
			continue
		}

		facts := settings.factsFor(p.name())
		facts.Running = cmp.Or(s.configs.Get(p.Status.Configuration.Name), s.configs.Get(p.Spec.Configuration.Name))
		preview := operator.Preview(oldConfigs, newConfigs, s.options(), facts)

		r.previews[p.name()] = publicReport(p.name(), preview, facts)
		if preview.Lockout || s.locksOutOnceDeleted(oldConfigs, newConfigs) {
			r.lockedOut = union(r.lockedOut, p.name())
		}
		if len(preview.NewRefusals) > 0 && r.refusal == nil {
			r.refusal = fmt.Errorf("cluster: pool %s would refuse the change: %w", p.name(), validationError(preview.NewRefusals))
		}
	}

	for _, role := range s.rolesWithoutPool() {
		if operator.Preview(s.configs.ForPool(role), after.ForPool(role), s.options(), operator.PoolFacts{}).Lockout {
			r.lockedOut = union(r.lockedOut, role)
		}
	}

	return r
}

// locksOutOnceDeleted does not count on the keys of a config that only a finalizer still holds.
func (s state) locksOutOnceDeleted(before, after manifest.Set) bool {
	stays := func(m *tree.Node) bool { return !manifest.IsBeingDeleted(m) }
	if !slices.ContainsFunc(after, manifest.IsBeingDeleted) {
		return false
	}

	return operator.Preview(before.Filter(stays), after.Filter(stays), s.options(), operator.PoolFacts{}).Lockout
}

// rolesWithoutPool returns the roles whose pool may be created later.
func (s state) rolesWithoutPool() []string {
	var roles []string
	for _, m := range s.configs {
		role := manifest.Role(m)
		hasPool := slices.ContainsFunc(s.pools, func(p pool) bool { return p.name() == role })
		if manifest.ValidRole(role) && !hasPool && len(s.poolsOf(m)) == 0 {
			roles = append(roles, role)
		}
	}

	return union(roles)
}

// verdict is nil if the change may be written. A dry run shows a refusal in its previews alone.
func (r review) verdict(allowLockout, dryRun bool) error {
	if len(r.lockedOut) > 0 && !allowLockout {
		return fmt.Errorf("cluster: pool %s: %w; add a key, or set AllowLockout", strings.Join(r.lockedOut, ", "), machineconfig.ErrLastKey)
	}
	if dryRun {
		return nil
	}
	return r.refusal
}

// preview reviews the change to after, and gives changes the previews of its pools.
func (c *Client) preview(ctx context.Context, s state, after manifest.Set, changes *Changes) (review, error) {
	var settings settings
	if len(changes.Pools) > 0 && !slices.Equal(s.configs, after) {
		var err error
		settings, err = c.readSettings(ctx, s.release)
		if err != nil {
			return review{}, err
		}
	}

	r := s.review(after, settings, changes.Pools)
	for _, name := range changes.Pools {
		changes.Previews = append(changes.Previews, r.previews[name])
	}

	return r, nil
}
