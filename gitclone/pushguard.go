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
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/internal/errs"
)

// A pushGuard refuses commits that would leak a secret or undo others' work, and finds
// the Git LFS objects that the others need.
type pushGuard struct {
	repo    *store.Repo
	sparse  *sparseClone   // nil if the clone is not sparse
	fetched *store.History // of what came from any server
	parsed  map[plumbing.Hash]*attributes.File
}

func newPushGuard(repo *store.Repo, sparse *sparseClone, fetched *store.History) *pushGuard {
	return &pushGuard{repo: repo, sparse: sparse, fetched: fetched, parsed: map[plumbing.Hash]*attributes.File{}}
}

// A guardError is the refusal of one commit.
type guardError struct {
	commit plumbing.Hash
	bases  []plumbing.Hash // of the push
	reason error
}

func (e *guardError) Error() string {
	return fmt.Sprintf("the commit %s is refused: %v", e.commit, e.reason)
}

func (e *guardError) Unwrap() error {
	return e.reason
}

// findings are what the guard has to say about one commit.
type findings struct {
	refusal    error
	lfsObjects []*lfs.Object
}

// check looks at the commits of a push. Commit dates decide which those are, so some may
// be in the server's history. It never blames one of these.
func (g *pushGuard) check(ctx context.Context, out store.Outgoing, server *store.History) ([]*lfs.Object, error) {
	var lfsObjects []*lfs.Object
	for _, commit := range out.Commits {
		found, err := g.inspect(ctx, commit, out.Objects)
		if err != nil {
			return nil, err
		}

		isHarmless := found.refusal == nil && len(found.lfsObjects) == 0
		if isHarmless || server.Contains(commit.Hash) {
			continue
		}

		if found.refusal != nil {
			return nil, &guardError{commit: commit.Hash, bases: out.Boundary, reason: found.refusal}
		}

		lfsObjects = append(lfsObjects, found.lfsObjects...)
	}

	return lfsObjects, nil
}

func (g *pushGuard) inspect(ctx context.Context, commit store.Commit, outgoing store.Set) (findings, error) {
	changes, err := g.changesOf(ctx, commit)
	if err != nil {
		return findings{}, err
	}

	found := findings{refusal: g.checkHidden(commit, changes)}
	tree := store.NewTree(g.repo, commit.Tree)
	matcher := g.matcherFor(tree)

	for _, change := range changes {
		if !store.IsRegular(change.New.Mode) || !outgoing[change.New.Hash] {
			continue
		}

		attrs, err := matcher.Match(change.Path)
		if err != nil {
			return findings{}, err
		}
		if err := g.inspectFile(&found, change.New, attrs.Filter()); err != nil {
			return findings{}, err
		}
	}

	if found.refusal != nil || len(found.lfsObjects) == 0 {
		return found, nil
	}

	err = g.checkLFSServer(tree, found.lfsObjects[0].Path)
	if errors.Is(err, errors.ErrUnsupported) {
		return findings{refusal: err}, nil
	}

	return found, err
}

// changesOf compares a commit with its first parent, or with nothing if the clone lacks that.
func (g *pushGuard) changesOf(ctx context.Context, commit store.Commit) ([]store.Change, error) {
	var parent store.Commit
	if len(commit.Parents) > 0 && g.repo.Has(commit.Parents[0]) {
		var err error
		parent, err = store.ReadCommit(g.repo, commit.Parents[0])
		if err != nil {
			return nil, err
		}
	}

	return store.Diff(ctx, g.repo, parent.Tree, commit.Tree, names.Selection{})
}

// checkHidden refuses a commit that was made here and changes a file that is not checked
// out. Merges rightly do, and only git makes them.
func (g *pushGuard) checkHidden(commit store.Commit, changes []store.Change) error {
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

		return fmt.Errorf("it changes %q, which this sparse clone has not checked out; after go-git's Reset, Checkout or Pull "+
			"that undoes others' work, so move a sparse clone with Remote.Checkout, or push with git if it is meant", change.Path)
	}

	return nil
}

// gitCryptHeader starts every file that git-crypt has encrypted.
const gitCryptHeader = "\x00GITCRYPT\x00"

func (g *pushGuard) inspectFile(found *findings, file store.Entry, filter string) error {
	isGitCrypt := strings.HasPrefix(filter, "git-crypt") // a named key has a suffix
	if filter != lfs.Filter && !isGitCrypt {
		return nil
	}

	start, err := store.ReadStart(g.repo, file.Hash, lfs.MaxPointerSize)
	if err != nil {
		return err
	}

	if isGitCrypt && len(start) > 0 && !bytes.HasPrefix(start, []byte(gitCryptHeader)) {
		found.refusal = errs.Newf(errors.ErrUnsupported, "it stores %q unencrypted, though .gitattributes gives that filter=git-crypt; commit it with git", file.Name)
	}
	if isGitCrypt || !lfs.IsPointer(start) {
		return nil
	}

	pointer, err := lfs.ParsePointer(start)
	if err != nil {
		found.refusal = fmt.Errorf("%q: %w", file.Name, err)
		return nil
	}

	found.lfsObjects = append(found.lfsObjects, &lfs.Object{Pointer: pointer, Path: file.Name, Open: openLocalLFS(g.repo, pointer)})

	return nil
}

// checkLFSServer refuses the LFS file at path if the commit or the clone names another server for it.
func (g *pushGuard) checkLFSServer(tree *store.Tree, path string) error {
	settings, err := g.repo.Config("lfs", "remote")
	if err != nil {
		return err
	}

	section := settings.Section("lfs")
	remote := settings.Section("remote").Subsection(origin)
	if section.HasOption("url") || section.HasOption("pushurl") || remote.HasOption("lfsurl") || remote.HasOption("lfspushurl") {
		return otherLFSServer(path, "the clone's config")
	}

	config, err := tree.File(lfs.ConfigFile)
	if err != nil {
		return err
	}

	return checkLFSConfig(g.repo, config, path)
}

func (g *pushGuard) matcherFor(tree *store.Tree) *attributes.Matcher {
	return attributes.NewMatcher(func(path string) (*attributes.File, error) {
		file, err := tree.File(path)
		if err != nil {
			return nil, err
		}

		if g.parsed[file.Hash] == nil {
			g.parsed[file.Hash], err = parseAttributes(g.repo, file)
		}

		return g.parsed[file.Hash], err
	})
}
