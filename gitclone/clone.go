package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"time"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
)

// CloneOptions adjust [Remote.Clone]. The zero value clones every branch and tag
// with all history, and checks out the default branch.
type CloneOptions struct {
	// Ref is the one thing to clone: a branch, a tag, a commit's full hash, or
	// a full name such as refs/pull/1/head. A branch comes before a tag of the
	// same name. Anything but a branch leaves HEAD detached.
	Ref string
	// OnBranch, if set, is a branch whose history must hold the commit that Ref names by
	// its hash, or else the error is [ErrRefNotFound]. A * matches any part of a name.
	// Hosted servers give out the commits of forks and pull requests too, and this keeps
	// one from passing as the repository's own. Unless the commit is a tip, all history
	// of those branches is fetched.
	OnBranch string
	// Depth, if not zero, is how many commits to fetch, and of one ref only. A
	// commit that is no ref's tip comes with all history from a server that
	// gives out only tips.
	Depth int
	// Paths, if set, checks out only these folders or files, as a sparse checkout.
	// Each is a path from the root, such as "clusters/a" or "./clusters/a/", and
	// "." is everything. As with git, a path need not exist yet.
	//
	// Move such a clone with [Remote.Checkout] or git: go-git leaves
	// the other paths behind, and [Remote.Push] refuses a commit that would undo them.
	Paths []string
	// Partial fetches only the contents that are checked out, as git clone
	// --filter=blob:none does. git and [Remote.Checkout] fetch others when they need them,
	// and go-git cannot. A server that does not allow this gives an ordinary clone.
	Partial bool
	// Submodules clones them too, and theirs. One on the same scheme, host and
	// port uses the Remote's Config. Any other gets no credentials, unless
	// SubmoduleConfig is set to choose a Config for it. One that has
	// "update = none", or lies outside Paths, is left out.
	Submodules      bool
	SubmoduleConfig ConfigFunc `json:"-"`
	// Progress, if set, gets the server's progress meter.
	Progress io.Writer `json:"-"`
}

// Clone makes a clone in dir, which must be empty or not exist. It works in a hidden
// folder inside dir, and moves the result up. If it fails, it removes what it created
// and nothing else. If it is killed, the next Clone into dir does that.
//
// The clone's origin is the URL as given, less any credentials, so git works in
// it. Its own Fetch and Push methods are plain go-git: give them [NewAuth], or
// use [Remote.Fetch] and [Remote.Push]. To open it again later, use [OpenClone].
//
// Files are written as they are stored, without the conversions of .gitattributes. A name
// with a control character, such as macOS's "Icon\r", gives [ErrInvalidPath]. Names that
// Windows reserves, such as aux.yaml, are checked out on other systems, but go-git's
// Worktree methods refuse them. A branch whose name starts with a dash gets no upstream,
// because go-git could not open the clone otherwise.
func (r *Remote) Clone(ctx context.Context, dir string, o CloneOptions) (*git.Repository, error) {
	var repo *git.Repository
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		err := store.FillFolder(dir, func(work string) error {
			storer := store.DiskStorage(osfs.New(filepath.Join(work, git.GitDirName)))
			return c.clone(ctx, storer, store.DiskWorktree(work), o, 0)
		})
		if err != nil {
			return err
		}

		repo, err = store.OpenRepository(dir)

		return err
	})

	return repo, err
}

// CloneInMemory is [Remote.Clone] with the objects and the worktree in memory.
func (r *Remote) CloneInMemory(ctx context.Context, o CloneOptions) (*git.Repository, error) {
	var repo *git.Repository
	err := r.call(ctx, func(ctx context.Context, c *client) (err error) {
		storer := memory.NewStorage()
		worktree := store.MemoryWorktree()
		if err := c.clone(ctx, storer, worktree, o, 0); err != nil {
			return err
		}

		repo, err = git.Open(storer, worktree)

		return err
	})

	return repo, err
}

