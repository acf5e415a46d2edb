package gitclone

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
)

// A fetcher brings one ref, or what specs match, or both, into a repository.
type fetcher struct {
	repo    *store.Repo
	options FetchOptions
	specs   []names.RefSpec
	// cloning asks for options.Ref even if that is empty and, with specs, for every tag.
	cloning bool
	// filter is that of a partial clone.
	filter string

	// oldRefs were read before the server listed its own. A ref is updated only from there.
	oldRefs map[string]plumbing.Hash
	// local is read again after the download.
	local localState

	ref        Ref          // what options.Ref names
	commit     store.Commit // of ref
	plan       fetchPlan
	wants      []plumbing.Hash
	newShallow store.Set
	report     Report
}

// localState is what a repository holds.
type localState struct {
	refs    map[string]plumbing.Hash
	shallow store.Set
	history *store.History
}

// readLocalState reads in the reverse of the order in which writers write. So the shallow
// commits are never older than the refs.
func readLocalState(ctx context.Context, repo *store.Repo) (localState, error) {
	refs, err := repo.Refs()
	if err != nil {
		return localState{}, err
	}

	shallow, err := repo.Shallow()
	if err != nil {
		return localState{}, err
	}

	history := store.NewHistory(ctx, repo, store.ValuesOf(refs), shallow)

	return localState{refs: refs, shallow: shallow, history: history}, nil
}

// receive downloads and checks the objects, and changes nothing in the repository.
func (f *fetcher) receive(ctx context.Context, server *wire.Server) error {
	before, err := readLocalState(ctx, f.repo)
	if err != nil {
		return err
	}

	f.local = before
	f.oldRefs = before.refs

	upload := server.Upload(ctx)
	defer upload.Close()

	refs, err := upload.Refs(slices.Concat(prefixesFor(f.options.Ref), specPrefixes(f.specs), []string{names.Tags})...)
	if err != nil {
		return err
	}
	if err := f.makePlan(upload, refs); err != nil {
		return err
	}

	if f.cloning && !upload.Capabilities().FetchesBlobs() {
		f.filter = ""
	}

	update, err := f.download(ctx, source{upload: upload, refs: refs, ref: f.ref})
	if err != nil {
		return err
	}

	files := store.NewChecker(ctx, f.repo)
	files.NoBlobs = f.filter != ""
	files.NoTrees = f.filter == wire.NoTrees
	err = f.verify(files, refs, update)

	// git gc may have dropped objects that we had told the server of.
	changed := !maps.Equal(before.refs, f.local.refs) || !maps.Equal(before.shallow, f.local.shallow)
	if errors.Is(err, fault.ErrIncomplete) && changed {
		return errs.Newf(fault.ErrStale, "another writer changed the clone during the download")
	}
	if err != nil {
		return err
	}

	if err := f.rejectLossyUpdates(ctx); err != nil {
		return err
	}

	return f.followTags(upload, files, refs)
}

