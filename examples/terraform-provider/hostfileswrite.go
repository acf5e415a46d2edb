package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/sshx/transfer"
)

func (r *hostFiles) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.write(ctx, req.Config, req.Plan, &resp.State, resp.Private, &resp.Diagnostics)
}

func (r *hostFiles) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.write(ctx, req.Config, req.Plan, &resp.State, resp.Private, &resp.Diagnostics)
}

// write takes state to the plan, or as far as it gets. A new address is an update
// and not a replacement, so that nothing is removed before the new host has the files.
func (r *hostFiles) write(ctx context.Context, config tfsdk.Config, plan tfsdk.Plan, state *tfsdk.State, private privateState, diags *diag.Diagnostics) {
	creating := state.Raw.IsNull()
	was := decode[hostFilesModel](ctx, *state, diags)
	m := decode[hostFilesModel](ctx, tfsdk.State(plan), diags)
	m.SSH = decode[hostFilesModel](ctx, tfsdk.State(config), diags).SSH
	held := heldFiles(knownFiles(ctx, *state, diags))

	wanted, err := wantedFiles(knownFiles(ctx, tfsdk.State(config), diags), held)
	defer wanted.close()

	report(diags, cannotChange, err)
	if diags.HasError() {
		return
	}

	moving := !creating && !m.Address.Equal(was.Address)
	learned := was.hostLogin
	if m.AcceptNewHostKey.ValueBool() && (moving || !m.Triggers.Equal(was.Triggers)) {
		learned.HostKey = types.StringNull()
	}
	if m.AcceptNewHostKey.ValueBool() && !m.Triggers.Equal(was.Triggers) {
		learned.LearnedBastionKey = types.StringNull()
	}

	m.inherit(ctx, learned)

	e := &edit[remoteFile]{held: maps.Clone(held), want: wanted, overwrite: m.Overwrite.ValueBool()}
	started, err := r.writeFiles(ctx, &m, e, moving)
	report(diags, cannotChange, err)
	createdNothing := err != nil && creating && len(e.held) == 0
	if !started || createdNothing {
		return
	}

	// After a failure, the state names the host that has the files, and the files that it has.
	files := remoteFiles(e.held)
	if err == nil {
		files = wanted
		e.warnOfLeftFiles(diags)
	}

	if err == nil || creating || moving || !m.Triggers.Equal(was.Triggers) {
		*state = tfsdk.State(plan)
		m.saveKeys(ctx, state, diags)
		savePrivate(ctx, private, writeOnlyLoginKey, m.connection(ctx).hasWriteOnlyKey(), diags)
	}

	drifted := []string{}
	if err != nil {
		drifted = wanted.paths()
	}

	diags.Append(state.SetAttribute(ctx, root("files"), files.entries())...)
	diags.Append(state.SetAttribute(ctx, root("drifted"), drifted)...)

	if moving {
		r.leaveOldHost(ctx, was, m, held, err == nil, diags)
	}
}

// writeFiles reports whether it got as far as writing.
func (r *hostFiles) writeFiles(ctx context.Context, m *hostFilesModel, e *edit[remoteFile], moving bool) (started bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	h, err := r.logIn(ctx, &m.hostLogin, m.WaitForBoot.ValueBool())
	if err != nil {
		return false, err
	}
	defer h.release()

	place := m.place(ctx)
	defer r.claims.lock(place)()

	found, err := h.inspect(ctx, e, m.Sudo.ValueBool())
	if err != nil {
		return false, err
	}

	// At a new address, only a file with the content that we wrote is ours.
	if moving {
		maps.DeleteFunc(e.held, func(path string, _ remoteFile) bool { return found[path] != intact && found[path] != otherMode })
	}
	if err := e.decide(found); err != nil {
		return false, err
	}

	r.claims.claim("", fileClaims(place, e.want)...)

	return true, h.carryOut(ctx, e, transfer.Options{Sudo: m.Sudo.ValueBool(), InPlace: m.InPlace.ValueBool()})
}

// leaveOldHost removes the files from the old address, if that is surely another host.
func (r *hostFiles) leaveOldHost(ctx context.Context, was, now hostFilesModel, held remoteFiles, written bool, diags *diag.Diagnostics) {
	if !written {
		warnOfRemainingFiles(diags, was, held, errors.New("the new address did not get all of them"))
		return
	}

	if err := r.removeFiles(ctx, was, held, r.claims.takenOver(ctx, nil), now.HostKey.ValueString(), diags); err != nil {
		warnOfRemainingFiles(diags, was, held, err)
	}
}

func (r *hostFiles) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	m := decode[hostFilesModel](ctx, req.State, diags)
	held := heldFiles(knownFiles(ctx, req.State, diags))
	if diags.HasError() {
		return
	}

	err := r.removeFiles(ctx, m, held, r.claims.takenOver(ctx, req.Private), "", diags)
	if _, unreached := errors.AsType[loginError](err); !unreached || ctx.Err() != nil {
		report(diags, cannotChange, err)
		return
	}

	if loadPrivate[bool](ctx, req.Private, writeOnlyLoginKey) {
		err = errors.New("a destroy cannot see a write-only key; give it as ssh.private_key to have the files removed")
	}

	warnOfRemainingFiles(diags, m, held, err)
}

// A loginError means that the host was sent nothing.
type loginError struct{ error }

// removeFiles leaves in held what it has not removed. It spares a host that proves sparedKey.
func (r *hostFiles) removeFiles(ctx context.Context, m hostFilesModel, held remoteFiles, takenOver func(string) bool, sparedKey string, diags *diag.Diagnostics) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	place := m.place(ctx)
	dropClaimed := func() {
		maps.DeleteFunc(held, func(path string, _ remoteFile) bool {
			return takenOver(fileClaim(place, path))
		})
	}

	dropClaimed()
	if len(held) == 0 {
		return nil
	}

	h, err := r.logInBriefly(ctx, &m.hostLogin)
	if err != nil {
		return loginError{err}
	}
	defer h.release()

	if sameKey(sparedKey, h.Negotiated().HostKeyText()) {
		return errors.New("it has the same host key as the new address, and may be the same host")
	}

	defer r.claims.lock(place)()

	dropClaimed()

	e := &edit[remoteFile]{held: held}
	found, err := h.inspect(ctx, e, m.Sudo.ValueBool())
	if err != nil {
		return err
	}
	if err := e.decide(found); err != nil {
		return err
	}

	e.warnOfLeftFiles(diags)

	return h.carryOut(ctx, e, transfer.Options{Sudo: m.Sudo.ValueBool()})
}

// sameKey allows for a comment or a line ending after the given key.
func sameKey(given, proved string) bool {
	return strings.HasPrefix(strings.Join(strings.Fields(given), " "), proved)
}

func warnOfRemainingFiles(diags *diag.Diagnostics, m hostFilesModel, held remoteFiles, cause error) {
	if len(held) > 0 {
		diags.AddWarning("Files may remain on the host", fmt.Sprintf("%q were not removed from %s: %s", held.paths(), m.Address.ValueString(), explain(cause)))
	}
}
