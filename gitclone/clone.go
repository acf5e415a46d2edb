package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/memfs"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
)

// CloneOptions adjust [Remote.Clone]. The zero value clones every branch and tag
// with all history, and checks out the default branch.
type CloneOptions struct {
	// Ref is the one thing to clone: a branch, a tag, a commit's full hash, or
	// a full name such as refs/pull/1/head. A branch comes before a tag of the
	// same name. Anything but a branch leaves HEAD detached.
	Ref string
	// Depth, if not zero, is how many commits to fetch, and of one ref only. A
	// commit that is no ref's tip comes with all history from a server that
	// gives out only tips.
	Depth int
	// Paths, if set, checks out only these folders or files, as a sparse checkout.
	// Each is a path from the root, such as "clusters/a" or "./clusters/a/", and
	// "." is everything. The objects of the other paths are still fetched.
	// To move such a clone to another commit, use git or clone again: go-git leaves
	// the other paths behind, and [Remote.Push] refuses a commit that would undo them.
	Paths []string
	// Submodules clones them too, and theirs. One on the same scheme, host and
	// port uses the Remote's Config. Any other gets no credentials, unless
	// SubmoduleConfig is set to choose a Config for it. One that has
	// "update = none", or lies outside Paths, is left out.
	Submodules      bool
	SubmoduleConfig ConfigFunc `json:"-"`
	// Progress, if set, gets the server's progress meter.
	Progress io.Writer `json:"-"`
}

// Clone makes a clone in dir, which must be empty or not exist. If it fails, it
// removes what it created and nothing else. If it is killed, the next Clone into
// dir does that.
//
// The clone's origin is the URL as given, less any credentials, so git works in
// it. Its own Fetch and Push methods are plain go-git: give them [NewAuth], or
// use [Remote.Fetch] and [Remote.Push].
func (r *Remote) Clone(ctx context.Context, dir string, o CloneOptions) (repo *git.Repository, err error) {
	err = r.call(ctx, func(ctx context.Context, c *client) error {
		dir, err := store.FillFolder(dir, func(staging string) error {
			return c.clone(ctx, diskStorage(osfs.New(filepath.Join(staging, git.GitDirName))), osfs.New(staging), o, 0)
		})
		if err == nil {
			repo, err = git.PlainOpen(dir)
		}
		return err
	})
	return repo, err
}

// CloneInMemory is [Remote.Clone] with the objects and the worktree in memory.
func (r *Remote) CloneInMemory(ctx context.Context, o CloneOptions) (repo *git.Repository, err error) {
	err = r.call(ctx, func(ctx context.Context, c *client) error {
		storer, worktree := memory.NewStorage(), memfs.New()
		if err := c.clone(ctx, storer, worktree, o, 0); err != nil {
			return err
		}
		repo, err = git.Open(storer, worktree)
		return err
	})
	return repo, err
}

func diskStorage(files billy.Filesystem) *filesystem.Storage {
	return filesystem.NewStorage(files, cache.NewObjectLRUDefault())
}

func (c *client) clone(ctx context.Context, storer storage.Storer, worktree billy.Filesystem, o CloneOptions, nesting int) error {
	if o.Depth < 0 {
		return errors.New("CloneOptions.Depth is negative")
	}
	selection, err := names.Select(o.Paths)
	if err != nil {
		return fmt.Errorf("CloneOptions.Paths: %w", err)
	}
	if _, err := git.Init(storer, worktree); err != nil {
		return err
	}
	modules, err := c.fill(ctx, storer, worktree, o, selection)
	if err != nil {
		return err
	}
	return c.cloneSubmodules(ctx, storer, worktree, modules, o, nesting)
}

// fill fetches into a new repository and checks it out. It returns the submodules to clone.
func (c *client) fill(ctx context.Context, storer storage.Storer, worktree billy.Filesystem, o CloneOptions, selection names.Selection) (modules []submodule, err error) {
	repo, err := store.Open(ctx, storer, c.config.maxMemory())
	if err != nil {
		return nil, err
	}
	defer repo.Close()
	f := &fetch{repo: repo, cloning: true, options: FetchOptions{Ref: o.Ref, Depth: o.Depth, Progress: o.Progress}}
	if isDefault(o.Ref) && o.Depth == 0 {
		f.specs = []names.RefSpec{allBranches}
	}
	if err := f.receive(ctx, c.server); err != nil {
		return nil, err
	}
	started := time.Now()
	if err := repo.CheckOut(worktree, f.commit.Tree, selection); err != nil {
		return nil, fmt.Errorf("checking out %s: %w", f.commit.Hash, err)
	}
	c.log().DebugContext(ctx, "gitclone: checked out", "commit", f.commit.Hash.String(), "took", time.Since(started))
	if o.Submodules {
		if modules, err = listSubmodules(ctx, repo, f.commit.Tree, selection); err != nil {
			return nil, fmt.Errorf(".gitmodules: %w", err)
		}
	}
	if _, err := f.keep(); err != nil {
		return nil, err
	}
	return modules, c.setUp(storer, f, selection)
}

// setUp writes the HEAD, branch and settings that git clone would.
func (c *client) setUp(storer storage.Storer, f *fetch, selection names.Selection) error {
	settings, err := storer.Config()
	if err != nil {
		return err
	}
	name, spec := f.ref.Name, allBranches
	if f.specs == nil && name != "" {
		spec.From, spec.To = name.String(), localName(name.String())
	}
	settings.Remotes[origin] = &config.RemoteConfig{Name: origin, URLs: []string{c.url.String()}, Fetch: []config.RefSpec{config.RefSpec("+" + spec.From + ":" + spec.To)}}
	for _, path := range selection {
		settings.Raw.Section("core").SetOption("sparseCheckout", "true")
		settings.Raw.Section(sparseSection).AddOption(sparseOption, path)
	}
	refs := []*plumbing.Reference{plumbing.NewHashReference(plumbing.HEAD, f.commit.Hash)}
	if name.IsBranch() {
		// go-git would refuse to open a clone whose settings name a branch such as -x.
		if short := shortBranch(name.String()); name.Validate() == nil {
			settings.Branches[short] = &config.Branch{Name: short, Remote: origin, Merge: name}
		}
		refs = []*plumbing.Reference{plumbing.NewHashReference(name, f.commit.Hash), plumbing.NewSymbolicReference(plumbing.HEAD, name)}
		if isDefault(f.options.Ref) {
			refs = append(refs, plumbing.NewSymbolicReference(trackingPrefix+"HEAD", plumbing.ReferenceName(localName(name.String()))))
		}
	}
	for _, ref := range refs {
		if err := storer.SetReference(ref); err != nil {
			return err
		}
	}
	return storer.SetConfig(settings)
}