func (f *fetcher) makePlan(upload *wire.Upload, refs *wire.Refs) error {
	var err error
	if f.cloning || f.options.Ref != "" {
		f.ref, err = findRef(upload, refs, f.options.Ref)
		if err != nil {
			return err
		}
	} else if refs.Empty() && !f.options.Prune {
		if _, err := findRef(upload, refs, ""); errors.Is(err, ErrEmptyRepository) {
			return err
		}
	}

	f.plan, err = planFetch(refs, f.oldRefs, f.specs, f.options.Prune)
	if err != nil {
		return err
	}

	if f.plan.missing != "" {
		if _, err := findRef(upload, refs, f.plan.missing); err != nil {
			return err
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

	return nil
}

// isPresent reports whether the repository has hash, with the history that was asked for.
func (f *fetcher) isPresent(hash plumbing.Hash) bool {
	depthIsRight := f.options.Depth == 0 || f.options.Depth == 1 && f.local.shallow[hash]

	return depthIsRight && f.local.history.ContainsByDate(hash)
}

// download fetches what is missing. Since that takes time, it then reads the repository again.
func (f *fetcher) download(ctx context.Context, s source) (wire.ShallowUpdate, error) {
	wants := f.plan.tips(f.ref)
	maps.DeleteFunc(wants, func(hash plumbing.Hash, _ bool) bool { return f.isPresent(hash) })
	if len(wants) == 0 {
		return wire.ShallowUpdate{}, nil
	}

	f.wants = wants.Sorted()

	update, err := s.fetch(f.makeRequest(s), f.repo)
	if err != nil {
		return update, err
	}

	if err := f.repo.Reload(); err != nil {
		return update, err
	}

	f.local, err = readLocalState(ctx, f.repo)

	return update, err
}

func (f *fetcher) makeRequest(s source) wire.Fetch {
	// A delta may need a base that a partial clone lacks, unless the pack has only trees.
	hasAllBases := f.filter == "" || f.filter == wire.NoBlobs && s.upload.Capabilities().Filter

	request := wire.Fetch{
		Wants:    f.wants,
		Shallows: slices.DeleteFunc(f.local.shallow.Sorted(), func(hash plumbing.Hash) bool { return !f.repo.Has(hash) }),
		Depth:    f.options.Depth,
		Filter:   f.filter,
		Thin:     hasAllBases,
		Tags:     true,
		Progress: f.options.Progress,
		Last:     true,
	}

	var moving []plumbing.Hash
	for name, hash := range f.plan.targets {
		if old := f.oldRefs[name]; old != hash && !old.IsZero() {
			moving = append(moving, old)
		}
	}

	history := f.local.history
	shared := store.ValuesOf(s.refs.Tips)

	recent, complete := history.RecentHaves(moving, shared)
	if complete {
		request.Haves = history.Haves(moving, shared)
		return request
	}

	request.Haves = recent
	request.MoreHaves = func(common []plumbing.Hash) []plumbing.Hash {
		maps.Copy(shared, store.SetOf(common...))
		return history.Haves(moving, shared)
	}

	return request
}

// verify checks the files of every new tip and the commits behind it.
func (f *fetcher) verify(files *store.Checker, refs *wire.Refs, update wire.ShallowUpdate) error {
	roots, err := f.moveShallowBoundary(refs, update)
	if err != nil {
		return err
	}

	for hash := range f.plan.tips(f.ref) {
		isRef := hash == f.ref.Hash
		if f.local.history.IsTip(hash) && !isRef {
			continue
		}

		commit, err := files.Tip(hash)
		if err != nil {
			return err
		}

		isCommit := !commit.Hash.IsZero()
		if isRef && !isCommit {
			return store.NotACommit(hash)
		}
		if isRef {
			f.commit = commit
		}
		if isCommit {
			roots = append(roots, commit.Hash)
		}
	}

	added, _, err := f.local.history.Since(roots, f.newShallow, f.repo.Received)
	if err != nil {
		return err
	}

	return f.checkStaysComplete(added)
}

// moveShallowBoundary sets newShallow, and returns the commits that are no longer cut off.
func (f *fetcher) moveShallowBoundary(refs *wire.Refs, update wire.ShallowUpdate) (uncovered []plumbing.Hash, _ error) {
	f.newShallow = maps.Clone(f.local.shallow)

	added := slices.DeleteFunc(slices.Concat(update.Shallows, refs.Shallows), func(hash plumbing.Hash) bool {
		return f.local.shallow[hash] || !f.repo.Has(hash)
	})
	maps.Copy(f.newShallow, store.SetOf(added...))

	for _, hash := range update.Unshallows {
		if !f.local.shallow[hash] || slices.Contains(refs.Shallows, hash) {
			continue
		}

		commit, err := store.ReadCommit(f.repo, hash)
		if err != nil {
			return nil, err
		}

		delete(f.newShallow, hash)
		uncovered = append(uncovered, commit.Parents...)
	}

	// A shallow server also reports where its own history ends. That is no reason to cut ours.
	var requested store.Set
	if f.options.Depth > 0 && len(added) > 0 {
		requested = store.AtDepth(f.repo, f.wants, f.options.Depth)
	}

	for _, hash := range added {
		if requested[hash] {
			continue
		}

		delete(f.newShallow, hash)
		if !f.isConnected(hash) {
			f.newShallow[hash] = true
		}
	}

	return uncovered, nil
}

// isConnected reports whether the repository has all history behind a commit, down to newShallow.
func (f *fetcher) isConnected(commit plumbing.Hash) bool {
	_, _, err := f.local.history.Since([]plumbing.Hash{commit}, f.newShallow, f.repo.Received)

	return err == nil
}

// checkStaysComplete refuses, as git does, to make a complete clone shallow unasked.
func (f *fetcher) checkStaysComplete(added store.Set) error {
	isComplete := len(f.oldRefs) > 0 && len(f.local.shallow) == 0
	if !isComplete || f.cloning || f.options.Depth > 0 {
		return nil
	}

	for hash := range f.newShallow {
		if added[hash] {
			return errs.Newf(ErrConflict, "the server is shallow, and lacks the history behind %s; to make this clone shallow too, set FetchOptions.Depth", hash)
		}
	}

	return nil
}

// rejectLossyUpdates takes the refs out of the plan that may not drop their commits, and would.
func (f *fetcher) rejectLossyUpdates(ctx context.Context) error {
	for name := range f.plan.unforced {
		old := f.oldRefs[name]
		target := f.plan.targets[name]
		if old.IsZero() || old == target {
			continue
		}

		if plumbing.ReferenceName(name).IsTag() {
			f.reject(name, "the server has another %s; to replace it, start the refspec with +")
		} else if !store.Descends(f.repo, old, target) {
			f.reject(name, "the update of %s is not a fast-forward; to force it, start the refspec with +")
		}
	}

	name := f.ref.Name.String()
	if name == "" || f.ref.Name.IsBranch() {
		return nil
	}

	loses, err := f.losesLocalCommits(ctx, name)
	if loses {
		f.reject(name, "%s holds commits that would be lost; push them, or delete the ref in the clone")
	}

	return err
}

func (f *fetcher) reject(name, format string) {
	delete(f.plan.targets, name)
	f.report.fail(name, errs.Newf(ErrConflict, format, name))
}

// losesLocalCommits reports whether moving a ref that was asked for by name would drop
// commits that may have been made in this clone.
func (f *fetcher) losesLocalCommits(ctx context.Context, name string) (bool, error) {
	old := f.oldRefs[name]
	if old.IsZero() || old == f.ref.Hash || isReviewRef(name) {
		return false, nil
	}

	specs, err := fetchSpecs(f.repo)
	if err != nil {
		return false, err
	}

	for _, spec := range specs {
		if to, matches := spec.Map(name); matches && to == name && spec.Force {
			return false, nil
		}
	}

	commit, kind, _, err := store.Peel(f.repo, old)
	if err != nil || kind != plumbing.CommitObject {
		return false, nil
	}

	// A shallow commit came from a server.
	if f.local.shallow[commit] {
		return false, nil
	}

	after := maps.Clone(f.local.refs)
	maps.Copy(after, f.plan.targets)

	return !store.NewHistory(ctx, f.repo, store.ValuesOf(after), nil).Contains(commit), nil
}

// followTags adds the new tags that point into what the repository now has. Those that
// did not come along with their commits take a second request.
func (f *fetcher) followTags(upload *wire.Upload, files *store.Checker, refs *wire.Refs) error {
	var tags []string
	wants := store.Set{}
	haves := store.Set{}

	for name, hash := range refs.Tips {
		isNewTag := plumbing.ReferenceName(name).IsTag() && f.oldRefs[name].IsZero() && f.plan.targets[name].IsZero()
		if !isNewTag || names.Excluded(f.specs, name) {
			continue
		}

		commit := refs.Commit(name)
		if !f.repo.Has(commit) || !f.isConnected(commit) {
			continue
		}

		tags = append(tags, name)
		if !f.repo.Has(hash) {
			wants[hash] = true
			haves[commit] = true
		}
	}

	if len(wants) > 0 {
		request := wire.Fetch{Wants: wants.Sorted(), Haves: haves.Sorted(), Shallows: f.newShallow.Sorted(), Filter: f.filter, Thin: f.filter == "", Last: true}

		// A tag may have been removed since the list.
		if _, err := upload.Fetch(request, f.repo); err != nil && !errors.Is(err, ErrRefNotFound) {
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

// apply stores the objects, then the shallow commits, and then the refs.
func (f *fetcher) apply() (Report, error) {
	updates := updatesFor(f.plan.targets, f.oldRefs)
	f.report.Commit = f.commit.Hash

	if err := f.repo.StoreReceived(); err != nil {
		return Report{}, err
	}

	if isIdle := len(f.wants) == 0 && len(updates) == 0; !isIdle {
		if err := f.repo.UpdateShallow(f.local.shallow, f.newShallow); err != nil {
			return Report{}, err
		}
	}

	made, err := f.repo.UpdateRefs(updates)
	for _, update := range made {
		f.report.Updates = append(f.report.Updates, Update(update))
	}

	return f.report, err
}