// OpenClone opens the clone in dir, whoever made it. Use it in place of go-git's
// PlainOpen, whose worktree rewrites the absolute targets of symbolic links: such a
// link then looks changed, and the next commit breaks it. OpenClone also opens the clones
// that git sparse-checkout has set up, which PlainOpen refuses.
func OpenClone(dir string) (*git.Repository, error) {
	repo, err := store.OpenRepository(dir)
	if err != nil {
		return nil, fmt.Errorf("gitclone: opening %s: %w", dir, err)
	}

	return repo, nil
}

// A cloner fills one new repository, which may be a submodule.
type cloner struct {
	*client
	options   CloneOptions
	selection names.Selection
	storer    storage.Storer
	worktree  billy.Filesystem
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

	k := &cloner{client: c, options: o, selection: selection, storer: storer, worktree: worktree}
	modules, err := k.fill(ctx)
	if err != nil {
		return err
	}

	return c.cloneSubmodules(ctx, storer, worktree, modules, o, nesting)
}

// fill fetches into the repository and checks it out. It returns the submodules to clone.
func (k *cloner) fill(ctx context.Context) ([]submodule, error) {
	repo, err := store.Open(ctx, k.storer, k.config.maxMemory())
	if err != nil {
		return nil, err
	}
	defer repo.Close()

	f, err := k.download(ctx, repo)
	if err != nil {
		return nil, err
	}

	traits, err := repo.ProbeDisk()
	if err != nil {
		return nil, err
	}

	// The packs are still being synced in the background.
	started := time.Now()
	if err := repo.FillWorktree(k.worktree, f.commit.Tree, k.selection, traits); err != nil {
		return nil, fmt.Errorf("checking out %s: %w", f.commit.Hash, err)
	}

	k.log().DebugContext(ctx, "gitclone: checked out", "commit", f.commit.Hash.String(), "took", time.Since(started))

	var modules []submodule
	if k.options.Submodules {
		modules, err = listSubmodules(repo, f.commit.Tree, k.selection)
		if err != nil {
			return nil, fmt.Errorf(".gitmodules: %w", err)
		}
	}

	if _, err := f.apply(); err != nil {
		return nil, err
	}
	if err := k.writeHead(f); err != nil {
		return nil, err
	}

	return modules, k.writeConfig(f, traits)
}

func (k *cloner) download(ctx context.Context, repo *store.Repo) (*fetcher, error) {
	o := FetchOptions{Ref: k.options.Ref, Depth: k.options.Depth, Progress: k.options.Progress}

	if k.options.OnBranch != "" {
		fetchedHistory, err := k.requireOnBranch(ctx, repo)
		if err != nil {
			return nil, err
		}
		if fetchedHistory {
			o.Depth = 0
		}
	}

	f := &fetcher{repo: repo, options: o, cloning: true}
	if isDefault(o.Ref) && o.Depth == 0 {
		f.specs = []names.RefSpec{allBranches}
	}

	if k.options.Partial {
		f.filter = wire.NoBlobs
	}
	if err := f.receive(ctx, k.server); err != nil || f.filter == "" {
		return f, err
	}

	err := k.downloadContents(ctx, repo, f.commit.Tree)
	if wire.IsDeclined(err) {
		k.log().InfoContext(ctx, "gitclone: the server gives out no single files; cloning without a filter", "cause", err.Error())
		f.filter = ""

		return f, f.receive(ctx, k.server)
	}

	repo.MarkPromisor()

	return f, err
}

// downloadContents fetches the files that a partial clone checks out.
func (k *cloner) downloadContents(ctx context.Context, repo *store.Repo, tree plumbing.Hash) error {
	files, err := partialContents(ctx, repo, tree, k.selection)
	if err != nil {
		return err
	}

	upload := k.server.Upload(ctx)
	defer upload.Close()

	return fetchBlobs(upload, files, repo)
}

