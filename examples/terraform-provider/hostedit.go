package main

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/latchkey/latchkey/sshx/transfer"
)

// inspect compares the host's files with the edit's, all in one session.
func (h *host) inspect(ctx context.Context, e *edit[remoteFile], sudo bool) (map[string]condition, error) {
	infos, err := transfer.Stat(ctx, h.Client, e.paths(), transfer.Options{Sudo: sudo})
	if err != nil {
		return nil, blameHost(err)
	}

	found := map[string]condition{}
	for path, info := range infos {
		held, isHeld := e.held[path]
		wanted, isWanted := e.want[path]
		regular := info.Mode.IsRegular()
		ours := regular && isHeld && held.hasContent(info.SHA256)

		switch {
		case ours && info.Mode == held.mode && info.Owner.Matches(held.entry.Owner.ValueString()):
			found[path] = intact
		case ours:
			found[path] = otherMode
		case regular && isWanted && wanted.sum == info.SHA256:
			found[path] = identical
		default:
			found[path] = foreign
		}
	}

	return found, nil
}

// carryOut takes an edit that has decided. It keeps e.held true to what it has
// done, also when it fails.
func (h *host) carryOut(ctx context.Context, e *edit[remoteFile], options transfer.Options) error {
	options.SkipUnchanged = true

	// Removal comes first: through a linked folder, an old path may name a new file.
	removed, err := transfer.Remove(ctx, h.Client, e.remove, options)
	for _, path := range slices.Concat(removed.Changed, removed.Unchanged) {
		delete(e.held, path)
	}

	if err != nil {
		return blameHost(err)
	}

	var files []transfer.File
	for _, path := range remoteFiles(e.want).paths() {
		f := e.want[path]
		files = append(files, transfer.File{Path: path, Mode: f.mode, Owner: f.entry.Owner.ValueString(), Content: f.content})
	}

	written, err := transfer.Upload(ctx, h.Client, files, options)
	for _, path := range slices.Concat(written.Changed, written.Unchanged) {
		e.held[path] = e.want[path]
	}

	return blameHost(err)
}

// blameHost puts a transfer's error on the file that it concerns, or else on the host.
func blameHost(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return atFile(failed.Path, err)
	}

	return at(root("address"), err)
}
