package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// DeleteOptions configures [Client.Delete].
type DeleteOptions struct {
	// DryRun has the server check the deletion, and delete nothing. [Changes.Previews]
	// then tells what the deletion would do, and whether a pool would refuse it.
	DryRun bool
	// AllowLockout permits taking the last usable key from a pool.
	AllowLockout bool
}

// Delete removes a config, if the cluster has it. After a nil error the config is
// gone. If a finalizer holds it or a controller creates it again, the error matches
// [ErrConflict]. It guards each pool's last key, and refuses what a pool would, as
// [Client.Apply] does.
func (c *Client) Delete(ctx context.Context, name string, o DeleteOptions) (Changes, error) {
	changes := Changes{DryRun: o.DryRun}
	if err := checkName(name); err != nil {
		return changes, err
	}

	err := c.write(ctx, func() error {
		changes = Changes{DryRun: o.DryRun}
		return c.delete(ctx, name, o, &changes)
	})
	return changes, err
}

func (c *Client) delete(ctx context.Context, name string, o DeleteOptions, changes *Changes) error {
	s, err := c.readState(ctx)
	if err != nil {
		return err
	}

	// The pools that are still rolling out an earlier deletion count too.
	live := s.configs.Get(name)
	changes.Pools = s.poolsOf(live)
	for _, p := range s.pools {
		if slices.Contains(p.Spec.Configuration.sources(), name) || slices.Contains(p.Status.Configuration.sources(), name) {
			changes.Pools = union(changes.Pools, p.name())
		}
	}

	review, err := c.preview(ctx, s, s.configs.Without(name), changes)
	if err != nil {
		return err
	}
	if err := review.verdict(o.AllowLockout, o.DryRun); err != nil {
		return err
	}

	if live == nil {
		changes.record(name, nil, nil)
		return nil
	}

	err = c.sendDelete(ctx, live, o.DryRun)
	if errors.Is(err, ErrNotFound) { // someone else was quicker
		return errs.Mark(errRaced, err)
	}
	if err != nil {
		return err
	}

	changes.record(name, live, nil)
	if o.DryRun {
		return nil
	}

	return c.confirmDeletion(ctx, live, o, changes)
}

func (c *Client) confirmDeletion(ctx context.Context, deleted *tree.Node, o DeleteOptions, changes *Changes) error {
	s, err := c.readState(ctx)
	if err != nil {
		return err
	}

	if remains := s.configs.Get(manifest.Name(deleted)); remains != nil {
		changes.Deleted = nil
		return stillThereError(remains)
	}

	if o.AllowLockout {
		return nil
	}

	return c.undoLockout(ctx, s, []edit{{before: deleted}}, changes)
}

func (c *Client) sendDelete(ctx context.Context, live *tree.Node, dryRun bool) error {
	// With a body, the server reads the options from there and not from the query.
	var options *tree.Node
	options = options.Set(tree.Str(manifest.ResourceVersion(live)), "preconditions", "resourceVersion")
	if dryRun {
		options = options.Set(tree.Strings([]string{"All"}), "dryRun")
	}

	_, err := c.send(ctx, request{
		method:   http.MethodDelete,
		resource: machineConfigs,
		name:     manifest.Name(live),
		body:     tree.JSON(options),
		dryRun:   dryRun,
	})
	return err
}

func stillThereError(config *tree.Node) error {
	reason := "someone else has created it again"
	if manifest.IsBeingDeleted(config) {
		finalizers := strings.Join(config.Get("metadata", "finalizers").Texts(), ", ")
		reason = fmt.Sprintf("it stays in its pools until these finalizers are removed: %s", redact(finalizers))
	}
	return errs.Newf(ErrConflict, "cluster: %s is still there after its deletion: %s", manifest.Name(config), reason)
}
