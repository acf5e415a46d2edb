package gitclone

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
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

// A Report says what [Remote.Fetch] or [Remote.Push] did.
type Report struct {
	// Commit is the one that FetchOptions.Ref names, if that was set.
	Commit plumbing.Hash
	// Updates is sorted by name, and empty if no ref changed. For a fetch they are
	// local refs, and for a push the server's.
	Updates []Update
	// UpToDate holds the refs of a push that were as wanted already, sorted.
	UpToDate []plumbing.ReferenceName
	// Failed holds the refs of a push that are in neither list, each with its error.
	Failed map[plumbing.ReferenceName]error
}

// An Update is a ref that was moved, created (Old is zero) or removed (New is zero).
type Update struct {
	Name     plumbing.ReferenceName
	Old, New plumbing.Hash
}

// Fetch brings a clone's refs/remotes/origin/ up to date, with the tags that
// point into what it has. Refs move only once their objects have been checked.
// Local branches and the worktree are left alone, and so is a tag that exists
// already, unless it was asked for by name.
//
// After a crash or a full disk, calling it again works. Past 50 packs it merges the
// small ones, as git gc would, and repo goes on working.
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
		local, err := store.Open(ctx, repo.Storer, c.config.maxMemory())
		if err != nil {
			return err
		}
		defer local.Close()
		f := &fetch{repo: local, options: o}
		if o.Ref == "" {
			if f.specs, err = fetchSpecs(local); err != nil {
				return err
			}
		}
		if err := f.receive(ctx, c.server); errors.Is(err, fault.ErrIncomplete) && local.Partial() {
			return fault.Because(errors.ErrUnsupported, "the repository is a partial clone, and lacks objects that the fetch builds on; fetch with git, or clone without --filter")
		} else if err != nil {
			return err
		}
		if report, err = f.keep(); err != nil {
			return err
		}
		// The fetch is done. As with git's own upkeep, a failure here leaves it to the next.
		started := time.Now()
		if merged, err := local.Tidy(); err != nil {
			c.log().InfoContext(ctx, "gitclone: packs not merged; the next fetch will try again", "cause", err.Error())
		} else if merged > 0 {
			c.log().DebugContext(ctx, "gitclone: packs merged", "packs", merged, "took", time.Since(started))
		}
		return nil
	})
	return report, err
}

// A fetch brings a ref, or what specs match, or both, into a repository.
type fetch struct {
	repo    *store.Repo
	options FetchOptions
	specs   []names.RefSpec
	// cloning asks for options.Ref even if that is empty and, with specs, for every tag.
	cloning bool

	// What the repository had.
	local   map[string]plumbing.Hash
	shallow store.Set
	history *store.History

	// What it is to have.
	ref    Ref
	commit store.Commit // of ref
	plan   fetchPlan
	cut    store.Set
}

// receive downloads and checks the objects, and changes nothing in the repository.
func (f *fetch) receive(ctx context.Context, server *wire.Server) (err error) {
	if f.local, err = f.repo.Refs(); err != nil {
		return err
	}
	if f.shallow, err = f.repo.Shallow(); err != nil {
		return err
	}
	f.history = store.NewHistory(ctx, f.repo, store.SetOf(slices.Collect(maps.Values(f.local))...), f.shallow)
	u := server.Upload(ctx)
	defer u.Close()
	refs, err := f.choose(u)
	if err != nil {
		return err
	}
	cut, err := f.download(u, refs)
	if err != nil {
		return err
	}
	files := store.NewChecker(ctx, f.repo)
	if err := f.verify(files, refs, cut); err != nil {
		return err
	}
	return f.followTags(u, files, refs)
}

// choose lists the refs that matter, and makes the plan.
func (f *fetch) choose(u *wire.Upload) (*wire.Refs, error) {
	refs, err := u.Refs(slices.Concat(prefixesFor(f.options.Ref), specPrefixes(f.specs), []string{names.Tags})...)
	if err != nil {
		return nil, err
	}
	if f.cloning || f.options.Ref != "" {
		if f.ref, err = find(u, refs, f.options.Ref); err != nil {
			return nil, err
		}
	} else if refs.Empty() && !f.options.Prune {
		if _, err := find(u, refs, ""); errors.Is(err, ErrEmptyRepository) {
			return nil, err
		}
	}
	if f.plan, err = planFetch(refs, f.local, f.specs, f.options.Prune); err != nil {
		return nil, err
	}
	if f.plan.missing != "" {
		if _, err := find(u, refs, f.plan.missing); err != nil {
			return nil, err
		}
	}
	if f.ref.Name != "" {
		f.plan.targets[localName(f.ref.Name.String())] = f.ref.Hash
	}
	if f.cloning && f.specs != nil {
		for _, tag := range refs.Under(names.Tags) {
			f.plan.targets[tag] = refs.Tips[tag]
		}
	}
	return refs, nil
}