// requireOnBranch fails unless the commit to clone is on the branch that the options name.
func (k *cloner) requireOnBranch(ctx context.Context, repo *store.Repo) (fetchedHistory bool, err error) {
	branch := shortBranch(k.options.OnBranch)
	spec, err := names.ParseRefSpec("+" + names.Branches + branch + ":" + trackingPrefix + branch)
	if err != nil || !plumbing.IsHash(k.options.Ref) {
		return false, errors.New("CloneOptions.OnBranch needs a branch's name or a pattern, and a commit's full hash as Ref")
	}

	specs := []names.RefSpec{spec}
	commit := plumbing.NewHash(k.options.Ref)

	upload := k.server.Upload(ctx)
	refs, err := upload.Poll(specPrefixes(specs)...)
	upload.Close()
	if err != nil {
		return false, err
	}

	for name, tip := range refs.Tips {
		if _, matches := spec.Map(name); matches && tip == commit {
			return false, nil
		}
	}

	f := &fetcher{repo: repo, options: FetchOptions{Progress: k.options.Progress}, specs: specs}
	if err := f.receive(ctx, k.server); err != nil {
		return false, err
	}

	// The tags that came along point into the history of these branches.
	history := store.NewHistory(ctx, repo, store.ValuesOf(f.plan.targets), f.newShallow)
	if !history.Contains(commit) {
		return false, errs.Newf(ErrRefNotFound, "the commit %s is not on the branch %q", commit, branch)
	}

	_, err = f.apply()

	return true, err
}

// writeHead writes the HEAD and the local branch that git clone would.
func (k *cloner) writeHead(f *fetcher) error {
	name := f.ref.Name
	if !name.IsBranch() {
		return k.storer.SetReference(plumbing.NewHashReference(plumbing.HEAD, f.commit.Hash))
	}

	refs := []*plumbing.Reference{
		plumbing.NewHashReference(name, f.commit.Hash),
		plumbing.NewSymbolicReference(plumbing.HEAD, name),
	}
	if isDefault(k.options.Ref) {
		tracking := plumbing.ReferenceName(localName(name.String()))
		refs = append(refs, plumbing.NewSymbolicReference(trackingPrefix+"HEAD", tracking))
	}

	for _, ref := range refs {
		if err := k.storer.SetReference(ref); err != nil {
			return err
		}
	}

	return nil
}

// writeConfig writes the settings that git clone would.
func (k *cloner) writeConfig(f *fetcher, traits store.DiskTraits) error {
	settings, err := k.storer.Config()
	if err != nil {
		return err
	}

	name := f.ref.Name
	spec := allBranches
	if singleRef := f.specs == nil && name != ""; singleRef {
		spec = names.RefSpec{From: name.String(), To: localName(name.String())}
	}

	settings.Remotes[origin] = &config.RemoteConfig{
		Name:  origin,
		URLs:  []string{k.url.String()},
		Fetch: []config.RefSpec{config.RefSpec("+" + spec.From + ":" + spec.To)},
	}

	// go-git would refuse to open a clone whose settings name a branch such as -x.
	if name.IsBranch() && name.Validate() == nil {
		short := shortBranch(name.String())
		settings.Branches[short] = &config.Branch{Name: short, Remote: origin, Merge: name}
	}

	core := settings.Raw.Section("core")
	core.SetOption("filemode", strconv.FormatBool(traits.KeepsModes))
	if !traits.HasSymlinks {
		core.SetOption("symlinks", "false")
	}
	if traits.IgnoresCase {
		core.SetOption("ignorecase", "true")
	}

	for _, path := range k.selection.Paths() {
		core.SetOption("sparseCheckout", "true")
		settings.Raw.Section(sparseSection).AddOption(sparseOption, path)
	}

	if err := k.storer.SetConfig(settings); err != nil || f.filter == "" {
		return err
	}

	return k.markPartial(f.filter)
}

// markPartial is a step of its own, because go-git keeps a remote's untyped settings only
// once it has read that remote.
func (k *cloner) markPartial(filter string) error {
	settings, err := k.storer.Config()
	if err != nil {
		return err
	}

	remote := settings.Raw.Section("remote").Subsection(origin)
	remote.SetOption(promisorOption, "true")
	remote.SetOption(filterOption, filter)

	return k.storer.SetConfig(settings)
}
