package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// Edit reads paths on a branch as [Remote.Read] does, and commits the Change that
// edit makes of them as [Remote.Commit] does. When another writer gets in first,
// it waits a moment and calls edit again with their files, so no update is lost.
// The last call's Change is the one that counts, and an error from edit ends it.
// A path that does not exist is simply absent from the Snapshot.
//
// Spell paths as the Snapshot does, without a leading "./". The Change may create files
// anywhere, but to replace one that lies outside paths is [ErrInvalidPath].
//
// An empty branch name means the default branch. A branch that does not exist is
// read, and then created, from the default branch, or from nothing if there is
// none; a Change with nothing in Write does not create it. The zero Change does
// nothing. Leave Branch and Parent unset, and do not call r from edit. If the
// Change builds on a [Change.Base] that edit was not shown, edit is called again
// with that commit's files.
//
// Two writers who make the same edit in the same second make the very same commit. So if
// the server's answer to a push is lost, the commit on the branch proves nothing, and the
// error is [ErrUnconfirmed]. An edit that does nothing when repeated can just be run again.
func (r *Remote) Edit(ctx context.Context, branch string, paths []string, edit func(Snapshot) (Change, error)) (Result, error) {
	var result Result
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		if edit == nil {
			return errors.New("the function to edit with is nil")
		}

		selection, err := selectToEdit(paths)
		if err != nil {
			return err
		}

		fullName, err := fullBranch(branch)
		if err != nil {
			return err
		}

		w := &writer{client: c, change: Change{Branch: fullName}, editor: &editor{paths: selection, spelled: paths, edit: edit}}
		result, err = w.run(ctx)

		return err
	})

	return result, err
}

// selectToEdit refuses "./a". An edit that looked for it under that name would find
// nothing, and take the file for empty.
func selectToEdit(paths []string) (names.Selection, error) {
	for _, path := range paths {
		if strings.HasPrefix(path, "./") {
			return names.Selection{}, names.CheckPath(path)
		}
	}

	return names.Select(paths)
}

// An editor works out a writer's change from the files that it will apply to.
type editor struct {
	paths   names.Selection
	spelled []string // the paths as the caller gave them
	edit    func(Snapshot) (Change, error)
	shown   plumbing.Hash // the commit that edit last saw
}

// maxBaseChanges bounds the calls of an edit that keeps asking for another Base.
const maxBaseChanges = 5

// edit sets the writer's change, and returns the state that it applies to. That is
// another than the one given if the change names a Base.
func (w *writer) edit(ctx context.Context, state branchState) (branchState, error) {
	for round := range maxBaseChanges {
		previous := w.change
		if round == 0 || state.base.Hash != w.editor.shown {
			if err := w.callEditor(ctx, state); err != nil {
				return state, err
			}
		}

		if sameStart(previous, w.change, !state.tip.IsZero()) {
			return state, nil
		}

		state.source.upload.Reset()

		var err error
		state, err = w.readBranch(ctx, state.source.upload)
		if err != nil {
			return state, err
		}
	}

	return state, fmt.Errorf("the edit asked for another Base each of the %d times that it was called", maxBaseChanges)
}

func (w *writer) callEditor(ctx context.Context, state branchState) error {
	// While a push may yet land, to edit again could make the edit twice.
	if _, inFlight := w.loop.InFlight(w.change.Branch); inFlight {
		if state.base.Hash != w.editor.shown {
			return ErrConflict
		}

		return nil
	}

	files, err := w.filesToEdit(ctx, state)
	if err != nil {
		return err
	}

	state.source.upload.Close() // the server need not wait for the caller

	change, err := w.editor.edit(files)
	if err != nil {
		return err
	}
	if change.Branch != "" || change.Parent != nil {
		return errors.New("the Change for Edit must leave Branch and Parent unset")
	}

	change.Branch = w.change.Branch
	if change.touchesFiles() {
		err = change.normalize()
	} else {
		err = change.expandBranches()
	}

	if err != nil {
		return err
	}

	w.change = change
	w.editor.shown = state.base.Hash

	return nil
}

func (w *writer) filesToEdit(ctx context.Context, state branchState) (Snapshot, error) {
	if state.base.Hash.IsZero() {
		return Snapshot{Files: map[string]File{}}, nil
	}

	files, unreadable, err := w.readFiles(ctx, state.source, w.editor.paths)
	if err != nil {
		return Snapshot{}, w.retryIfGone(err)
	}

	for _, path := range w.editor.spelled {
		name, hasSlash := strings.CutSuffix(path, "/")
		if _, isFile := files.Files[name]; hasSlash && isFile {
			return Snapshot{}, errs.Newf(ErrInvalidPath, "the path %q is a file; drop the final slash", path)
		}
	}

	unreadable = slices.DeleteFunc(unreadable, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })

	return files, errors.Join(unreadable...)
}

// checkWrites refuses to replace a file that the edit was not shown, and so took for absent.
func (e *editor) checkWrites(base store.Snapshot, change Change) error {
	if base.Hash.IsZero() {
		return nil
	}

	tree := store.NewTree(base, base.Tree)
	for _, path := range slices.Sorted(maps.Keys(change.Write)) {
		if e.paths.Covers(path) {
			continue
		}

		entry, err := tree.Nearest(path)
		if err != nil {
			return err
		}
		if entry.Name == path && entry.Mode != filemode.Dir {
			return errs.Newf(ErrInvalidPath, "the edit would replace %q without having read it; add it to the paths", path)
		}
	}

	return nil
}
