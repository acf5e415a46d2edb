package gitclone

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync"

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
	// Submodules clones them too, and theirs. One on the same scheme, host and
	// port uses the Remote's Config. Any other gets no credentials, unless
	// SubmoduleConfig is set to choose a Config for it.
	Submodules      bool
	SubmoduleConfig ConfigFunc `json:"-"`
	// Progress, if set, gets the server's progress meter.
	Progress io.Writer `json:"-"`
}

// Clone makes a clone in dir, which must be empty or not exist. If it fails, it
// removes what it created and nothing else.
//
// The clone's origin is the URL as given, less any credentials, so git works in
// it. Its own Fetch and Push methods are plain go-git: give them [NewAuth], or
// use [Remote.Fetch] and [Remote.Commit].
func (r *Remote) Clone(ctx context.Context, dir string, o CloneOptions) (repo *git.Repository, err error) {
	err = r.call(ctx, func(ctx context.Context, c *client) error {
		dir, err := fillFolder(dir, func(staging string) error {
			store := diskStorage(osfs.New(filepath.Join(staging, git.GitDirName)))
			defer store.Close()
			return c.clone(ctx, store, osfs.New(staging), o, 0)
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
		store, worktree := memory.NewStorage(), memfs.New()
		if err := c.clone(ctx, store, worktree, o, 0); err != nil {
			return err
		}
		repo, err = git.Open(store, worktree)
		return err
	})
	return repo, err
}

// diskStorage keeps its packs open, which is faster, so it must be closed.
func diskStorage(files billy.Filesystem) *filesystem.Storage {
	return filesystem.NewStorageWithOptions(files, cache.NewObjectLRUDefault(), filesystem.Options{KeepDescriptors: true})
}

func (c *client) clone(ctx context.Context, store storage.Storer, worktree billy.Filesystem, o CloneOptions, nesting int) error {
	if o.Depth < 0 {
		return errors.New("CloneOptions.Depth is negative")
	}
	repo, err := git.Init(store, worktree)
	if err != nil {
		return err
	}
	disk, onDisk := store.(*filesystem.Storage)
	var f *fetch
	var report Report
	err = c.talk(ctx, uploadPack, func(s *session) (err error) {
		f = &fetch{store: store, options: FetchOptions{Depth: o.Depth, Progress: o.Progress}, maxMemory: c.config.maxMemory()}
		if f.ref, err = resolve(s.refs, o.Ref); err != nil {
			return err
		}
		if isDefault(o.Ref) && o.Depth == 0 {
			f.specs, f.allTags, f.leaveHistory = []config.RefSpec{allBranches}, true, onDisk
		}
		report, err = f.run(s)
		return err
	})
	if err != nil {
		return err
	}
	if err := c.setUp(store, f, report.Commit, isDefault(o.Ref)); err != nil {
		return err
	}
	// Nobody sees the folder until both are done, so they may overlap.
	var walk sync.WaitGroup
	var incomplete error
	if f.leaveHistory {
		walk.Go(func() {
			own := diskStorage(disk.Filesystem()) // a Storage is not safe to share
			defer own.Close()
			incomplete = f.history(own)
		})
	}
	err = c.checkOut(ctx, store, worktree, report.Commit)
	walk.Wait()
	if err := cmp.Or(incomplete, err); err != nil {
		return err
	}
	if o.Submodules {
		return c.cloneSubmodules(ctx, repo, worktree, report.Commit, o, nesting)
	}
	return nil
}

// setUp writes the HEAD, branch and settings that git clone would.
func (c *client) setUp(store storage.Storer, f *fetch, commit plumbing.Hash, isDefault bool) error {
	settings, err := store.Config()
	if err != nil {
		return err
	}
	name, spec := f.ref.Name, allBranches
	if f.specs == nil && name != "" {
		spec = config.RefSpec("+" + name + ":" + localName(name))
	}
	settings.Remotes[origin] = &config.RemoteConfig{Name: origin, URLs: []string{c.location.String()}, Fetch: []config.RefSpec{spec}}
	refs := []*plumbing.Reference{plumbing.NewHashReference(plumbing.HEAD, commit)}
	if name.IsBranch() {
		short := strings.TrimPrefix(name.String(), branchPrefix)
		settings.Branches[short] = &config.Branch{Name: short, Remote: origin, Merge: name}
		refs = []*plumbing.Reference{plumbing.NewHashReference(name, commit), plumbing.NewSymbolicReference(plumbing.HEAD, name)}
		if isDefault {
			refs = append(refs, plumbing.NewSymbolicReference(trackingPrefix+"HEAD", localName(name)))
		}
	}
	for _, ref := range refs {
		if err := store.SetReference(ref); err != nil {
			return err
		}
	}
	return store.SetConfig(settings)
}
