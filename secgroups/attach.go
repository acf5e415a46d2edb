package secgroups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// An Attachment names groups and the ports that should, or should not, have them.
type Attachment struct {
	// ServerID stands for all of that server's ports.
	ServerID string
	// PortIDs chooses ports. With a ServerID, they have to be that server's.
	PortIDs []string

	GroupNames []string
	// GroupIDs may include groups that other projects share with this one.
	GroupIDs []string

	// DryRun returns the changes that the call would make, and sends only GETs.
	DryRun bool
}

// Attach adds the groups to those that each port has. It writes only if the
// port is unchanged since it was read, tries again otherwise, and reads the
// port back afterwards.
//
// A server without ports is [ErrNotFound]. A port whose port security is off is
// skipped with a note, unless it was chosen or the server has no other kind:
// that is [ErrPortSecurityOff].
func (c *Client) Attach(ctx context.Context, a Attachment) (Changes, error) {
	return c.editPorts(ctx, a, AttachGroup)
}

// Detach takes the groups off each port, as carefully as [Client.Attach] adds
// them. A group, port or server that is gone is no error. A port that is left
// with no group admits nothing, and gets a note.
func (c *Client) Detach(ctx context.Context, a Attachment) (Changes, error) {
	return c.editPorts(ctx, a, DetachGroup)
}

// A portEdit is one call of Attach or Detach.
type portEdit struct {
	*session
	action Action
	groups []neutron.Group
	done   Changes
}

func (c *Client) editPorts(ctx context.Context, a Attachment, action Action) (Changes, error) {
	if err := a.validate(); err != nil {
		return Changes{}, named(err)
	}

	s, err := c.session()
	if err != nil {
		return Changes{}, named(err)
	}

	e := &portEdit{session: s, action: action}
	if err := e.findGroups(ctx, a); err != nil {
		return e.done, named(err)
	}

	ports, err := e.findPorts(ctx, a)
	if err != nil {
		return e.done, named(err)
	}

	for _, p := range ports {
		if a.DryRun {
			changes, _ := e.pending(p)
			e.done.List = append(e.done.List, changes...)
		} else if err := e.edit(ctx, p); err != nil {
			return e.done, named(fmt.Errorf("port %s: %s: %w", word(p.ID), action, err))
		}
	}

	return e.done, nil
}

func (a Attachment) validate() error {
	switch {
	case a.ServerID == "" && len(a.PortIDs) == 0:
		return invalid("the attachment needs a server or ports")
	case len(a.GroupNames)+len(a.GroupIDs) == 0:
		return invalid("the attachment names no group")
	}

	for _, s := range slices.Concat(a.PortIDs, a.GroupNames, a.GroupIDs) {
		if s == "" {
			return invalid("the attachment lists an empty name or ID")
		}
		if err := checkText("a name or ID", s); err != nil {
			return err
		}
	}

	return checkText("the server's ID", a.ServerID)
}

// tolerate lets a Detach go on, with a note, without something that is gone.
func (e *portEdit) tolerate(err error) error {
	if e.action == DetachGroup && errors.Is(err, ErrNotFound) {
		e.done.Notes = append(e.done.Notes, err.Error())
		return nil
	}
	return err
}

func (e *portEdit) findGroups(ctx context.Context, a Attachment) error {
	x := e.newIndex()
	if err := e.lookUp(ctx, x, "name", a.GroupNames); err != nil {
		return err
	}
	if err := e.lookUpForeign(ctx, x, a.GroupIDs); err != nil {
		return err
	}

	add := func(name, id string) error {
		g, err := x.need(name, id)
		if err != nil {
			return e.tolerate(err)
		}

		if e.action == AttachGroup {
			if ok, err := e.MayUse(ctx, g); !ok {
				return cmp.Or(err, notFound("group %s is neither in project %s nor shared with it", word(id), e.Project))
			}
		}

		if !slices.ContainsFunc(e.groups, func(other neutron.Group) bool { return other.ID == g.ID }) {
			e.groups = append(e.groups, g)
		}

		return nil
	}

	for _, name := range a.GroupNames {
		if err := add(name, ""); err != nil {
			return err
		}
	}

	for _, id := range a.GroupIDs {
		if err := add("", id); err != nil {
			return err
		}
	}

	return nil
}

func (e *portEdit) findPorts(ctx context.Context, a Attachment) (ports []neutron.Port, err error) {
	owner := "project " + e.Project
	if a.ServerID == "" {
		ports, err = e.Ports(ctx, a.PortIDs)
	} else {
		owner = "server " + word(a.ServerID)
		ports, err = e.ServerPorts(ctx, a.ServerID)
		if err == nil && len(ports) == 0 {
			return nil, e.tolerate(notFound("%s has no ports in project %s; give its ID, not its name", owner, e.Project))
		}
	}

	if err != nil {
		return nil, err
	}

	for _, id := range a.PortIDs {
		if !slices.ContainsFunc(ports, func(p neutron.Port) bool { return p.ID == id }) {
			if err := e.tolerate(notFound("%s has no port %q", owner, id)); err != nil {
				return nil, err
			}
		}
	}

	chosen := len(a.PortIDs) > 0
	if chosen {
		ports = slices.DeleteFunc(ports, func(p neutron.Port) bool { return !slices.Contains(a.PortIDs, p.ID) })
	}

	filtered := slices.DeleteFunc(slices.Clone(ports), neutron.Port.Unfiltered)
	for _, p := range ports {
		if p.Unfiltered() && e.action == AttachGroup {
			err := fmt.Errorf("port %s takes no groups, and admits everything: %w", word(p.ID), ErrPortSecurityOff)
			if chosen || len(filtered) == 0 {
				return nil, err
			}
			e.done.Notes = append(e.done.Notes, err.Error())
		}
	}

	return filtered, nil
}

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
			return e.tolerate(portGone(failure))
		} else if err := retry.Wait(ctx, failure); err != nil {
			return err
		}

		// If-Match does not stop a writer that overlaps ours inside Neutron.
		var err error
		p, err = e.Port(ctx, id)
		if err != nil {
			return e.tolerate(portGone(err))
		}

		sent := changes
		changes, after = e.pending(p)
		if neutron.Unsure(failure) && len(changes) == 0 {
			record(sent)
		}

		if failure == nil && len(changes) > 0 {
			// The pause makes this read stale at worst, which If-Match then catches.
			if err := retry.Wait(ctx, errors.New("something else keeps undoing the change")); err != nil {
				return err
			}
		}
	}

	if len(after) == 0 && len(e.done.List) > start {
		e.done.Notes = append(e.done.Notes, fmt.Sprintf("port %s now has no group, and admits nothing", word(p.ID)))
	}

	return nil
}

func portGone(err error) error {
	if neutron.Refused(err).Type == "PortNotFound" {
		return notFound("%v", err)
	}
	return err
}
