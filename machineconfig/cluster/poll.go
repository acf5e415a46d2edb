package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A waiter is one call of [Client.Wait].
type waiter struct {
	client  *Client
	changes Changes
	options WaitOptions
	report  Report
	watches map[string]*watch // by pool
}

// A watch is what the waiter remembers of a pool between polls.
type watch struct {
	since      time.Time
	oldFailure string // why it was degraded at first sight
	verified   string // the rendered config that was last seen to hold everything
	pending    string // what the rendered config lacked when it was last compared
}

func (w *watch) hasVerified(p pool) bool {
	return w.verified != "" && w.verified == p.Spec.Configuration.Name
}

// poll reads the cluster once, and updates the report.
func (w *waiter) poll(ctx context.Context) error {
	// The deadline is that of the whole rollout. Without it, a silent server is given
	// up after two minutes, and the next poll may reach another.
	pollCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	if err := ctx.Err(); err != nil {
		return err
	}

	allPools, err := w.client.listPools(pollCtx)
	if err != nil {
		return err
	}

	pools, err := w.watchedPools(allPools)
	if err != nil {
		return err
	}

	// The configs run to megabytes, so they are not read while nodes are at work,
	// but no verdict is given without them.
	next := w.judge(pools)
	looksOver, _ := next.outcome()
	awaitsRender := func(p pool) bool { return !p.Spec.Paused && !w.watches[p.name()].hasVerified(p) }

	if looksOver || slices.ContainsFunc(pools, awaitsRender) {
		s, err := w.client.readStateFor(pollCtx, allPools)
		if err != nil {
			return err
		}
		if err := w.verify(s, pools); err != nil {
			return err
		}

		next = w.judge(pools)
	}

	w.publish(ctx, next)
	return nil
}

// watchedPools picks the pools of the report, in its order.
func (w *waiter) watchedPools(all []pool) ([]pool, error) {
	var pools []pool
	for _, name := range w.changes.Pools {
		i := slices.IndexFunc(all, func(p pool) bool { return p.name() == name })
		if i < 0 {
			return nil, fmt.Errorf("cluster: pool %s: %w", name, ErrNotFound)
		}

		pools = append(pools, all[i])
		if w.watches[name] == nil {
			w.watches[name] = &watch{since: time.Now(), oldFailure: all[i].failure()}
		}
	}

	return pools, nil
}

// verify compares each pool's rendered config with the configs that it selects.
func (w *waiter) verify(s state, pools []pool) error {
	if w.changes.stillHolds != nil && !w.changes.stillHolds(s.configs) {
		return fmt.Errorf("cluster: the configs were %w before the rollout ended", ErrConflict)
	}

	for _, p := range pools {
		watch := w.watches[p.name()]
		watch.pending = w.pending(s, p)
		watch.verified = ""
		if watch.pending == "" {
			watch.verified = p.Spec.Configuration.Name
		}
	}

	return nil
}

// pending says what the operator has yet to render for a pool, or is empty.
func (w *waiter) pending(s state, p pool) string {
	want := operator.Merge(p.name(), p.selected(s.configs), s.options())
	rendered := s.configs.Get(p.Spec.Configuration.Name)
	if rendered == nil || !slices.Equal(union(want.Configs), p.Spec.Configuration.sources()) {
		return "the operator has not rendered the pool's present configs"
	}

	// A config may have named the release's own image, which then stays.
	dropped := slices.DeleteFunc(slices.Clone(w.changes.droppedImages), func(image string) bool {
		return s.isReleaseImage(image, w.changes.Pools)
	})

	if left := operator.Pending(want, rendered, s.release, dropped); len(left) > 0 {
		return "the operator has yet to " + redact(left[0].String())
	}

	return ""
}

// isReleaseImage reports whether the operator uses an image unasked: in a config that
// it generated, or for a pool that the change does not concern.
func (s state) isReleaseImage(image string, changedPools []string) bool {
	witnesses := s.configs.Filter(func(m *tree.Node) bool { return manifest.IsGenerated(m) && isSource(m) })
	for _, p := range s.pools {
		rendered := s.configs.Get(p.Spec.Configuration.Name)
		affected := slices.Contains(changedPools, p.name())
		if !affected && manifest.Annotation(rendered, manifest.ImageOverridden) == "" {
			witnesses = append(witnesses, rendered)
		}
	}

	for _, m := range witnesses {
		for _, field := range operator.ImageFields {
			if m.Get("spec", field).Text() == image {
				return true
			}
		}
	}

	return false
}

func (w *waiter) judge(pools []pool) Report {
	hasMachines := func(p pool) bool { return p.Status.MachineCount > 0 }
	noMachineAnywhere := !slices.ContainsFunc(pools, hasMachines)

	var r Report
	for _, p := range pools {
		watch := w.watches[p.name()]

		f := p.facts()
		f.verified = watch.hasVerified(p)
		f.pending = watch.pending
		f.excused = f.failure == watch.oldFailure && time.Since(watch.since) < w.options.Grace
		f.noMachineAnywhere = noMachineAnywhere
		r.Pools = append(r.Pools, f.verdict())
	}

	return r
}

// publish reports the pools whose status has changed.
func (w *waiter) publish(ctx context.Context, next Report) {
	for i, p := range next.Pools {
		if p == w.report.Pools[i] {
			continue
		}

		// The message stays out, as the operator may quote a config in it.
		w.client.log.InfoContext(ctx, "cluster: waiting for a pool", "pool", p.Name, "state", p.State, "rendered", p.Rendered,
			"machines", p.Machines, "updated", p.Updated, "ready", p.Ready)
		if w.options.Progress != nil {
			w.options.Progress(p)
		}
	}
	w.report = next
}
