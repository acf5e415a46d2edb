package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
)

// A State is how far a pool has come.
type State string

// The states. A pool stays in the first two, and ends in one of the others.
const (
	Rendering State = "rendering" // the operator has not picked the change up
	Updating  State = "updating"  // nodes are taking it
	Done      State = "done"      // every machine has it, which is also true of a pool with none
	Degraded  State = "degraded"
	Paused    State = "paused"
	Empty     State = "empty" // the change is rendered, and none of its pools has a machine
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

	failed bool // Wait returned an error
}

// OK reports whether Wait succeeded, and every machine of every pool has the change.
func (r Report) OK() bool {
	return !r.failed && !slices.ContainsFunc(r.Pools, func(p PoolStatus) bool { return p.State != Done })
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
// A pool says Updated=True for some seconds after a change, and permanently if the
// change fails to render. So Wait needs all of this: the pool's sources are the
// configs that it selects, its rendered config holds their content and nothing more,
// its status has caught up with both, and every machine is updated and ready.
//
// A degraded pool ends the wait at once, with [ErrDegraded]. A paused pool gives
// [ErrPaused] once the others are done. A change that reaches no machine at all gives
// [ErrEmptyPool], and a config or role that no pool selects gives [ErrNoPool]. If the
// change is undone meanwhile, the error matches [ErrConflict].
//
// Wait outlasts an API server that is away or silent, so give ctx a deadline. It
// ends if the transport cannot get credentials, or if five polls in a row get status 401.
func (c *Client) Wait(ctx context.Context, changes Changes, o WaitOptions) (Report, error) {
	if o.Interval <= 0 {
		o.Interval = 5 * time.Second
	}

	o.Grace = cmp.Or(o.Grace, time.Minute)
	w := waiter{client: c, changes: changes, options: o, watches: map[string]*watch{}}

	hasRollout, err := changes.rollout()
	if hasRollout {
		err = errors.Join(w.run(ctx), err)
	}

	w.report.failed = err != nil
	return w.report, err
}

// An expired token gives one 401, after which the transport renews it.
const maxUnauthorized = 5

// run polls until the rollout has an outcome.
func (w *waiter) run(ctx context.Context) error {
	for _, name := range w.changes.Pools {
		w.report.Pools = append(w.report.Pools, PoolStatus{Name: name, State: Rendering})
	}

	var outage error
	unauthorized := 0
	for {
		err := w.poll(ctx)
		if hasStatus(err, http.StatusUnauthorized) {
			unauthorized++
		} else {
			unauthorized = 0
		}

		tokenMayRenew := unauthorized > 0 && unauthorized < maxUnauthorized

		switch {
		case err == nil:
			if over, err := w.report.outcome(); over {
				return err
			}
			outage = nil
		case ctx.Err() != nil:
		case isTransient(err) || tokenMayRenew:
			outage = err
			w.client.log.InfoContext(ctx, "cluster: the API server is away; trying again", "pause", w.options.Interval, "cause", logSafe(err))
		default:
			return err
		}

		if err := backoff.Sleep(ctx, w.options.Interval); err != nil {
			return errors.Join(fmt.Errorf("cluster: waiting for %v: %w", w.report.Pools, err), outage)
		}
	}
}
