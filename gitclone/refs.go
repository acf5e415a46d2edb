package gitclone

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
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
		return c.talk(ctx, uploadPack, func(s *session) error {
			head := defaultBranch(s.refs)
			for _, name := range slices.Sorted(maps.Keys(s.refs.References)) {
				ref, _ := lookup(s.refs, name)
				ref.Default = name == head
				refs = append(refs, ref)
			}
			return nil
		})
	})
	return refs, err
}

// Head returns the commit at the tip of a branch, and fetches nothing. An empty
// name means the default branch, and a full one such as refs/tags/v1 works too.
func (r *Remote) Head(ctx context.Context, branch string) (plumbing.Hash, error) {
	if !isDefault(branch) && !strings.HasPrefix(branch, "refs/") {
		branch = branchPrefix + branch
	}
	var ref Ref
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		return c.talk(ctx, uploadPack, func(s *session) (err error) {
			ref, err = resolve(s.refs, branch)
			return err
		})
	})
	return ref.Commit, err
}

func isDefault(name string) bool { return name == "" || name == "HEAD" }

func lookup(refs *packp.AdvRefs, name string) (Ref, bool) {
	hash, ok := refs.References[name]
	ref := Ref{Name: plumbing.ReferenceName(name), Hash: hash, Commit: hash}
	if peeled, ok := refs.Peeled[name]; ok {
		ref.Commit = peeled
	}
	return ref, ok
}

// defaultBranch returns the full name, or nothing if HEAD is detached or unborn.
func defaultBranch(refs *packp.AdvRefs) string {
	for _, symref := range refs.Capabilities.Get(capability.SymRef) {
		if name, ok := strings.CutPrefix(symref, "HEAD:"); ok && strings.HasPrefix(name, branchPrefix) && plumbing.ReferenceName(name).Validate() == nil {
			return name
		}
	}
	if refs.Head == nil {
		return ""
	}
	// An older server does not say, so like git we go by the commit.
	for _, name := range append([]string{"refs/heads/main", "refs/heads/master"}, branches(refs)...) {
		if refs.References[name] == *refs.Head {
			return name
		}
	}
	return ""
}

func branches(refs *packp.AdvRefs) []string {
	names := slices.Sorted(maps.Keys(refs.References))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, branchPrefix) })
}

// resolve finds what a user calls name. A commit's Ref has no Name, and is not
// known to exist.
func resolve(refs *packp.AdvRefs, name string) (Ref, error) {
	candidates := []string{name, branchPrefix + name, tagPrefix + name}
	switch {
	case refs.IsEmpty():
		return Ref{}, because(errors.Join(ErrEmptyRepository, ErrRefNotFound), "the repository is empty")
	case plumbing.IsHash(name) && !plumbing.NewHash(name).IsZero():
		return Ref{Hash: plumbing.NewHash(name), Commit: plumbing.NewHash(name)}, nil
	case isDefault(name):
		candidates = []string{defaultBranch(refs)}
	}
	for _, candidate := range candidates {
		if ref, ok := lookup(refs, candidate); ok {
			return ref, nil
		}
	}
	if isDefault(name) && refs.Head != nil {
		return Ref{Hash: *refs.Head, Commit: *refs.Head}, nil
	}
	what := fmt.Sprintf("there is no branch or tag %.200q", name)
	if short, ok := strings.CutPrefix(name, branchPrefix); ok {
		what = fmt.Sprintf("there is no branch %.200q", short)
	} else if isDefault(name) {
		what = "the server's default branch does not exist"
	}
	names := branches(refs)
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], branchPrefix)
	}
	return Ref{}, because(ErrRefNotFound, "%s; its branches include %q", what, names[:min(len(names), 5)])
}
