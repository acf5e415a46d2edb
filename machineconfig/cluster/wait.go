package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/latchkey/latchkey/internal/pause"
	"github.com/latchkey/latchkey/machineconfig"
)

// A State is how far a pool has come.
type State string

// The states. A pool stays in the first two, and ends in one of the others.
const (
	Rendering State = "rendering" // the operator has not picked the change up
	Updating  State = "updating"  // nodes are taking it
	Done      State = "done"
	Degraded  State = "degraded"
	Paused    State = "paused"
	Empty     State = "empty"
)

// A PoolStatus is one pool during or after a rollout.
type PoolStatus struct {
	Name  string
	State State
	// Message says what the pool waits for, or gives the operator's reason for a failure.
	Message string
	// Rendered names the config that the nodes are moving to.
	Rendered string
	// Updated and Ready count the machines that have the change.
	Machines, Updated, Ready int
}

func (p PoolStatus) String() string {
	s := fmt.Sprintf("pool %s: %s, %d of %d machines updated", p.Name, p.State, p.Updated, p.Machines)
	if p.Message != "" {
		s += ": " + p.Message
	}
	return s
}

// A Report is the last that [Client.Wait] saw of each pool.
type Report struct {
	Pools []PoolStatus
	// Failed says that Wait returned an error.
	Failed bool
}

// OK reports whether Wait succeeded, and every machine of every pool has the change.
func (r Report) OK() bool {
	return !r.Failed && !slices.ContainsFunc(r.Pools, func(p PoolStatus) bool { return p.State != Done })
}

// WaitOptions configures [Client.Wait].
type WaitOptions struct {
	// Interval is the time between polls. Zero is 5 seconds.
	Interval time.Duration
	// Grace is how long a pool that was already degraded gets to recover, since the
	// change may be its repair. Zero is a minute, and a negative value is none.
	Grace time.Duration
	// Progress, if set, is called on Wait's goroutine whenever a pool's status differs.
	Progress func(PoolStatus)
}

// Wait blocks until the nodes of the pools in changes have the cluster's configs.
//
// A pool says Updated=True for some seconds after a change, and for good if the
// change fails to render. So Wait needs all of this: the pool's sources are the
// configs that it selects, its rendered config holds their content, its status
// has caught up with both, and every machine is updated and ready.
//
// A degraded pool ends the wait at once, with [ErrDegraded]. Paused and empty
// pools give [ErrPaused] and [ErrEmptyPool] once the others are done, and a config
// or role that no pool selects gives [ErrNoPool]. If the change is undone
// meanwhile, the error matches [ErrConflict]. Wait rides out an API server that is
// away, so give ctx a deadline.
func (c *Client) Wait(ctx context.Context, changes Changes, o WaitOptions) (report Report, err error) {
	defer func() { report.Failed = err != nil }()
	wait, stray := changes.rollout()
	if !wait {
		return Report{}, stray
	}
	if o.Interval <= 0 {
		o.Interval = 5 * time.Second
	}
	o.Grace = cmp.Or(o.Grace, time.Minute)
	w := waiter{client: c, changes: changes, options: o, watches: map[string]*watch{}}
	for _, name := range changes.Pools {
		w.report.Pools = append(w.report.Pools, PoolStatus{Name: name, State: Rendering})
	}
	var away error
	for {
		switch err := w.poll(ctx); {
		case err == nil:
			if over, err := w.report.outcome(); over {
				return w.report, errors.Join(err, stray)
			}
			away = nil
		case ctx.Err() != nil:
		case transient(err):
			away = err
			c.log.InfoContext(ctx, "cluster: the API server is away; trying again", "pause", o.Interval, "cause", cause(err))
		default:
			return w.report, err
		}
		if err := pause.For(ctx, o.Interval); err != nil {
			return w.report, errors.Join(fmt.Errorf("cluster: waiting for %v: %w", w.report.Pools, err), away)
		}
	}
}

type waiter struct {
	client  *Client
	changes Changes
	options WaitOptions
	report  Report
	watches map[string]*watch
}

// A watch is what the waiter remembers of a pool between polls.
type watch struct {
	since      time.Time
	oldFailure string // why it was degraded at first sight
	verified   string // the rendered config that was last seen to hold everything
}

func (w *waiter) poll(ctx context.Context) error {
	all, err := w.client.pools(ctx)
	if err != nil {
		return err
	}
	var pools []pool
	stale := false
	for _, last := range w.report.Pools {
		i := slices.IndexFunc(all, func(p pool) bool { return p.Metadata.Name == last.Name })
		if i < 0 {
			return fmt.Errorf("cluster: pool %s: %w", last.Name, ErrNotFound)
		}
		p := all[i]
		if w.watches[last.Name] == nil {
			w.watches[last.Name] = &watch{since: time.Now(), oldFailure: p.failure()}
		}
		pools = append(pools, p)
		stale = stale || !p.Spec.Paused && w.watches[last.Name].verified != cmp.Or(p.Spec.Configuration.Name, "none")
	}
	// The configs run to megabytes, so they are not read while nodes are at work,
	// but no verdict is given without them.
	next := w.judge(pools, nil)
	if over, _ := next.outcome(); stale || over {
		pending, err := w.verify(ctx, pools)
		if err != nil {
			return err
		}
		next = w.judge(pools, pending)
	}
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
	return nil
}

// verify says, for each pool, what its rendered config is still missing.
func (w *waiter) verify(ctx context.Context, pools []pool) (map[string]string, error) {
	configs, err := w.client.List(ctx)
	if err != nil {
		return nil, err
	}
	if w.changes.holds != nil && !w.changes.holds(configs) {
		return nil, fmt.Errorf("cluster: the configs were %w before the rollout ended", ErrConflict)
	}
	pending := map[string]string{}
	for _, p := range pools {
		want, err := machineconfig.Merge(p.selected(configs), machineconfig.AllRoles, machineconfig.Options{Release: w.client.release})
		if err != nil {
			return nil, err
		}
		name, rendered := p.Metadata.Name, configSet(configs).get(p.Spec.Configuration.Name)
		w.watches[name].verified = ""
		if rendered == nil || !slices.Equal(include(want.Configs), p.Spec.Configuration.sources()) {
			pending[name] = "the operator has not rendered the pool's present configs"
		} else if left := want.Pending(rendered); len(left) > 0 {
			pending[name] = "the operator has yet to " + scrub(left[0].String())
		} else {
			w.watches[name].verified = rendered.Name()
		}
	}
	return pending, nil
}

func (w *waiter) judge(pools []pool, pending map[string]string) Report {
	var r Report
	for _, p := range pools {
		watch := w.watches[p.Metadata.Name]
		f := p.facts()
		f.verified, f.pending = watch.verified != "" && watch.verified == f.Rendered, pending[f.Name]
		f.excused = f.failure == watch.oldFailure && time.Since(watch.since) < w.options.Grace
		r.Pools = append(r.Pools, f.verdict())
	}
	return r
}
