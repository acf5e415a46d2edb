package gitclone

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/attributes"
	"github.com/latchkey/latchkey/gitclone/internal/lfs"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// A pushGuard refuses commits that would leak a secret, break a file or undo others' work.
type pushGuard struct {
	objects pack.Objects
	sparse  *sparseClone   // nil if the clone is not sparse
	fetched *store.History // of what came from any server
	parsed  map[plumbing.Hash]*attributes.File
}

func newPushGuard(objects pack.Objects, sparse *sparseClone, fetched *store.History) *pushGuard {
	return &pushGuard{objects: objects, sparse: sparse, fetched: fetched, parsed: map[plumbing.Hash]*attributes.File{}}
}

// A guardError is the refusal of one commit.
type guardError struct {
	commit plumbing.Hash
	bases  []plumbing.Hash // of the push
	reason error
}

func (e *guardError) Error() string {
	return fmt.Sprintf("the commit %s %v", e.commit, e.reason)
}

func (e *guardError) Unwrap() error {
	return e.reason
}

// check looks at the commits of a push. Commit dates decide which those are, so some may
// be in the server's history. It never blames one of these.
func (g *pushGuard) check(ctx context.Context, out store.Outgoing, server *store.History) error {
	for _, commit := range out.Commits {
		changes, err := g.changesOf(ctx, commit)
		if err != nil {
			return err
		}

		reason, err := g.findUnfiltered(commit, changes, out.Objects)
		if err != nil {
			return err
		}
		if reason == nil {
			reason = g.findHidden(commit, changes)
		}

		if reason != nil && !server.Contains(commit.Hash) {
			return &guardError{commit: commit.Hash, bases: out.Boundary, reason: reason}
		}
	}

	return nil
}

// changesOf compares a commit with its first parent, or with nothing if the clone lacks that.
func (g *pushGuard) changesOf(ctx context.Context, commit store.Commit) ([]store.Change, error) {
	var parent store.Commit
	if len(commit.Parents) > 0 && g.objects.Has(commit.Parents[0]) {
		var err error
		parent, err = store.ReadCommit(g.objects, commit.Parents[0])
		if err != nil {
			return nil, err
		}
	}

	return store.Diff(ctx, g.objects, parent.Tree, commit.Tree, names.Selection{})
}

// findHidden returns the reason to refuse a commit that was made here and changes a file that
// is not checked out. Merges rightly do, and only git makes them.
func (g *pushGuard) findHidden(commit store.Commit, changes []store.Change) error {
	if g.sparse == nil || len(commit.Parents) != 1 {
		return nil
	}

	for _, change := range changes {
		if !g.sparse.hides(change.Path) {
			continue
		}
		if g.fetched.Contains(commit.Hash) {
			return nil
		}

		return fmt.Errorf("changes %q, which this sparse clone has not checked out; "+
			"after go-git's Reset, Checkout or Pull that undoes others' work, so clone again, or push with git if it is meant", change.Path)
	}

	return nil
}

// gitCryptHeader starts every file that git-crypt has encrypted.
const gitCryptHeader = "\x00GITCRYPT\x00"

// findUnfiltered returns the reason to refuse a commit whose new files lack what their filters do.
func (g *pushGuard) findUnfiltered(commit store.Commit, changes []store.Change, outgoing store.Set) (reason, err error) {
	matcher := g.matcherFor(commit)

	for _, change := range changes {
		if !store.IsRegular(change.New.Mode) || !outgoing[change.New.Hash] {
			continue
		}

		attrs, err := matcher.Match(change.Path)
		if err != nil {
			return nil, err
		}

		filter := attrs.Filter()
		isGitCrypt := strings.HasPrefix(filter, "git-crypt") // a named key has a suffix
		if filter != lfs.Filter && !isGitCrypt {
			continue
		}

		start, err := store.ReadStart(g.objects, change.New.Hash, lfs.MaxPointerSize)
		if err != nil {
			return nil, err
		}

		if isGitCrypt && len(start) > 0 && !bytes.HasPrefix(start, []byte(gitCryptHeader)) {
			return errs.Newf(errors.ErrUnsupported, "stores %q unencrypted, though .gitattributes gives it filter=git-crypt; commit it with git", change.Path), nil
		}
		if filter == lfs.Filter && lfs.IsPointer(start) {
			return errs.Newf(errors.ErrUnsupported, "keeps %q in Git LFS, which gitclone does not implement; push with git", change.Path), nil
		}
	}

	return nil, nil
}

func (g *pushGuard) matcherFor(commit store.Commit) *attributes.Matcher {
	tree := store.NewTree(g.objects, commit.Tree)

	return attributes.NewMatcher(func(path string) (*attributes.File, error) {
		file, err := tree.File(path)
		if err != nil {
			return nil, err
		}

		if g.parsed[file.Hash] == nil {
			g.parsed[file.Hash], err = parseAttributes(g.objects, file)
		}

		return g.parsed[file.Hash], err
	})
}
