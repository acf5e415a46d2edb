package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/rhcos"
)

// ApplyOptions configures [Client.Apply].
type ApplyOptions struct {
	// DryRun has the server check the write, and store nothing. [Changes.Previews]
	// then tells what the write would do.
	DryRun bool
	// Force overwrites what someone else set or changed. That replaces the whole
	// list of keys; to keep theirs, use [Client.RotateKeys].
	Force bool
	// Replace goes further than Force: the stored spec, labels and annotations become
	// exactly the config's, also where someone else added fields. Once a config has
	// been replaced, changing it by Apply needs Replace or Force again.
	Replace bool
	// AllowLockout is consent to take the last usable key from a pool.
	AllowLockout bool
	// AtInstall admits what only the installer can set up, for editing a config
	// that has had such parts since then. See [machineconfig.Options].
	AtInstall bool
}

// Apply validates a config and stores it. A path that the live config already
// writes is not refused as read-only.
//
// A built or hand-written config goes by server-side apply. An export, which has
// a resource version, replaces the object that it came from. Either way, if that
// would undo someone else's change, the error matches [ErrConflict]. If a pool
// would lose its last key, it matches [machineconfig.ErrLastKey].
func (c *Client) Apply(ctx context.Context, m *machineconfig.MachineConfig, o ApplyOptions) (Changes, error) {
	changes := Changes{DryRun: o.DryRun}
	invalid := m.Validate(machineconfig.Options{Release: c.release, AtInstall: o.AtInstall})
	if invalid != nil && !onlyReadOnlyPaths(invalid) {
		return changes, invalid
	}
	err := c.write(ctx, func() error {
		s, err := c.state(ctx)
		if err != nil {
			return err
		}
		if invalid != nil && s.addsReadOnlyPath(m) {
			return invalid
		}
		return c.apply(ctx, s, m, o, &changes)
	})
	return changes, err
}

func readOnly(p machineconfig.Problem) bool { return strings.HasPrefix(p.Message, rhcos.ReadOnly) }

func onlyReadOnlyPaths(err error) bool {
	e, ok := errors.AsType[*machineconfig.ValidationError](err)
	return ok && !slices.ContainsFunc(e.Problems, func(p machineconfig.Problem) bool { return !readOnly(p) })
}

// addsReadOnlyPath reports whether m has a read-only path that its live version lacks.
func (s state) addsReadOnlyPath(m *machineconfig.MachineConfig) bool {
	live := s.configs.get(m.Name())
	if live == nil {
		return true
	}
	report, err := machineconfig.Preview(configSet{live}, configSet{m}, machineconfig.AllRoles, machineconfig.Options{Release: s.release})
	return err != nil || slices.ContainsFunc(report.Refusals, readOnly)
}

// A route is the way by which Apply stores a config.
type route int

const (
	leaveAlone  route = iota // the cluster already has the replacement
	refuseStale              // an export of a version that is gone
	replace                  // the config takes the place of the live one
	serverSide               // server-side apply
)

// routeFor decides by the config that is wanted and the live one, which may be empty.
func routeFor(want, live object, o ApplyOptions) route {
	switch export := want.resourceVersion != ""; {
	case (export || o.Replace) && want.same(live):
		return leaveAlone
	case export && want.resourceVersion != live.resourceVersion && !o.Force && !o.Replace:
		return refuseStale
	case (export || o.Replace) && live.fields != nil:
		return replace
	}
	return serverSide
}

func (c *Client) apply(ctx context.Context, s state, m *machineconfig.MachineConfig, o ApplyOptions, changes *Changes) error {
	name, live := m.Name(), s.configs.get(m.Name())
	changes.Pools = s.poolsOf(live, m)
	want, was := objectOf(m), objectOf(live)
	if o.Replace && live != nil {
		want.keepLifecycle(was)
	}
	// The version makes the write fail if the config is no longer what the guard saw.
	r := request{method: http.MethodPut, resource: configsPath, name: name, dryRun: true, body: want.body(was.resourceVersion)}
	switch routeFor(want, was, o) {
	case leaveAlone:
		changes.settle(live, &changes.Unchanged)
		return s.review(s.configs, changes, o.AllowLockout)
	case refuseStale:
		return fmt.Errorf("cluster: %s: %w since it was exported; export it again, or call DropServerMetadata to apply it to another cluster", name, ErrConflict)
	case serverSide:
		r.method, r.contentType = http.MethodPatch, "application/apply-patch+yaml"
		if o.Force {
			r.query = url.Values{"force": {"true"}}
		}
	}
	// Only the server knows which of other managers' fields will stay.
	result, err := c.config(ctx, r)
	if err != nil {
		return err
	}
	changes.Pools = s.poolsOf(live, result)
	if err := s.review(s.configs.with(result), changes, o.AllowLockout); err != nil {
		return err
	}
	if r.dryRun = o.DryRun; !o.DryRun {
		if result, err = c.config(ctx, r); err != nil {
			return err
		}
	}
	stored := objectOf(result)
	switch {
	case live == nil:
		changes.settle(result, &changes.Created)
	case stored.same(was):
		changes.settle(result, &changes.Unchanged)
	default:
		changes.settle(result, &changes.Updated)
	}
	if !stored.hasLastApplied || o.DryRun {
		return nil
	}
	// Server-side apply leaves kubectl's copy of the old manifest, revoked keys and all.
	_, err = c.send(ctx, request{
		method: http.MethodPatch, resource: configsPath, name: name,
		contentType: "application/merge-patch+json", body: []byte(`{"metadata":{"annotations":{"` + lastApplied + `":null}}}`),
	})
	return err
}

func (c *Changes) settle(m *machineconfig.MachineConfig, list *[]string) {
	*list = include(*list, m.Name())
	c.holds = func(now configSet) bool {
		return reflect.DeepEqual(objectOf(now.get(m.Name())).fields["spec"], objectOf(m).fields["spec"])
	}
}
