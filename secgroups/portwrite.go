package secgroups

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// pending returns the changes that p still needs, and its groups after them.
func (e *portEdit) pending(p neutron.Port) (changes []Change, after []string) {
	after = slices.Clone(p.Groups)
	for _, g := range e.groups {
		switch has := slices.Contains(after, g.ID); {
		case !has && e.action == AttachGroup:
			after = append(after, g.ID)
		case has && e.action == DetachGroup:
			after = slices.DeleteFunc(after, func(id string) bool { return id == g.ID })
		default:
			continue
		}
		changes = append(changes, Change{Action: e.action, Group: g.Name, GroupID: g.ID, PortID: p.ID})
	}

	return changes, after
}

func (e *portEdit) edit(ctx context.Context, p neutron.Port) error {
	id := p.ID
	start := len(e.done.List)
	record := func(changes []Change) {
		for _, c := range changes {
			if !slices.ContainsFunc(e.done.List[start:], func(d Change) bool { return d.GroupID == c.GroupID }) {
				e.done.List = append(e.done.List, c)
			}
		}
	}

	retry := e.Backoff()
	changes, after := e.pending(p)
	for len(changes) > 0 {
		failure := e.SetGroups(ctx, p, after)
		if failure == nil {
			record(changes)
		} else if !neutron.Unsure(failure) && neutron.Refused(failure).StatusCode != http.StatusPreconditionFailed {
			return e.portFailed(ctx, id, failure)
		} else if err := retry.Wait(ctx, failure); err != nil {
			return err
		}

		// If-Match does not stop a writer that overlaps ours inside Neutron.
		var err error
		p, err = e.Port(ctx, id)
		if err != nil {
			return e.portFailed(ctx, id, err)
		}

		sent := changes
		changes, after = e.pending(p)
		if neutron.Unsure(failure) && len(changes) == 0 {
			record(sent)
		}

		if failure == nil && len(changes) > 0 {
			// The pause makes this read stale at worst, which If-Match then catches.
			if err := retry.Wait(ctx, errs.Newf(ErrNotApplied, "something else keeps undoing the change")); err != nil {
				return err
			}
		}
	}

	if len(after) == 0 && len(e.done.List) > start {
		e.done.Notes = append(e.done.Notes, fmt.Sprintf("port %s now has no group, and admits nothing", word(p.ID)))
	}

	return nil
}

// plan records what edit would do.
func (e *portEdit) plan(ctx context.Context, p neutron.Port) error {
	changes, after := e.pending(p)
	if len(changes) > 0 && e.action == AttachGroup {
		if err := e.lookUpForeign(ctx, e.known, after); err != nil {
			return err
		}
		if err := e.known.checkStatefulness(after); err != nil {
			return err
		}
	}

	e.done.List = append(e.done.List, changes...)

	return nil
}

// portFailed lets a Detach go on if the port is really gone. Neutron also answers
// "not found" for a port that the caller may see and not change.
func (e *portEdit) portFailed(ctx context.Context, id string, failure error) error {
	if neutron.Refused(failure).Type != "PortNotFound" {
		return failure
	}
	if err := e.tolerate(notFound("%v", failure)); err != nil {
		return err
	}

	return e.verifyDetached(ctx, []string{id}, "may not be changed under the cloud's policy")
}

// verifyDetached fails if any of the ports that a Detach takes for gone has one of the groups.
func (e *portEdit) verifyDetached(ctx context.Context, ids []string, cause string) error {
	ports, err := e.ForeignPorts(ctx, ids)
	if err != nil {
		return err
	}

	for _, p := range ports {
		if changes, _ := e.pending(p); len(changes) > 0 {
			return errs.Newf(ErrNotApplied, "port %s still has group %s, and %s", word(p.ID), label(changes[0].Group, changes[0].GroupID), cause)
		}
	}

	return nil
}
