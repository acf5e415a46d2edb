package gitclone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const (
	origin         = "origin"
	trackingPrefix = "refs/remotes/origin/"
	allBranches    = config.RefSpec("+" + branchPrefix + "*:" + trackingPrefix + "*")
	// maxHaves is how far behind its tips a repository's history is offered.
	maxHaves = 256
)

// FetchOptions adjust [Remote.Fetch].
type FetchOptions struct {
	// Ref narrows the fetch to a branch, tag, commit or full ref. Empty means
	// what the repository's remote "origin" is set to fetch, or else every branch.
	Ref string
	// Depth cuts or deepens history to that many commits from each tip. Zero
	// fetches all that is new, and a shallow clone stays shallow.
	Depth int
	// Unshallow fetches all the history that a shallow clone lacks.
	Unshallow bool
	// Prune removes the remote-tracking branches that the server no longer has.
	// It does nothing if Ref is set.
	Prune bool
	// Progress, if set, gets the server's progress meter.
	Progress io.Writer `json:"-"`
}

// A Report says what [Remote.Fetch] did.
type Report struct {
	// Commit is the one that FetchOptions.Ref names, if that was set.
	Commit plumbing.Hash
	// Updates is sorted by name, and empty if no ref changed.
	Updates []Update
}

// An Update is a local ref that was moved, created (Old is zero) or removed (New is zero).
type Update struct {
	Name     plumbing.ReferenceName
	Old, New plumbing.Hash
}

// Fetch brings a clone's refs/remotes/origin/ up to date, with the tags that
// point into what it has. Refs move only once their objects have been checked.
// Local branches and the worktree are left alone, and so is a tag that exists
// already, unless it was asked for by name.
func (r *Remote) Fetch(ctx context.Context, repo *git.Repository, o FetchOptions) (Report, error) {
	var report Report
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		switch {
		case repo == nil || repo.Storer == nil:
			return errors.New("the repository to fetch into is nil")
		case o.Depth < 0 || o.Depth > 0 && o.Unshallow:
			return errors.New("FetchOptions.Depth is negative, or set beside Unshallow")
		case o.Unshallow:
			o.Depth = math.MaxInt32 // what git sends
		}
		settings, err := repo.Config()
		if err != nil {
			return err
		}
		specs := []config.RefSpec{allBranches}
		if remote := settings.Remotes[origin]; remote != nil && len(remote.Fetch) > 0 {
			specs = remote.Fetch
		}
		return c.talk(ctx, uploadPack, func(s *session) error {
			f := &fetch{store: repo.Storer, options: o, maxMemory: c.config.maxMemory()}
			if o.Ref == "" {
				f.specs = specs
			} else if f.ref, err = resolve(s.refs, o.Ref); err != nil {
				return err
			}
			report, err = f.run(s)
			return err
		})
	})
	return report, err
}

// A fetch brings ref, or what specs match, or both, into a repository.
type fetch struct {
	store     storage.Storer
	ref       Ref
	specs     []config.RefSpec
	allTags   bool
	options   FetchOptions
	maxMemory int64
	// With leaveHistory, which needs allTags, run does not walk the commits
	// behind the tips, and the caller must call history.
	leaveHistory bool
	history      func(storer.EncodedObjectStorer) error

	local   map[plumbing.ReferenceName]plumbing.Hash
	shallow hashSet
	whole   hashSet // commits known to be there with their history
}

// localName returns where a ref of the server's is kept in a clone.
func localName(name plumbing.ReferenceName) plumbing.ReferenceName {
	if short, ok := strings.CutPrefix(name.String(), branchPrefix); ok {
		return plumbing.ReferenceName(trackingPrefix + short)
	}
	return name
}

func (f *fetch) run(s *session) (Report, error) {
	if err := f.survey(); err != nil {
		return Report{}, err
	}
	targets, err := f.plan(s.refs)
	if err != nil {
		return Report{}, err
	}
	update, err := f.download(s, targets)
	if err != nil {
		return Report{}, err
	}
	commit, err := f.verify(s, targets, update)
	if err != nil {
		return Report{}, err
	}
	updates, err := f.moveRefs(targets)
	return Report{Commit: commit, Updates: updates}, err
}

// survey finds out what the repository has.
func (f *fetch) survey() error {
	if disk, ok := f.store.(*filesystem.Storage); ok {
		disk.Reindex() // git may have fetched or repacked since go-git last looked
	}
	shallow, err := f.store.Shallow()
	if err != nil {
		return err
	}
	refs, err := f.store.IterReferences()
	if err != nil {
		return err
	}
	f.local, f.shallow = map[plumbing.ReferenceName]plumbing.Hash{}, setOf(shallow...)
	err = refs.ForEach(func(ref *plumbing.Reference) error {
		if ref.Type() == plumbing.HashReference {
			f.local[ref.Name()] = ref.Hash()
		}
		return nil
	})
	tips := setOf(slices.Collect(maps.Values(f.local))...).sorted()
	f.whole = ancestors(f.store, tips, f.shallow, len(tips)+maxHaves)
	return err
}

