package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/latchkey/latchkey/secgroups"
)

const cannotAttach = "Cannot attach the security groups"

// A membership is one group on one port.
type membership struct {
	Port  string
	Group string
}

func (m membership) claim() string {
	return fmt.Sprintf("membership %q %q", m.Port, m.Group)
}

// bequest is the claim that a destroyed attachment leaves for the one that is created after it.
func (m membership) bequest() string {
	return "left " + m.claim()
}

func memberships(changes secgroups.Changes) []membership {
	var all []membership
	for _, change := range changes.List {
		all = append(all, membership{Port: change.PortID, Group: change.GroupID})
	}

	return all
}

// The keys of an attachment's private state.
const (
	ledgerKey  = "ledger"
	leavingKey = "leaving" // the only groups that a replacement's destroy takes off
)

// A ledger says which memberships are an attachment's to remove: all that its state
// covers, less Foreign, plus Unfinished. A state without a ledger owns all that it covers.
type ledger struct {
	// Token names the resource instance.
	Token string
	// Foreign were there before the attachment covered them.
	Foreign []membership
	// Unfinished were made by a change that then failed.
	Unfinished []membership
}

// handOverTag marks a group whose memberships a replaced attachment has left to the
// one with this token. That one's state is saved by then, so only the cloud can tell it.
func handOverTag(token string) string {
	return "latchkey-attached-" + token
}

// present returns the memberships that m covers, and that exist.
func (r *attachment) present(ctx context.Context, m attachmentModel) ([]membership, error) {
	a := m.attachment()
	a.DryRun = true
	if a.PortIDs != nil {
		a.ServerID = "" // a port may have outlived its server
	}

	changes, err := r.groups.Detach(ctx, a)

	return memberships(changes), err
}

func (r *attachment) owned(ctx context.Context, m attachmentModel, l *ledger) ([]membership, error) {
	present, err := r.present(ctx, m)
	if err != nil {
		return nil, err
	}
	if err := r.acceptHandOver(ctx, l); err != nil {
		return nil, err
	}

	present = slices.DeleteFunc(present, func(ms membership) bool {
		return slices.Contains(l.Foreign, ms) || slices.Contains(l.Unfinished, ms)
	})

	return append(present, l.Unfinished...), nil
}

// attach updates the ledger, also when it fails, and claims all that m covers.
func (r *attachment) attach(ctx context.Context, m attachmentModel, owned []membership, l *ledger, diags *diag.Diagnostics) error {
	present, err := r.present(ctx, m)
	if err != nil {
		return err
	}

	for _, ms := range present {
		_, inherited := r.claims.claimant(ms.bequest())
		if !inherited && !slices.Contains(owned, ms) && !slices.Contains(l.Foreign, ms) {
			l.Foreign = append(l.Foreign, ms)
		}
	}

	changes, err := r.groups.Attach(ctx, m.attachment())
	for _, note := range changes.Notes {
		diags.AddWarning("Port left alone", note)
	}

	made := memberships(changes)
	l.Unfinished = append(l.Unfinished, made...)
	l.Foreign = slices.DeleteFunc(l.Foreign, func(ms membership) bool { return slices.Contains(made, ms) })
	for _, ms := range slices.Concat(present, made) {
		r.claims.claim(l.Token, ms.claim())
	}

	return err
}

func (r *attachment) detach(ctx context.Context, unwanted []membership, diags *diag.Diagnostics) error {
	groupsByPort := map[string][]string{}
	for _, ms := range unwanted {
		groupsByPort[ms.Port] = append(groupsByPort[ms.Port], ms.Group)
	}

	for port, groups := range groupsByPort {
		changes, err := r.groups.Detach(ctx, secgroups.Attachment{PortIDs: []string{port}, GroupIDs: groups})
		for _, note := range changes.Notes {
			diags.AddWarning("While detaching the groups", note)
		}
		if err != nil {
			return err
		}
	}

	return nil
}

// handOver tells the attachment that has claimed ms that it is now the owner. It does
// not if some port had the group before, since the tag cannot say which. A failure,
// as with another project's group, only means that the group outlasts a destroy.
func (r *attachment) handOver(ctx context.Context, ms membership, l ledger) {
	token, _ := r.claims.claimant(ms.claim())
	mixed := slices.ContainsFunc(l.Foreign, func(other membership) bool { return other.Group == ms.Group })
	if token != "" && !mixed {
		_, _ = r.groups.Ensure(ctx, secgroups.Group{ID: ms.Group, Tags: []string{handOverTag(token)}})
	}
}

func (r *attachment) acceptHandOver(ctx context.Context, l *ledger) error {
	var groupIDs []string
	for _, ms := range l.Foreign {
		groupIDs = append(groupIDs, ms.Group)
	}

	for _, id := range slices.Compact(slices.Sorted(slices.Values(groupIDs))) {
		changes, err := r.groups.Ensure(ctx, secgroups.Group{ID: id, RemoveTags: []string{handOverTag(l.Token)}})
		if err != nil && !errors.Is(err, secgroups.ErrNotFound) {
			return err
		}
		if !changes.Empty() {
			l.Foreign = slices.DeleteFunc(l.Foreign, func(ms membership) bool { return ms.Group == id })
		}
	}

	return nil
}
