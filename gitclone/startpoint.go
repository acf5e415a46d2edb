package gitclone

import (
	"errors"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
)

// A startPoint is where a change begins.
type startPoint struct {
	tip      plumbing.Hash // of the branch; zero if it does not exist
	parent   Ref           // what to build on; zero for nothing
	fromBase bool          // parent is Change.Base
}

// defaultBranch returns the branch that a change goes to if it names none.
func defaultBranch(upload *wire.Upload, refs *wire.Refs) (string, error) {
	name := refs.Default()
	if name == "" {
		return "", errors.New("the server names no default branch; name the branch")
	}

	// Beside other branches, one that HEAD names and nobody has made is likely a mistake.
	_, err := findRef(upload, refs, "")
	if err != nil && !errors.Is(err, ErrEmptyRepository) {
		return "", fmt.Errorf("name the branch: %w", err)
	}

	return name, nil
}

// chooseStart takes a change whose Branch is a full name. An edit is always shown something.
func chooseStart(upload *wire.Upload, refs *wire.Refs, c Change, isEdit bool) (startPoint, error) {
	if c.Replace && c.Branch == refs.Default() {
		return startPoint{}, errReplaceTarget
	}

	branch, exists := lookup(refs, c.Branch)
	start := startPoint{tip: branch.Hash}
	mayCreateBranch := isEdit || c.Parent == nil && len(c.Write) > 0

	switch {
	case c.Replace, !exists && c.Base != "":
		base, err := findRef(upload, refs, c.Base)
		if err != nil {
			return start, fmt.Errorf("Change.Base: %w", err)
		}
		start.parent = base
		start.fromBase = true
	case exists:
		start.parent = branch
	case mayCreateBranch:
		start.parent, _ = resolveRef(refs, "") // zero if there is no default branch
	}

	return start, nil
}

// sameStart reports whether what was fetched for one change serves the next that an edit made.
func sameStart(previous, next Change, branchExists bool) bool {
	doesNothing := next.Base == "" && !next.touchesFiles()
	if doesNothing {
		return true
	}

	ignoresBase := branchExists && !next.Replace

	return previous.Replace == next.Replace && (previous.Base == next.Base || ignoresBase)
}

// check returns [ErrConflict] unless the branch is where the change expects it. lease is
// the tip that Replace may drop.
func (s startPoint) check(c Change, lease *plumbing.Hash) error {
	branch := shortBranch(c.Branch)
	if c.Replace && *lease != s.tip {
		return errs.Newf(ErrConflict, "another writer moved %s while it was being replaced; read it again", branch)
	}

	if c.Parent == nil {
		return nil
	}

	expected := *c.Parent

	switch {
	case expected == s.tip, s.fromBase && expected == s.parent.Commit:
		return nil
	case expected.IsZero():
		return errs.Newf(ErrConflict, "the branch %s exists already; read it again", branch)
	case s.fromBase:
		return errs.Newf(ErrConflict, "neither %s nor its Base %s is at %s any more; read it again", branch, shortBranch(c.Base), expected)
	case s.tip.IsZero():
		return errs.Newf(ErrConflict, "the branch %s does not exist; to start it from another, set Change.Base", branch)
	}

	return errs.Newf(ErrConflict, "the branch %s is not at %s any more; read it again", branch, expected)
}
