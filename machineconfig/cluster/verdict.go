package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// rollout says whether changes leave anything to wait for, and what no wait can mend.
func (c Changes) rollout() (wait bool, err error) {
	names := slices.Concat(c.Created, c.Updated, c.Unchanged)
	switch {
	case c.DryRun:
		return false, errors.New("cluster: a dry run has no rollout to wait for")
	case len(c.Pools) == 0 && len(names) > 0:
		return false, fmt.Errorf("cluster: %s: %w; check its role label", strings.Join(names, ", "), ErrNoPool)
	case len(c.strayRoles) > 0:
		err = fmt.Errorf("cluster: role %s: %w, so its keys reach no node", strings.Join(c.strayRoles, ", "), ErrNoPool)
	}
	return len(c.Pools) > 0, err
}

// poolFacts is what one poll knows of a pool.
type poolFacts struct {
	PoolStatus        // its names and counts, as the pool gives them
	verified   bool   // the rendered config holds all of the pool's configs
	pending    string // or else what it lacks
	observed   bool   // the status is about the present spec
	settled    bool   // the status says Updated, and names the rendered config
	paused     bool
	failure    string // the operator's reason for being degraded
	excused    bool   // the failure is older than the change, and still in its grace
}

func (p pool) facts() poolFacts {
	updated, _ := p.condition("Updated")
	return poolFacts{
		PoolStatus: PoolStatus{
			Name: p.Metadata.Name, Rendered: p.Spec.Configuration.Name,
			Machines: p.Status.MachineCount, Updated: p.Status.UpdatedMachineCount, Ready: p.Status.ReadyMachineCount,
		},
		observed: p.Status.ObservedGeneration >= p.Metadata.Generation,
		settled:  updated && p.Status.Configuration.Name == p.Spec.Configuration.Name,
		paused:   p.Spec.Paused, failure: p.failure(),
	}
}

func (f poolFacts) verdict() PoolStatus {
	s, current := f.PoolStatus, f.verified && f.observed
	if s.State = Updating; !f.verified {
		s.State = Rendering
	}
	if !current { // the counts are about an older config
		s.Updated, s.Ready = 0, 0
	}
	switch {
	case f.failure != "" && !f.excused:
		s.State, s.Message = Degraded, f.failure
	case f.failure != "":
		s.Message = "degraded before the change, and may yet recover: " + f.failure
	case current && s.Machines == 0:
		s.State = Empty
	case current && f.settled && s.Updated == s.Machines && s.Ready == s.Machines:
		s.State = Done
	case f.paused:
		s.State = Paused
	case !f.verified:
		s.Message = f.pending
	}
	return s
}

// outcome says whether the wait is over, and how it ended.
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
