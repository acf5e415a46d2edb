package gitclone

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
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
//
// With prefixes, such as "refs/tags/" or "refs/heads/release-", it returns only the refs
// whose full names start with one. A server that speaks version 2 of Git's protocol then
// sends no others.
func (r *Remote) List(ctx context.Context, prefixes ...string) ([]Ref, error) {
	var listed []Ref
	err := r.call(ctx, func(ctx context.Context, c *client) (err error) {
		listed, err = c.list(ctx, prefixes)
		return err
	})

	return listed, err
}

func (c *client) list(ctx context.Context, prefixes []string) ([]Ref, error) {
	for _, prefix := range prefixes {
		if !names.ValidRef(prefix + "x") {
			return nil, fmt.Errorf("%.200q is not the start of a ref's full name, such as refs/tags/", prefix)
		}
	}

	upload := c.server.Upload(ctx)
	defer upload.Close()

	asked := prefixes
	if len(prefixes) > 0 {
		asked = append([]string{"HEAD"}, prefixes...) // to learn of the default branch
	}

	refs, err := upload.Poll(asked...)
	if err != nil {
		return nil, err
	}

	var listed []Ref
	defaultBranch := refs.Default()
	for _, name := range refs.Under("") {
		startsName := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if len(prefixes) > 0 && !slices.ContainsFunc(prefixes, startsName) {
			continue
		}

		ref, _ := lookup(refs, name)
		ref.Default = name == defaultBranch
		listed = append(listed, ref)
	}

	return listed, nil
}

// Head returns the commit at the tip of a branch. It asks the server every time, and
// fetches no objects. An empty name means the default branch, and a full one such as
// refs/tags/v1 works too.
func (r *Remote) Head(ctx context.Context, branch string) (plumbing.Hash, error) {
	if !isDefault(branch) && !strings.HasPrefix(branch, "refs/") {
		branch = names.Branches + branch
	}

	var ref Ref
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		upload := c.server.Upload(ctx)
		defer upload.Close()

		refs, err := upload.Poll(prefixesFor(branch)...)
		if err != nil {
			return err
		}

		ref, err = findRef(upload, refs, branch)

		return err
	})

	return ref.Commit, err
}

func isDefault(name string) bool {
	return name == "" || name == "HEAD"
}

func shortBranch(name string) string {
	return strings.TrimPrefix(name, names.Branches)
}

// candidates lists the full names that a user may mean, the likeliest first.
func candidates(name string) []string {
	return []string{name, names.Branches + name, names.Tags + name}
}

// prefixesFor returns what to list so that resolveRef can find each of these names.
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

// A source is a ref of the server's, with the means to fetch it.
type source struct {
	upload *wire.Upload
	refs   *wire.Refs
	ref    Ref
}

// locate lists what is needed to find name.
func locate(upload *wire.Upload, name string) (source, error) {
	refs, err := upload.Refs(prefixesFor(name)...)
	if err != nil {
		return source{}, err
	}

	ref, err := findRef(upload, refs, name)

	return source{upload: upload, refs: refs, ref: ref}, err
}

// fetch sends a request that wants s.ref, perhaps among others.
func (s source) fetch(request wire.Fetch, sink wire.Sink) (wire.ShallowUpdate, error) {
	if s.ref.Name != "" || s.ref.Hash.IsZero() {
		return s.upload.Fetch(request, sink)
	}

	return s.upload.FetchCommit(s.refs, s.ref.Hash, request, sink)
}

// findRef is resolveRef for a list that may be narrowed. Before it fails it lists more,
// to say what there is and whether the repository is empty.
func findRef(upload *wire.Upload, refs *wire.Refs, name string) (Ref, error) {
	ref, err := resolveRef(refs, name)
	if err == nil || refs.Complete {
		return ref, err
	}

	refs, err = upload.Refs(append(prefixesFor(name, shortBranch(name)), names.Branches)...)
	if err == nil && refs.Empty() {
		refs, err = upload.Refs()
	}
	if err != nil {
		return Ref{}, err
	}

	return resolveRef(refs, name)
}

func lookup(refs *wire.Refs, name string) (Ref, bool) {
	hash, ok := refs.Tips[name]

	return Ref{Name: plumbing.ReferenceName(name), Hash: hash, Commit: refs.Commit(name)}, ok
}

// commitRef stands for a commit that is asked for by its hash. It has no Name.
func commitRef(hash plumbing.Hash) Ref {
	return Ref{Hash: hash, Commit: hash}
}

// resolveRef finds what a user calls name. A hash is not checked against the server.
func resolveRef(refs *wire.Refs, name string) (Ref, error) {
	if refs.Empty() {
		return Ref{}, errs.Newf(errors.Join(ErrEmptyRepository, ErrRefNotFound), "the repository is empty")
	}
	if plumbing.IsHash(name) && !plumbing.NewHash(name).IsZero() {
		return commitRef(plumbing.NewHash(name)), nil
	}

	fullNames := candidates(name)
	if isDefault(name) {
		fullNames = []string{refs.Default()}
	}

	for _, fullName := range fullNames {
		if ref, ok := lookup(refs, fullName); ok {
			ref.Default = fullName == refs.Default()
			return ref, nil
		}
	}

	if headIsDetached := !refs.Head.IsZero(); headIsDetached && isDefault(name) {
		return commitRef(refs.Head), nil
	}

	return Ref{}, refNotFound(refs, name)
}

func refNotFound(refs *wire.Refs, name string) error {
	problem := fmt.Sprintf("there is no branch or tag %.200q", name)
	if isDefault(name) {
		problem = "the server's default branch does not exist"
	}

	if short, isBranch := strings.CutPrefix(name, names.Branches); isBranch {
		problem = fmt.Sprintf("there is no branch %.200q", short)
		if _, isTag := refs.Tips[names.Tags+short]; isTag {
			problem += fmt.Sprintf(" (for the tag, write %q)", names.Tags+short)
		}
	}

	branches := refs.Under(names.Branches)
	branches = branches[:min(len(branches), 5)]
	for i, branch := range branches {
		branches[i] = shortBranch(branch)
	}

	return errs.Newf(ErrRefNotFound, "%s; its branches include %q", problem, branches)
}

// serverHas asks the server for a commit that it may not list. bases are commits behind
// that one, which the server need not send.
func (c *client) serverHas(ctx context.Context, commit plumbing.Hash, bases []plumbing.Hash) (bool, error) {
	upload := c.server.Upload(ctx)
	defer upload.Close()

	s, err := locate(upload, commit.String())
	if err == nil {
		request := wire.Fetch{Wants: []plumbing.Hash{commit}, Haves: bases, Depth: 1, Filter: wire.NoTrees, Last: true}
		_, err = s.fetch(request, store.Snapshot{}.Receiver(ctx, c.config.maxMemory()))
	}

	if errors.Is(err, ErrRefNotFound) {
		return false, nil
	}

	return err == nil, err
}
