package gitclone

import (
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// A start is where a change begins.
type start struct {
	tip      plumbing.Hash // of the branch; zero if it does not exist
	from     Ref           // what to build on; zero for nothing
	fromBase bool          // from is Change.Base
}

// chooseStart takes a change whose Branch is a full name. An edit is always shown something.
func chooseStart(refs *wire.Refs, c Change, editing bool) (s start, err error) {
	branch, exists := lookup(refs, c.Branch)
	switch s.tip = branch.Hash; {
	case c.Replace && c.Branch == refs.Default():
		return s, errReplaceTarget
	case c.Replace, !exists && c.Base != "":
		s.fromBase = true
		s.from, err = resolve(refs, c.Base)
	case exists:
		s.from = branch
	case editing, c.Parent == nil && len(c.Write) > 0:
		s.from, _ = resolve(refs, "") // zero if there is no default branch
	}
	return s, err
}

// sameStart says whether what was fetched for one change serves the next that an edit made.
func sameStart(asked, next Change, exists bool) bool {
	if next.Base == "" && !next.touchesFiles() {
		return true // it does nothing, wherever it starts
	}
	return asked.Replace == next.Replace && (asked.Base == next.Base || exists && !next.Replace)
}

// check says whether the branch is where the change expects it.
func (s start) check(c Change, lease *plumbing.Hash) error {
	branch := shortBranch(c.Branch)
	switch parent := c.Parent; {
	case c.Replace && *lease != s.tip:
		return fault.Because(ErrConflict, "another writer moved %s while it was being replaced; read it again", branch)
	case parent == nil, *parent == s.tip, s.fromBase && *parent == s.from.Commit:
		return nil
	case parent.IsZero():
		return fault.Because(ErrConflict, "the branch %s exists already; read it again", branch)
	case s.fromBase:
		return fault.Because(ErrConflict, "neither %s nor its Base %s is at %s any more; read it again", branch, shortBranch(c.Base), *parent)
	case s.tip.IsZero():
		return fault.Because(ErrConflict, "the branch %s does not exist; to start it from another, set Change.Base", branch)
	}
	return fault.Because(ErrConflict, "the branch %s is not at %s any more; read it again", branch, *c.Parent)
}
