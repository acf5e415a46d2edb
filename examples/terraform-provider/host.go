package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// A host is the place of latchkey_host_files.
type host struct {
	login   hostLogin
	client  *sshx.Client
	options transfer.Options
}

func openHost(ctx context.Context, s *settings, attributes, prior tfsdk.State) (place[hostFile], error) {
	m, err := decode[hostModel](ctx, attributes)
	if err != nil {
		return nil, err
	}
	client, err := s.logIn(ctx, m.hostLogin, prior)
	return &host{m.hostLogin, client, transfer.Options{Sudo: m.Sudo.ValueBool(), SkipUnchanged: true}}, err
}

func (h *host) leave(s *settings) { s.release(h.client) }

func (h *host) record(ctx context.Context, state *tfsdk.State) diag.Diagnostics {
	return h.login.recordKey(ctx, h.client, state)
}

func (h *host) inspect(ctx context.Context, paths []string, held map[string]hostFile) (map[string]condition, error) {
	found := map[string]condition{}
	for _, p := range paths {
		sum := sha256.New() // the file may have grown to any size
		mode, err := transfer.Read(ctx, h.client, p, sum, h.options)
		switch f, ours := held[p]; {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, atFile(p, err)
		case !ours || !f.holds(sum.Sum(nil)):
			found[p] = foreign
		case mode != f.mode():
			found[p] = otherMode
		case f.Owner.IsNull():
			found[p] = intact
		default:
			owner, err := transfer.ReadOwner(ctx, h.client, p, h.options)
			if err != nil {
				return nil, atFile(p, err)
			}
			if found[p] = otherMode; owner.Matches(f.Owner.ValueString()) {
				found[p] = intact
			}
		}
	}
	return found, nil
}

func (h *host) carryOut(ctx context.Context, e *edit[hostFile]) error {
	found, err := h.inspect(ctx, e.paths(), e.held)
	if err == nil {
		err = e.decide(found)
	}
	if err != nil {
		return err
	}
	// Removal comes first: through a linked folder, an old path may name a new file.
	removed, err := transfer.Remove(ctx, h.client, e.remove, h.options)
	for _, p := range slices.Concat(removed.Changed, removed.Unchanged) {
		delete(e.held, p)
	}
	if err != nil {
		return at(root("files"), err)
	}
	var files []transfer.File
	for _, p := range slices.Sorted(maps.Keys(e.want)) {
		f := e.want[p]
		files = append(files, transfer.File{Path: p, Mode: f.mode(), Owner: f.Owner.ValueString(), Content: bytes.NewReader(f.content())})
	}
	written, err := transfer.Upload(ctx, h.client, files, h.options)
	for _, p := range slices.Concat(written.Changed, written.Unchanged) {
		e.held[p] = e.want[p]
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return atFile(failed.Path, err)
	}
	return at(root("address"), err)
}
