package gitclone

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// A Ref is a branch, a tag or another name on the server.
type Ref struct {
	Name plumbing.ReferenceName // in full, such as refs/heads/main
	Hash plumbing.Hash
	// Commit is Hash, except that for an annotated tag it is what was tagged.
	Commit plumbing.Hash
	// Default marks the branch that the server's HEAD names.
	Default bool
}

// List returns the server's refs, sorted by name. An empty repository has none.
func (r *Remote) List(ctx context.Context) (refs []Ref, err error) {
	err = r.call(ctx, func(ctx context.Context, c *client) error {
		u := c.server.Upload(ctx)
		defer u.Close()
		all, err := u.Poll()
		if err != nil {
			return err
		}
		head := all.Default()
		for _, name := range all.Under("") {
			ref, _ := lookup(all, name)
			ref.Default = name == head
			refs = append(refs, ref)
		}
		return nil
	})
	return refs, err
}

// Head returns the commit at the tip of a branch, and fetches nothing. An empty
// name means the default branch, and a full one such as refs/tags/v1 works too.
func (r *Remote) Head(ctx context.Context, branch string) (plumbing.Hash, error) {
	if !isDefault(branch) && !strings.HasPrefix(branch, "refs/") {
		branch = names.Branches + branch
	}
	var ref Ref
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		u := c.server.Upload(ctx)
		defer u.Close()
		refs, err := u.Poll(prefixesFor(branch)...)
		if err == nil {
			ref, err = find(u, refs, branch)
		}
		return err
	})
	return ref.Commit, err
}

func isDefault(name string) bool { return name == "" || name == "HEAD" }

func shortBranch(name string) string { return strings.TrimPrefix(name, names.Branches) }

// candidates lists the full names that a user may mean, the likeliest first.
func candidates(name string) []string {
	return []string{name, names.Branches + name, names.Tags + name}
}

// prefixesFor returns what to list so that resolve can find each of these names.
// HEAD is always among them, since no prefix at all would list everything.
func prefixesFor(wanted ...string) []string {
	prefixes := []string{"HEAD"}
	for _, name := range wanted {
		if isDefault(name) || plumbing.IsHash(name) {
			continue
		}
		for _, candidate := range candidates(name) {
			if names.ValidRef(candidate) {
				prefixes = append(prefixes, candidate)
			}
		}
	}
	return prefixes
}

// locateRef lists what is needed to find name, and any further prefixes.
func locateRef(u *wire.Upload, name string, further ...string) (*wire.Refs, Ref, error) {
	refs, err := u.Refs(append(prefixesFor(name), further...)...)
	if err != nil {
		return nil, Ref{}, err
	}
	ref, err := find(u, refs, name)
	return refs, ref, err
}

// find is resolve for a list that may be narrowed. Before it fails it lists more,
// to say what there is and whether the repository is empty.
func find(u *wire.Upload, refs *wire.Refs, name string) (Ref, error) {
	ref, err := resolve(refs, name)
	if err == nil || refs.Complete {
		return ref, err
	}
	if refs, err = u.Refs(append(prefixesFor(name, shortBranch(name)), names.Branches)...); err == nil && refs.Empty() {
		refs, err = u.Refs()
	}
	if err != nil {
		return Ref{}, err
	}
	return resolve(refs, name)
}

func lookup(refs *wire.Refs, name string) (Ref, bool) {
	hash, ok := refs.Tips[name]
	return Ref{Name: plumbing.ReferenceName(name), Hash: hash, Commit: refs.Commit(name)}, ok
}

// resolve finds what a user calls name. A commit's Ref has no Name, and is not
// known to exist.
func resolve(refs *wire.Refs, name string) (Ref, error) {
	tried := candidates(name)
	switch {
	case refs.Empty():
		return Ref{}, fault.Because(errors.Join(ErrEmptyRepository, ErrRefNotFound), "the repository is empty")
	case plumbing.IsHash(name) && !plumbing.NewHash(name).IsZero():
		return Ref{Hash: plumbing.NewHash(name), Commit: plumbing.NewHash(name)}, nil
	case isDefault(name):
		tried = []string{refs.Default()}
	}
	for _, candidate := range tried {
		if ref, ok := lookup(refs, candidate); ok {
			ref.Default = candidate == refs.Default()
			return ref, nil
		}
	}
	if isDefault(name) && !refs.Head.IsZero() {
		return Ref{Hash: refs.Head, Commit: refs.Head}, nil
	}
	what := fmt.Sprintf("there is no branch or tag %.200q", name)
	if short, ok := strings.CutPrefix(name, names.Branches); ok {
		what = fmt.Sprintf("there is no branch %.200q", short)
		if _, ok := refs.Tips[names.Tags+short]; ok {
			what += fmt.Sprintf(" (for the tag, write %q)", names.Tags+short)
		}
	} else if isDefault(name) {
		what = "the server's default branch does not exist"
	}
	branches := refs.Under(names.Branches)
	for i := range branches {
		branches[i] = shortBranch(branches[i])
	}
	return Ref{}, fault.Because(ErrRefNotFound, "%s; its branches include %q", what, branches[:min(len(branches), 5)])
}
