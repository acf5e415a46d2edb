package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig"
)

// RotateKeys is [machineconfig.RotateKeys] on the cluster's configs. It reads,
// edits and writes each with its resource version, and starts over on a conflict,
// so no other editor's key is lost. Every new key is stored before any old one is
// removed. On an error it returns what it did, and calling it again finishes the job.
// Only a bad line that is gone by then must be left out of Remove. A key that
// a config writes to a file fails the call before any write, unless AllowFileEdits is set.
//
// To try the new key before the old one goes, call it twice with [Client.Wait] between.
func (c *Client) RotateKeys(ctx context.Context, o machineconfig.RotateOptions) (Changes, error) {
	r := rotation{client: c, options: o}
	err := c.write(ctx, func() error { return r.step(ctx) })
	if err == nil {
		r.changes.holds = func(now configSet) bool {
			again, err := r.plan(now, true)
			return err == nil && len(again) == 0
		}
	}
	return r.changes, err
}

type rotation struct {
	client  *Client
	options machineconfig.RotateOptions
	changes Changes
	// first is the cluster's configs as the rotation found them.
	first configSet
}

// plan is the configs to write: for the additions alone, or for everything.
func (r *rotation) plan(configs configSet, remove bool) (configSet, error) {
	o := r.options
	o.AllowLockout = true // guard knows the pools' real selectors
	if !remove {
		o.Remove = nil
	}
	changed, err := machineconfig.RotateKeys(configs.clone(), o)
	if !mistyped(err) || r.first == nil {
		return changed, err
	}
	// A bad line is accepted in Remove only while a config holds it, and by now it may be gone.
	o.Remove = slices.DeleteFunc(linesOf(o.Remove), func(key string) bool {
		_, err := machineconfig.RotateKeys(configs.clone(), machineconfig.RotateOptions{Remove: []string{key}, AllowLockout: true})
		return mistyped(err)
	})
	return machineconfig.RotateKeys(configs.clone(), o)
}

func mistyped(err error) bool {
	_, ok := errors.AsType[*machineconfig.ValidationError](err)
	return ok
}

// linesOf splits key files, so that one line cannot fail for those beside it.
func linesOf(files []string) []string {
	var lines []string
	for _, file := range files {
		lines = append(lines, strings.FieldsFunc(string(text.Decode([]byte(file))), func(r rune) bool { return r == '\r' || r == '\n' })...)
	}
	return lines
}

// step writes until a fresh listing shows nothing left to do.
func (r *rotation) step(ctx context.Context) error {
	for range maxTries {
		s, err := r.client.state(ctx)
		if err != nil {
			return err
		}
		all, err := r.plan(s.configs, true)
		if err != nil {
			return err
		}
		if r.first == nil {
			r.first = s.configs
		}
		if len(all) == 0 {
			return r.finish(s)
		}
		if !r.options.AllowLockout {
			if err := s.guard(s.configs.with(all...)); err != nil {
				return err
			}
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

func (r *rotation) write(ctx context.Context, s state, m *machineconfig.MachineConfig) error {
	body, err := m.JSON()
	if err != nil {
		return err
	}
	req := request{method: http.MethodPut, resource: configsPath, name: m.Name(), body: body}
	list := &r.changes.Updated
	if s.configs.get(m.Name()) == nil {
		req.method, req.name, list = http.MethodPost, "", &r.changes.Created
	}
	if _, err := r.client.config(ctx, req); err != nil {
		return err
	}
	if !slices.Contains(r.changes.Created, m.Name()) {
		*list = include(*list, m.Name())
	}
	r.changes.Pools = include(r.changes.Pools, s.poolsOf(m)...)
	return nil
}

// finish adds the pools that an earlier run may have left halfway.
func (r *rotation) finish(s state) error {
	for _, role := range r.options.Roles {
		pools := s.poolsOf(slices.DeleteFunc(slices.Clone(s.configs), func(m *machineconfig.MachineConfig) bool { return m.Role() != role })...)
		if r.changes.Pools = include(r.changes.Pools, pools...); len(pools) == 0 {
			r.changes.strayRoles = include(r.changes.strayRoles, string(role))
		}
	}
	for _, p := range s.pools {
		for _, name := range []string{p.Spec.Configuration.Name, p.Status.Configuration.Name} {
			for _, key := range r.options.Remove {
				if held, err := s.configs.get(name).Clone().RemoveKeys(key); held || errors.Is(err, machineconfig.ErrKeyInFile) {
					r.changes.Pools = include(r.changes.Pools, p.Metadata.Name)
				}
			}
		}
	}
	if r.options.AllowLockout || r.changes.Empty() {
		return nil
	}
	// No write spans two objects, so two editors can each take one of the last two keys.
	if (state{s.pools, r.first, s.release}).guard(s.configs) != nil {
		return fmt.Errorf("cluster: another editor removed keys at the same time: %w; add one now", machineconfig.ErrLastKey)
	}
	return nil
}
