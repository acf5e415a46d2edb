package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

const (
	maxLinks = 40
	// staleLock is how long one lock may stand before it counts as that of a killed edit.
	staleLock = time.Minute
)

func (h *sftpHost) readForEdit(ctx context.Context, path string, w io.Writer) (fs.FileMode, bool, error) {
	mode, err := h.get(ctx, path, w)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	return mode, err == nil, err
}

func (h *sftpHost) commitEdit(ctx context.Context, e fileEdit) (outcome, error) {
	target, old, err := h.followLinks(e.path)
	if err != nil {
		return untouched, err
	}

	// The comparison must be with the very file that is replaced.
	e.path = target
	w := write{File: File{Path: target, Mode: e.mode}, content: io.NopCloser(bytes.NewReader(e.content)), old: old}
	if e.inPlace {
		if err := checkUnchanged(ctx, h, e); err != nil {
			return untouched, err
		}
		return h.putInPlace(w)
	}

	if groupMatters(e.mode) {
		return untouched, errMayHaveACL
	}

	h.temporaries.Add(1)
	defer h.temporaries.Add(-1)

	lock := parent(target) + fileshell.LockName
	locked := false
	defer func() {
		if locked {
			_ = h.RemoveDirectory(lock) // the next edit removes it once it is stale
		}
	}()

	return h.putAtomically(ctx, w, true, func() error {
		if err := h.takeLock(ctx, lock); err != nil {
			return err
		}
		locked = true
		return checkUnchanged(ctx, h, e)
	})
}

// followLinks returns the path that the links at the end of p lead to, and what is there.
func (h *sftpHost) followLinks(p string) (string, fileState, error) {
	for range maxLinks {
		state := h.lstat(p)
		switch {
		case !state.isLink():
			return p, state, state.err
		case path.IsAbs(state.Link):
			p = state.Link
		default:
			p = parent(p) + state.Link
		}
	}
	return "", fileState{}, errLinkLoop
}

// takeLock makes the folder that lets one edit at a time replace a file.
func (h *sftpHost) takeLock(ctx context.Context, lock string) error {
	var made, firstSeen time.Time
	unexplained := 0
	for attempt := 1; ; attempt++ {
		err := h.Mkdir(lock)
		if !isRefusal(err) {
			return err
		}

		// The lock may have been released just now, so one miss proves nothing.
		info, statErr := h.Stat(lock)
		if statErr != nil {
			unexplained++
			if unexplained == maxConflicts {
				return fmt.Errorf("no lock can be made beside it: %w; %s", err, useInPlace)
			}
			continue
		}

		// The host's clock may be far from ours, so the age is measured here.
		if !info.ModTime().Equal(made) {
			made = info.ModTime()
			firstSeen = time.Now()
		}

		if time.Since(firstSeen) > staleLock {
			if err := h.RemoveAll(lock); err != nil {
				return fmt.Errorf("another edit left %s: %w", lock, err)
			}
		}

		if err := backoff.Sleep(ctx, conflictBackoff.Delay(attempt)); err != nil {
			return err
		}
	}
}
