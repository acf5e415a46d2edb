package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// rollout says whether changes leave anything to wait for, and what no wait can fix.
func (c Changes) rollout() (wait bool, err error) {
	names := slices.Concat(c.Created, c.Updated, c.Unchanged)

	switch {
	case c.DryRun:
		return false, errors.New("cluster: a dry run has no rollout to wait for")
	case len(c.Pools) == 0 && len(names) > 0:
		return false, fmt.Errorf("cluster: %s: %w; check its role label", strings.Join(names, ", "), ErrNoPool)
	case len(c.rolesWithoutPool) > 0:
		err = fmt.Errorf("cluster: role %s: %w, so its keys reach no node", strings.Join(c.rolesWithoutPool, ", "), ErrNoPool)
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
	// noMachineAnywhere says that none of the pools that are waited for has a machine.
	noMachineAnywhere bool
}

func (p pool) facts() poolFacts {
	updated, _ := p.condition("Updated")

	return poolFacts{
		PoolStatus: PoolStatus{
			Name:     p.name(),
			Rendered: p.Spec.Configuration.Name,
			Machines: p.Status.MachineCount,
			Updated:  p.Status.UpdatedMachineCount,
			Ready:    p.Status.ReadyMachineCount,
		},
		observed: p.Status.ObservedGeneration >= p.Metadata.Generation,
		settled:  updated && p.Status.Configuration.Name == p.Spec.Configuration.Name,
		paused:   p.Spec.Paused,
		failure:  p.failure(),
	}
}

func (f poolFacts) verdict() PoolStatus {
	s := f.PoolStatus
	s.State = Updating
	if !f.verified {
		s.State = Rendering
	}

	current := f.verified && f.observed
	if !current { // the counts are about an older config
		s.Updated = 0
		s.Ready = 0
	}

	allUpdated := f.settled && s.Updated == s.Machines && s.Ready == s.Machines

	switch {
	case f.failure != "" && !f.excused:
		s.State = Degraded
		s.Message = f.failure
	case f.failure != "":
		s.Message = "degraded before the change, and may yet recover: " + f.failure
	case current && f.noMachineAnywhere:
		s.State = Empty
	case current && (s.Machines == 0 || allUpdated):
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