// plan returns what each local ref should come to be; zero removes it.
func (f *fetch) plan(refs *packp.AdvRefs) (map[plumbing.ReferenceName]plumbing.Hash, error) {
	targets := map[plumbing.ReferenceName]plumbing.Hash{}
	if f.ref.Name != "" {
		targets[localName(f.ref.Name)] = f.ref.Hash
	}
	for _, spec := range f.specs {
		if err := spec.Validate(); err != nil {
			return nil, fmt.Errorf("the refspec %q: %w", spec, err)
		}
		if !spec.IsWildcard() {
			if _, err := resolve(refs, spec.Src()); err != nil && !f.options.Prune {
				return nil, err
			}
		}
		for name := range f.local {
			if reverse := config.RefSpec(strings.TrimPrefix(spec.String(), "+")).Reverse(); f.options.Prune && name.IsRemote() && reverse.Match(name) {
				if _, planned := targets[name]; !planned {
					targets[name] = plumbing.ZeroHash // unless the server still has it, below
				}
			}
		}
		for name, hash := range refs.References {
			if !spec.Match(plumbing.ReferenceName(name)) {
				continue
			}
			to := spec.Dst(plumbing.ReferenceName(name))
			if to.IsBranch() || !strings.HasPrefix(to.String(), "refs/") {
				return nil, fmt.Errorf("the refspec %q would overwrite local branches; set FetchOptions.Ref", spec)
			}
			if _, exists := f.local[to]; !exists || to.IsRemote() || spec.IsForceUpdate() {
				targets[to] = hash
			}
		}
	}
	if len(f.specs) > 0 && refs.IsEmpty() && !f.options.Prune {
		_, err := resolve(refs, "")
		return nil, err
	}
	for _, tag := range f.newTags(refs, targets) {
		if f.allTags || f.whole[tag.Commit] && f.options.Depth == 0 {
			targets[tag.Name] = tag.Hash
		}
	}
	return targets, nil
}

func (f *fetch) newTags(refs *packp.AdvRefs, targets map[plumbing.ReferenceName]plumbing.Hash) (tags []Ref) {
	for name := range refs.References {
		if tag, _ := lookup(refs, name); tag.Name.IsTag() && f.local[tag.Name].IsZero() && targets[tag.Name].IsZero() {
			tags = append(tags, tag)
		}
	}
	return tags
}

func (f *fetch) download(s *session, targets map[plumbing.ReferenceName]plumbing.Hash) (update packp.ShallowUpdate, err error) {
	d := download{store: f.store, haves: f.whole, shallows: f.shallow, depth: f.options.Depth, tags: true, progress: f.options.Progress, maxMemory: f.maxMemory}
	settled := func(hash plumbing.Hash) bool {
		return f.whole[hash] && (d.depth == 0 || d.depth == 1 && f.shallow[hash])
	}
	wants, direct := hashSet{}, true
	for name, hash := range targets {
		sameTag := name.IsTag() && f.local[name] == hash && d.depth == 0 && f.store.HasEncodedObject(hash) == nil
		if !hash.IsZero() && !settled(hash) && !sameTag {
			wants[hash] = true
		}
	}
	if f.ref.Name == "" && !f.ref.Hash.IsZero() && !settled(f.ref.Hash) {
		var more []plumbing.Hash
		if more, direct = wantsFor(s.refs, f.ref); !direct {
			if d.depth = 0; len(f.shallow) > 0 {
				d.depth = math.MaxInt32 // the commit may lie behind the cut
			}
		}
		maps.Copy(wants, setOf(more...))
	}
	if d.wants = wants.sorted(); len(wants) == 0 {
		return update, nil
	}
	if update, err = d.run(s); err != nil || direct {
		return update, err
	}
	return update, found(f.store, f.ref.Hash)
}

// verify checks the files of every new tip and the commits behind it, and then
// records where history is cut. It adds the tags that came along to targets.
func (f *fetch) verify(s *session, targets map[plumbing.ReferenceName]plumbing.Hash, update packp.ShallowUpdate) (commit plumbing.Hash, err error) {
	shallow := maps.Clone(f.shallow)
	for _, hash := range slices.Concat(update.Shallows, s.refs.Shallows) {
		if f.store.HasEncodedObject(hash) == nil {
			shallow[hash] = true
		}
	}
	var roots []plumbing.Hash
	for _, hash := range update.Unshallows {
		if f.shallow[hash] && !slices.Contains(s.refs.Shallows, hash) {
			delete(shallow, hash)
			delete(f.whole, hash)
			roots = append(roots, hash)
		}
	}
	tips := setOf(f.ref.Hash)
	for name, hash := range targets {
		if !hash.IsZero() && (f.local[name] != hash || !name.IsTag() && !f.whole[hash]) {
			tips[hash] = true
		}
	}
	v := newVerifier(s.ctx, f.store)
	for hash := range tips {
		tip, err := v.tip(hash)
		switch {
		case err != nil:
			return commit, err
		case tip == nil && hash == f.ref.Hash:
			return commit, notACommit(hash)
		case tip == nil:
			continue
		case hash == f.ref.Hash:
			commit = tip.Hash
		}
		roots = append(roots, tip.Hash)
	}
	f.history = func(store storer.EncodedObjectStorer) error {
		return newVerifier(s.ctx, store).history(roots, f.whole, shallow)
	}
	if !f.leaveHistory {
		if err := f.history(f.store); err != nil {
			return commit, err
		}
	}
	for _, tag := range f.newTags(s.refs, targets) {
		if f.whole[tag.Commit] {
			if _, err := v.tip(tag.Hash); err == nil {
				targets[tag.Name] = tag.Hash
			}
		}
	}
	return commit, f.saveShallow(shallow)
}

func (f *fetch) saveShallow(shallow hashSet) error {
	if maps.Equal(shallow, f.shallow) {
		return nil
	}
	if disk, ok := f.store.(*filesystem.Storage); ok && len(shallow) == 0 {
		return disk.Filesystem().Remove("shallow") // to git even an empty file means shallow
	}
	return f.store.SetShallow(shallow.sorted())
}
