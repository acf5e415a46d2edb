package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/adopt"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// ApplyOptions configures [Client.Apply].
type ApplyOptions struct {
	// DryRun has the server check the write, and store nothing. [Changes.Previews]
	// then tells what the write would do, and whether a pool would refuse it.
	DryRun bool
	// Force overwrites and removes what someone else set in the spec, and takes the
	// config over. That replaces the whole list of keys; to keep theirs, use
	// [Client.RotateKeys]. Labels and annotations that others added stay.
	Force bool
	// Replace is Force, and also drops the labels and annotations that others added.
	Replace bool
	// AllowLockout permits taking the last usable key from a pool.
	AllowLockout bool
	// AtInstall accepts what only the installer can set up, for editing a config
	// that has had such parts since then. See [machineconfig.Options].
	AtInstall bool
}

// Apply validates a config for the cluster's release, and stores it. After a nil
// error, the stored spec is the given one. A path that the live config already
// writes is not refused as read-only.
//
// The error matches [ErrConflict] if the write would change or remove a field that
// another field manager set, or bring back a key that [Client.RotateKeys] revoked
// from this config. An export, which has a resource version, may change any field
// of the version that it came from, and conflicts with any later one.
//
// If a pool would newly refuse the change, the error is a [*machineconfig.ValidationError].
// If a pool would lose its last key, it matches [machineconfig.ErrLastKey]. Apply checks
// that again after the write, and undoes the write if another program took the other keys.
func (c *Client) Apply(ctx context.Context, m *machineconfig.MachineConfig, o ApplyOptions) (Changes, error) {
	changes := Changes{DryRun: o.DryRun}

	want := manifestOf(m)
	if want == nil {
		return changes, errors.New("cluster: empty MachineConfig; get one from Build or Parse")
	}

	err := c.write(ctx, func() error {
		changes = Changes{DryRun: o.DryRun}
		return c.apply(ctx, want, o, &changes)
	})
	return changes, err
}

func (c *Client) apply(ctx context.Context, want *tree.Node, o ApplyOptions, changes *Changes) error {
	s, err := c.readState(ctx)
	if err != nil {
		return err
	}

	name := manifest.Name(want)
	live := s.configs.Get(name)
	if err := validate(want, live, s.release, o.AtInstall); err != nil {
		return err
	}

	changes.Pools = s.poolsOf(live, want)
	result, err := planApply(live, want, c.manager, o)
	if err != nil {
		return err
	}

	if result == live { // nothing to write
		changes.record(name, live, live)
		_, err := c.preview(ctx, s, s.configs, changes)
		return err
	}

	changes.Pools = s.poolsOf(live, result)
	review, err := c.preview(ctx, s, s.configs.With(result), changes)
	if err != nil {
		return err
	}
	if err := review.verdict(o.AllowLockout, o.DryRun); err != nil {
		return err
	}

	stored, err := c.store(ctx, live, result, c.manager, o.DryRun)
	if stored != nil {
		changes.record(name, live, stored)
	}

	mayHaveTakenKeys := !o.DryRun && len(keyset.List(live)) > 0
	if err != nil || !mayHaveTakenKeys || o.AllowLockout {
		return err
	}

	s, err = c.readState(ctx)
	if err != nil {
		return err
	}

	return c.undoLockout(ctx, s, []edit{{before: live, after: stored}}, changes)
}

func validate(want, live *tree.Node, release operator.Release, atInstall bool) error {
	onNodes := operator.ReadOnlyPaths(adopt.Read(live).Config.Node)
	problems := operator.Validate(want, operator.Options{Release: release, AtInstall: atInstall, OnNodes: onNodes})

	slices.SortStableFunc(problems, func(a, b problem.Problem) int { return cmp.Compare(a.Line, b.Line) })
	return validationError(problems)
}

// planApply returns the object to store in the place of live, which may be nil. It
// returns live itself if there is nothing to write.
func planApply(live, want *tree.Node, manager string, o ApplyOptions) (*tree.Node, error) {
	name := manifest.Name(want)
	isExport := manifest.ResourceVersion(want) != ""
	takesOver := o.Force || o.Replace

	var result *tree.Node
	switch {
	case o.Replace:
		result = manifest.WithLifecycleOf(live, want)
	case isExport:
		result = manifest.Content(want)
	default:
		result = manifest.Overlay(live, want, manager)
	}

	unchanged := live != nil && tree.Equal(manifest.Content(live), result)
	switch {
	case manifest.IsBeingDeleted(live):
		return nil, errs.Newf(ErrConflict, "cluster: %s is being deleted; apply it again once it is gone", name)
	case unchanged && (!takesOver || manifest.OwnsAll(live, want, manager)):
		return live, nil
	case takesOver:
		if live != nil {
			result = result.Set(manifest.TakeOwnership(live, want, manager), "metadata", "managedFields")
		}
	case isExport:
		if err := checkRevoked(live, result); err != nil {
			return nil, err
		}
		if manifest.ResourceVersion(want) != manifest.ResourceVersion(live) {
			return nil, fmt.Errorf("cluster: %s: %w since it was exported; export it again, or call DropServerMetadata to apply it to another cluster", name, ErrConflict)
		}
	default:
		if err := cmp.Or(checkConflicts(live, result, manager), checkRevoked(live, result)); err != nil {
			return nil, err
		}
	}

	return withRevokedKeys(result, revokedKeys(live)), nil
}

func checkConflicts(live, result *tree.Node, manager string) error {
	name := manifest.Name(result)

	var held []string
	for _, c := range manifest.Conflicts(live, result, manager) {
		holders := cmp.Or(strings.Join(c.Managers, " and "), "an unknown writer")
		held = append(held, fmt.Sprintf("%s (set by %s)", c.Field, text.Printable(holders)))
	}

	if held != nil {
		return errs.Newf(ErrConflict, "cluster: %s: the config would change or remove what someone else set: %s; "+
			"set Force to overwrite that, or use RotateKeys to keep their keys", name, strings.Join(held, ", "))
	}

	return nil
}

func checkRevoked(live, result *tree.Node) error {
	revoked := revokedKeys(live)
	current := keyset.Fingerprints(live)
	for _, fingerprint := range keyset.Fingerprints(result) {
		if slices.Contains(revoked, fingerprint) && !slices.Contains(current, fingerprint) {
			return errs.Newf(ErrConflict, "cluster: %s: the config would bring back the key %s, which a rotation revoked; "+
				"take it out of the config, or set Force", manifest.Name(result), fingerprint)
		}
	}

	return nil
}
