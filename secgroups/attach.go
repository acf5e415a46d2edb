package secgroups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// Stateless and stateful groups on one port, which Neutron refuses, are [ErrInvalid].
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
	known  *index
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

	e := &portEdit{session: s, action: action, known: s.newIndex()}
	if err := e.findGroups(ctx, a); err != nil {
		return e.done, named(err)
	}

	ports, err := e.findPorts(ctx, a)
	if err != nil {
		return e.done, named(err)
	}

	edit := e.edit
	if a.DryRun {
		edit = e.plan
	}

	for _, p := range ports {
		if err := edit(ctx, p); err != nil {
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
	known := e.known
	if err := e.lookUp(ctx, known, "name", a.GroupNames); err != nil {
		return err
	}
	if err := e.lookUpForeign(ctx, known, a.GroupIDs); err != nil {
		return err
	}

	add := func(name, id string) error {
		g, err := known.need(name, id)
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
			if err := e.tolerate(notFound("%s has no ports in project %s; give its ID, not its name", owner, e.Project)); err != nil {
				return nil, err
			}
			return nil, e.verifyDetached(ctx, a.PortIDs, "is not a port of "+owner)
		}
	}

	if err != nil {
		return nil, err
	}

	var missing []string
	for _, id := range a.PortIDs {
		if !slices.ContainsFunc(ports, func(p neutron.Port) bool { return p.ID == id }) {
			if err := e.tolerate(notFound("%s has no port %q", owner, id)); err != nil {
				return nil, err
			}
			missing = append(missing, id)
		}
	}

	if err := e.verifyDetached(ctx, missing, "is not a port of "+owner); err != nil {
		return nil, err
	}

	chosen := len(a.PortIDs) > 0
	if chosen {
		ports = slices.DeleteFunc(ports, func(p neutron.Port) bool { return !slices.Contains(a.PortIDs, p.ID) })
	}

	filtered := slices.DeleteFunc(slices.Clone(ports), neutron.Port.SecurityOff)
	for _, p := range ports {
		if p.SecurityOff() && e.action == AttachGroup {
			err := fmt.Errorf("port %s takes no groups, and admits everything: %w", word(p.ID), ErrPortSecurityOff)
			if chosen || len(filtered) == 0 {
				return nil, err
			}
			e.done.Notes = append(e.done.Notes, err.Error())
		}
	}

	return filtered, nil
}
