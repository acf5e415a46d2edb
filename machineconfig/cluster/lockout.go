package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// An edit is a write that a call made to an existing config. After is nil for a deletion.
type edit struct {
	before, after *tree.Node
}

// undoLockout takes the state after a call's edits. No write spans two configs, so
// two programs can each take one of a pool's last two keys. Whoever sees that puts
// its keys back, and fails.
func (c *Client) undoLockout(ctx context.Context, now state, edits []edit, changes *Changes) error {
	var lockedOut []string

	for _, e := range edits {
		withoutEdit := state{pools: now.pools, configs: now.configs.With(e.before), release: now.release}
		pools := withoutEdit.review(now.configs, settings{}, nil).lockedOut
		if len(pools) == 0 {
			continue
		}

		lockedOut = union(lockedOut, pools...)

		name := manifest.Name(e.before)
		var restored *tree.Node
		err := c.retryRaces(ctx, func() (err error) {
			restored, err = c.restoreKeys(ctx, e)
			return err
		})
		if err != nil {
			// The cause is not wrapped, as a race here must not start the call over.
			return errs.Newf(machineconfig.ErrLastKey, "cluster: pool %s has no usable SSH key left, as another editor removed keys at the same time; "+
				"add one now, since restoring %s failed: %s", strings.Join(pools, ", "), name, err.Error())
		}

		now.configs = now.configs.With(restored)
		changes.Deleted = nil
	}

	if lockedOut == nil {
		return nil
	}

	return fmt.Errorf("cluster: pool %s: another editor removed keys at the same time, so %w; the keys that this call removed from the pool are back",
		strings.Join(lockedOut, ", "), machineconfig.ErrLastKey)
}

// restoreKeys brings back the config from before an edit. If someone has changed
// the config since, it adds only the keys.
func (c *Client) restoreKeys(ctx context.Context, e edit) (*tree.Node, error) {
	live, err := c.getConfig(ctx, manifest.Name(e.before))
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}

	if live == nil || manifest.ResourceVersion(live) == manifest.ResourceVersion(e.after) {
		// Those who held its fields hold them again.
		restored := manifest.Content(e.before).Set(e.before.Get("metadata", "managedFields"), "metadata", "managedFields")
		return c.store(ctx, live, withRevokedKeys(restored, revokedKeys(e.before)), c.sharedManager(), false)
	}

	restored, problems := keyset.Add(live, keyset.UsableLines(e.before))
	if problems != nil {
		return nil, validationError(problems)
	}

	return c.store(ctx, live, withRevokedKeys(restored, revokedKeys(live)), c.sharedManager(), false)
}

// sharedManager is the field manager for a write that carries other people's keys.
// The cluster records one manager for a whole list, and Apply must not take theirs for ours.
func (c *Client) sharedManager() string { return c.manager + "-shared" }

// maxRevokedKeys is how many revoked keys a config remembers.
const maxRevokedKeys = 100

// revokedKeys returns the fingerprints that rotations took out of a config, oldest first.
func revokedKeys(m *tree.Node) []string {
	return strings.Fields(manifest.Annotation(m, manifest.RevokedKeys))
}

// withRevokedKeys records those of the fingerprints that m does not hold.
func withRevokedKeys(m *tree.Node, fingerprints []string) *tree.Node {
	held := keyset.Fingerprints(m)

	var revoked []string
	for _, fingerprint := range fingerprints {
		if !slices.Contains(held, fingerprint) && !slices.Contains(revoked, fingerprint) {
			revoked = append(revoked, fingerprint)
		}
	}

	revoked = revoked[max(0, len(revoked)-maxRevokedKeys):]
	return manifest.WithAnnotation(m, manifest.RevokedKeys, strings.Join(revoked, " "))
}
