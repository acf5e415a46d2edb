package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// RotateKeys is [machineconfig.RotateKeys] on the cluster's configs. It writes each
// config with its resource version, and starts over on a conflict, so no other
// editor's key is lost. Every new key is stored before any old one is removed.
// It guards each pool's last key, and refuses what a pool would, as [Client.Apply] does.
//
// On an error it returns what it did, and calling it again finishes the job. Only a
// bad line that is gone by then must be left out of Remove. A key that a config writes
// to a file fails the call before any write, unless AllowFileEdits is set.
//
// A config keeps the fingerprints of its last 100 revoked keys in the annotation
// latchkey-revoked-keys, so that applying an old manifest cannot bring one back.
//
// To try the new key before the old one goes, call it twice with [Client.Wait] between.
func (c *Client) RotateKeys(ctx context.Context, o machineconfig.RotateOptions) (Changes, error) {
	r := rotation{client: c, options: o}
	if err := c.write(ctx, func() error { return r.run(ctx) }); err != nil {
		return r.changes, err
	}

	r.changes.stillHolds = func(configs manifest.Set) bool {
		pending, err := r.plan(configs, true)
		return err == nil && len(pending) == 0
	}

	return r.changes, nil
}

type rotation struct {
	client  *Client
	options machineconfig.RotateOptions
	changes Changes
	edits   []edit
	checked bool // the options have passed, for the configs that the rotation found
}

// run writes until a fresh listing shows nothing left to do.
func (r *rotation) run(ctx context.Context) error {
	for range maxTries {
		s, err := r.client.readState(ctx)
		if err != nil {
			return err
		}

		all, err := r.plan(s.configs, true)
		if err != nil {
			return err
		}

		r.checked = true
		if len(all) == 0 {
			return r.finish(ctx, s)
		}

		if err := s.review(s.configs.With(all...), settings{}, nil).verdict(r.options.AllowLockout, false); err != nil {
			return err
		}

		writes, err := r.plan(s.configs, false)
		if err != nil {
			return err
		}
		if len(writes) == 0 {
			writes = all
		}

		for _, m := range writes {
			if err := r.write(ctx, s, m); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("cluster: the keys are %w as fast as they are written; is a controller managing them?", ErrConflict)
}

// plan returns the configs to write: for the additions alone, or for the removals too.
func (r *rotation) plan(configs manifest.Set, withRemovals bool) (manifest.Set, error) {
	o := r.options
	o.AllowLockout = true // the review knows the pools' real selectors

	switch {
	case !withRemovals:
		o.Remove = nil
	case r.checked:
		// Remove takes a bad line only while a config holds it, and by now it may be gone.
		o.Remove = keyset.StillRevocable(o.Remove, configs.Filter(isSource))
	}

	changed, err := machineconfig.RotateKeys(publicConfigs(configs), o)

	var writes manifest.Set
	for _, m := range changed {
		writes = append(writes, manifestOf(m))
	}

	return writes, err
}

func isSource(m *tree.Node) bool { return !manifest.IsRendered(m) }

func (r *rotation) write(ctx context.Context, s state, m *tree.Node) error {
	name := manifest.Name(m)
	live := s.configs.Get(name)
	m = withRevokedKeys(m, append(revokedKeys(live), keyset.Fingerprints(live)...))

	stored, err := r.client.store(ctx, live, m, r.managerFor(live, m), false)
	if stored == nil {
		return err
	}

	r.changes.Pools = union(r.changes.Pools, s.poolsOf(m)...)
	switch {
	case live == nil:
		r.changes.Created = union(r.changes.Created, name)
	case !slices.Contains(r.changes.Created, name):
		r.changes.Updated = union(r.changes.Updated, name)
	}

	if live != nil {
		r.edits = append(r.edits, edit{before: live, after: stored})
	}

	return err
}

// managerFor keeps a list that someone else set from becoming ours while their keys are in it.
func (r *rotation) managerFor(live, edited *tree.Node) string {
	added, _ := keyset.ParseKeys("Add", r.options.Add) // the plan has checked them
	isTheirs := func(k keyset.Key) bool { return !slices.Contains(added, k.Text) }

	heldByOthers := len(manifest.Conflicts(live, edited, r.client.manager)) > 0
	if heldByOthers && slices.ContainsFunc(keyset.List(edited), isTheirs) {
		return r.client.sharedManager()
	}

	return r.client.manager
}

// finish adds the pools that an earlier run may have left halfway, and checks for a lockout.
func (r *rotation) finish(ctx context.Context, s state) error {
	for _, role := range r.options.Roles {
		hasRole := func(m *tree.Node) bool { return manifest.Role(m) == string(role) }
		pools := s.poolsOf(s.configs.Filter(hasRole)...)

		r.changes.Pools = union(r.changes.Pools, pools...)
		if len(pools) == 0 {
			r.changes.rolesWithoutPool = union(r.changes.rolesWithoutPool, string(role))
		}
	}

	// A bad line that no config holds any longer is left out of the revocation.
	revoked, _ := keyset.ParseRevocation("Remove", r.options.Remove, s.configs)
	for _, p := range s.pools {
		rendered := s.configs.Get(p.Spec.Configuration.Name)
		running := s.configs.Get(p.Status.Configuration.Name)
		if keyset.Holds(rendered, revoked) || keyset.Holds(running, revoked) {
			r.changes.Pools = union(r.changes.Pools, p.name())
		}
	}

	if r.options.AllowLockout {
		return nil
	}

	return r.client.undoLockout(ctx, s, r.edits, &r.changes)
}
