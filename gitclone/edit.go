package gitclone

import (
	"context"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
)

// Edit reads paths on a branch as [Remote.Read] does, and commits the Change that
// edit makes of them as [Remote.Commit] does. When another writer gets in first,
// it waits a moment and calls edit again with their files, so no update is lost.
// The last call's Change is the one that counts, and an error from edit ends it.
//
// An empty branch name means the default branch. A branch that does not exist is
// read, and then created, from the default branch, or from nothing if there is
// none; a Change with nothing in Write does not create it. The zero Change does
// nothing. Leave Branch and Parent unset, and do not call r from edit. If the
// Change builds on a [Change.Base] that edit was not shown, edit is called again
// with that commit's files.
//
// If the answer to a push is lost, the commit's hash on the branch is the proof
// that it landed. Writers whose equal edits must each count, as with a counter,
// therefore need different messages or authors.
func (r *Remote) Edit(ctx context.Context, branch string, paths []string, edit func(Snapshot) (Change, error)) (Result, error) {
	var w writer
	err := r.call(ctx, func(ctx context.Context, client *client) (err error) {
		if edit == nil {
			return errors.New("the function to edit with is nil")
		}
		selection, err := names.Select(paths)
		if err != nil {
			return err
		}
		if w.change.Branch, err = fullBranch(branch); err != nil {
			return err
		}
		w.client, w.editor = client, &editor{paths: selection, edit: edit}
		return w.run(ctx)
	})
	return w.result, err
}

// An editor works out a writer's change from the files that it will apply to.
type editor struct {
	paths names.Selection
	edit  func(Snapshot) (Change, error)
	saw   plumbing.Hash
}

// rework replaces the writer's change with the editor's for base.
func (w *writer) rework(ctx context.Context, base store.Snapshot) error {
	// While a push may yet land, to edit again could make the edit twice.
	if len(w.unsure) > 0 {
		if base.Hash != w.editor.saw {
			return ErrConflict
		}
		return nil
	}
	files, err := w.files(ctx, base, w.editor.paths)
	if err != nil {
		return err
	}
	c, err := w.editor.edit(files)
	switch {
	case err != nil:
		return err
	case c.Branch != "" || c.Parent != nil:
		return errors.New("the Change for Edit must leave Branch and Parent unset")
	}
	if c.Branch = w.change.Branch; c.touchesFiles() {
		c, err = c.checked()
	} else {
		c, err = c.withFullNames()
	}
	w.change, w.editor.saw = c, base.Hash
	return err
}