// settled says whether the repository has hash, with the history that was asked for.
func (f *fetch) settled(hash plumbing.Hash) bool {
	return hash.IsZero() || (f.options.Depth == 0 || f.options.Depth == 1 && f.shallow[hash]) && f.history.Covers(hash)
}

func (f *fetch) download(u *wire.Upload, refs *wire.Refs) (cut wire.Cut, err error) {
	wants := store.SetOf(f.plan.tips(f.ref)...)
	if maps.DeleteFunc(wants, func(hash plumbing.Hash, _ bool) bool { return f.settled(hash) }); len(wants) == 0 {
		return cut, nil
	}
	var moving []plumbing.Hash
	for name, hash := range f.plan.targets {
		if old := f.local[name]; old != hash && !old.IsZero() {
			moving = append(moving, old)
		}
	}
	request := wire.Fetch{
		Wants: wants.Sorted(), Haves: f.history.Haves(moving, store.SetOf(slices.Collect(maps.Values(refs.Tips))...)),
		Shallows: slices.DeleteFunc(f.shallow.Sorted(), func(hash plumbing.Hash) bool { return !f.repo.Has(hash) }),
		Depth:    f.options.Depth, Thin: true, Tags: true, Progress: f.options.Progress, Last: true,
	}
	return fetchCommit(u, refs, f.ref, request, f.repo.Receive, f.repo.Has)
}

// verify checks the files of every new tip and the commits behind it, and works out
// where history is cut.
func (f *fetch) verify(files *store.Checker, refs *wire.Refs, cut wire.Cut) (err error) {
	f.cut = maps.Clone(f.shallow)
	for _, hash := range slices.Concat(cut.Shallows, refs.Shallows) {
		if f.repo.Has(hash) {
			f.cut[hash] = true
		}
	}
	var roots []plumbing.Hash
	for _, hash := range cut.Unshallows {
		if f.shallow[hash] && !slices.Contains(refs.Shallows, hash) {
			commit, err := store.ReadCommit(f.repo, hash)
			if err != nil {
				return err
			}
			delete(f.cut, hash)
			roots = append(roots, commit.Parents...)
		}
	}
	for hash := range store.SetOf(f.plan.tips(f.ref)...) {
		if f.history.IsTip(hash) && hash != f.ref.Hash {
			continue
		}
		commit, err := files.Tip(hash)
		switch {
		case err != nil:
			return err
		case hash == f.ref.Hash && commit.Hash.IsZero():
			return store.NotACommit(hash)
		case hash == f.ref.Hash:
			f.commit = commit
		}
		if !commit.Hash.IsZero() {
			roots = append(roots, commit.Hash)
		}
	}
	_, _, err = f.history.Since(roots, f.cut, f.repo.Received)
	return err
}

// followTags adds the new tags that point into what the repository now has. Those that
// did not come along with their commits take a second request.
func (f *fetch) followTags(u *wire.Upload, files *store.Checker, refs *wire.Refs) error {
	var tags []string
	wants, haves := store.Set{}, store.Set{}
	for name, hash := range refs.Tips {
		commit := refs.Commit(name)
		if !plumbing.ReferenceName(name).IsTag() || !f.local[name].IsZero() || !f.plan.targets[name].IsZero() || names.Excluded(f.specs, name) || !f.repo.Has(commit) {
			continue
		}
		if _, _, err := f.history.Since([]plumbing.Hash{commit}, f.cut, f.repo.Received); err != nil {
			continue
		}
		if tags = append(tags, name); !f.repo.Has(hash) {
			wants[hash], haves[commit] = true, true
		}
	}
	if len(wants) > 0 {
		request := wire.Fetch{Wants: wants.Sorted(), Haves: haves.Sorted(), Shallows: f.cut.Sorted(), Thin: true, Last: true}
		// A tag may have been removed since the list.
		if _, err := u.Fetch(request, f.repo.Receive); err != nil && !errors.Is(err, ErrRefNotFound) {
			return err
		}
	}
	for _, name := range tags {
		if _, err := files.Tip(refs.Tips[name]); err == nil {
			f.plan.targets[name] = refs.Tips[name]
		}
	}
	return nil
}

// keep stores the objects, then where history is cut, and then the refs.
func (f *fetch) keep() (Report, error) {
	if err := f.repo.Keep(); err != nil {
		return Report{}, err
	}
	if !maps.Equal(f.cut, f.shallow) {
		if err := f.repo.SetShallow(f.cut); err != nil {
			return Report{}, err
		}
	}
	report := Report{Commit: f.commit.Hash}
	made, err := f.repo.Move(updatesFor(f.plan.targets, f.local))
	for _, u := range made {
		report.Updates = append(report.Updates, Update(u))
	}
	return report, err
}
