package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
}

// OK reports whether every machine of every pool has the change.
func (r Report) OK() bool {
	return !slices.ContainsFunc(r.Pools, func(p PoolStatus) bool { return p.State != Done })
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
func (c *Client) Wait(ctx context.Context, changes Changes, o WaitOptions) (Report, error) {
	if changes.DryRun {
		return Report{}, errors.New("cluster: a dry run has no rollout to wait for")
	}
	var stray error
	if len(changes.strayRoles) > 0 {
		stray = fmt.Errorf("cluster: role %s: %w, so its keys reach no node", strings.Join(changes.strayRoles, ", "), ErrNoPool)
	}
	if len(changes.Pools) == 0 {
		if names := slices.Concat(changes.Created, changes.Updated, changes.Unchanged); len(names) > 0 {
			return Report{}, fmt.Errorf("cluster: %s: %w; check its role label", strings.Join(names, ", "), ErrNoPool)
		}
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
		default:
			return w.report, err
		}
		if err := cmp.Or(ctx.Err(), sleep(ctx, o.Interval)); err != nil {
			return w.report, errors.Join(fmt.Errorf("cluster: waiting for %v: %w", w.report.Pools, err), away)
		}
	}
}

func (r Report) outcome() (over bool, err error) {
	var errs []error
	waiting := false
	for _, p := range r.Pools {
		switch p.State {
		case Degraded:
			return true, fmt.Errorf("cluster: pool %s is %w: %s", p.Name, ErrDegraded, p.Message)
		case Paused:
			errs = append(errs, fmt.Errorf("cluster: pool %s is %w; its nodes get the change when it is unpaused", p.Name, ErrPaused))
		case Empty:
			errs = append(errs, fmt.Errorf("cluster: pool %s has %w", p.Name, ErrEmptyPool))
		case Rendering, Updating:
			waiting = true
		}
	}
	return !waiting, errors.Join(errs...)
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
		if p != w.report.Pools[i] && w.options.Progress != nil {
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
			pending[name] = "the operator has yet to " + left[0].String()
		} else {
			w.watches[name].verified = rendered.Name()
		}
	}
	return pending, nil
}

func (w *waiter) judge(pools []pool, pending map[string]string) Report {
	var r Report
	for _, p := range pools {
		name, status := p.Metadata.Name, p.Status
		watch, failure := w.watches[name], p.failure()
		s := PoolStatus{Name: name, State: Updating, Rendered: p.Spec.Configuration.Name, Machines: status.MachineCount}
		rendered := watch.verified != "" && watch.verified == s.Rendered
		observed := status.ObservedGeneration >= p.Metadata.Generation
		if rendered && observed {
			s.Updated, s.Ready = status.UpdatedMachineCount, status.ReadyMachineCount
		}
		if !rendered {
			s.State = Rendering
		}
		updated, _ := p.condition("Updated")
		switch {
		case failure != "" && (failure != watch.oldFailure || time.Since(watch.since) >= w.options.Grace):
			s.State, s.Message = Degraded, failure
		case failure != "":
			s.Message = "degraded before the change, and may yet recover: " + failure
		case rendered && observed && s.Machines == 0:
			s.State = Empty
		case rendered && observed && updated && status.Configuration.Name == s.Rendered && s.Updated == s.Machines && s.Ready == s.Machines:
			s.State = Done
		case p.Spec.Paused:
			s.State = Paused
		case !rendered:
			s.Message = pending[name]
		}
		r.Pools = append(r.Pools, s)
	}
	return r
}

func (p pool) condition(kind string) (holds bool, message string) {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c.Status == "True", c.Message
		}
	}
	return false, ""
}

// failure asks the overall Degraded condition last, as its message is empty for render errors.
func (p pool) failure() string {
	for _, kind := range []string{"RenderDegraded", "NodeDegraded", "Degraded"} {
		if holds, message := p.condition(kind); holds {
			return strings.TrimSuffix(kind+": "+scrub(message), ": ")
		}
	}
	return ""
}
