package gitclone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/lfs"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/push"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// PushOptions adjust [Remote.Push]. The zero value pushes the current branch to the
// branch of the same name.
type PushOptions struct {
	// RefSpecs are as git push takes them: "main", "HEAD:refs/heads/review",
	// "refs/tags/*", "+main" to force one, and ":old" to delete.
	RefSpecs []string
	// Force lets every ref drop commits, and lets tags move.
	Force bool
	// Leases maps a server ref to the hash it must have, and forces that ref if it does.
	// A lease is checked even with Force. A zero hash means that the ref must not exist.
	Leases map[string]plumbing.Hash
	// Atomic moves all of the refs or none.
	Atomic bool
	// Options go to the server's hooks, as with git push -o.
	Options []string
	// Progress, if set, gets what the server and its hooks print.
	Progress io.Writer `json:"-"`
}

// Push sends what has been committed in a repository, which may be shallow, on disk
// or in memory. It sends only the objects that the server lacks. If the repository's
// origin is r, its remote-tracking branches follow.
//
// A push that would drop another writer's commits is [ErrConflict], and a refusal by
// a hook or a branch rule is a [*RejectedError]. If the server's answer is lost, the
// refs are read again, and where that settles nothing the error is [ErrUnconfirmed]. A
// server that accepts is believed, because refs such as Gerrit's refs/for/ never show what
// they took. Unless the push is atomic, some refs may move while others fail: each ends
// in one of the Report's Updates, UpToDate and Failed.
// A server that lacks atomic pushes or push options gives [errors.ErrUnsupported].
//
// Before any ref moves, Push uploads the Git LFS objects that the commits point to and the
// server lacks, from where git-lfs keeps them in the clone.
//
// go-git can make commits that do harm, and Push refuses two kinds. One stores a file
// under git-crypt's filter unencrypted. The other, in a clone made with
// [CloneOptions.Paths], changes a file that is not checked out; merges may.
func (r *Remote) Push(ctx context.Context, repo *git.Repository, o PushOptions) (Report, error) {
	var report Report
	err := r.call(ctx, func(ctx context.Context, c *client) error {
		if repo == nil || repo.Storer == nil {
			return errors.New("the repository to push from is nil")
		}

		specs, err := o.specs()
		if err != nil {
			return err
		}

		local, err := store.Open(ctx, repo.Storer, c.config.maxMemory())
		if err != nil {
			return err
		}
		defer local.Close()

		p := &pusher{client: c, repo: local, options: o, specs: specs, onServer: store.Set{}, lfsSent: lfsUploads{}}
		if err := p.readRepository(ctx, repo); err != nil {
			return err
		}

		report, err = p.run(ctx)

		return err
	})

	return report, err
}

// A pusher is one call of Push.
type pusher struct {
	*client
	repo    *store.Repo
	options PushOptions
	specs   []names.RefSpec
	loop    *push.Loop
	guard   *pushGuard
	lfsSent lfsUploads

	local   localRefs
	shallow store.Set
	// tracking maps the server's refs to local ones, if the server is the origin.
	tracking []names.RefSpec
	// trustFetched takes the server to have what was once fetched from it. In a shallow
	// clone whose branch has moved on, nothing else shows what the two share.
	trustFetched bool
	// noThin is set once the server has missed an object, which may have been the base of a delta.
	noThin bool
	// onServer holds commits that the server was asked about, and has.
	onServer store.Set

	planned  bool
	targets  []refTarget
	upToDate map[string]bool
}

func (p *pusher) readRepository(ctx context.Context, repo *git.Repository) error {
	var err error
	p.local, err = readLocalRefs(p.repo)
	if err != nil {
		return err
	}

	p.shallow, err = p.repo.Shallow()
	if err != nil {
		return err
	}

	// Settings that cannot be read only cost the savings.
	if p.isOrigin() {
		p.tracking, _ = fetchSpecs(p.repo)
		p.trustFetched = true
	}

	sparse, err := sparseCloneOf(repo, p.repo)
	if err != nil {
		return err
	}

	p.guard = newPushGuard(p.repo, sparse, store.NewHistory(ctx, p.repo, p.fetchedFrom(names.Remotes), p.shallow))

	return nil
}

func (p *pusher) isOrigin() bool {
	urls, _ := originSetting(p.repo, "url")
	if len(urls) == 0 {
		return false
	}

	url, err := wire.ParseURL(urls[0])

	return err == nil && url.String() == p.url.String()
}

// fetchedFrom returns the shallow commits, and the tips of the remote-tracking branches under prefix.
func (p *pusher) fetchedFrom(prefix string) store.Set {
	fetched := maps.Clone(p.shallow)
	for name, hash := range p.local.tips {
		if strings.HasPrefix(name, prefix) {
			fetched[hash] = true
		}
	}

	return fetched
}

func (p *pusher) run(ctx context.Context) (Report, error) {
	p.loop = p.newPushLoop()
	p.upToDate = map[string]bool{}

	err := p.loop.Run(ctx, p.attempt)
	if !p.planned {
		return Report{}, err
	}

	// Targets are pending only if err ended the run early.
	for _, target := range p.pending() {
		p.loop.Fail(target.name, err)
	}

	report := p.report()
	p.updateTrackingRefs(ctx, report.Updates)

	return report, report.err()
}

// pending returns the targets that are not settled yet.
func (p *pusher) pending() []refTarget {
	return slices.DeleteFunc(slices.Clone(p.targets), func(target refTarget) bool {
		_, settled := p.loop.Results[target.name]
		return settled || p.upToDate[target.name]
	})
}

func (p *pusher) report() Report {
	var report Report
	for _, target := range p.targets {
		name := plumbing.ReferenceName(target.name)
		result := p.loop.Results[target.name]

		switch {
		case p.upToDate[target.name]:
			report.UpToDate = append(report.UpToDate, name)
		case result.Err != nil:
			report.fail(target.name, result.Err)
		default:
			report.Updates = append(report.Updates, Update{Name: name, Old: result.Command.Old, New: result.Command.New})
		}
	}

	return report
}

// An lfsNeededError ends a push whose Git LFS objects have to go first.
type lfsNeededError struct {
	objects []*lfs.Object
	ref     string
}

func (e *lfsNeededError) Error() string {
	return "the server needs Git LFS objects first"
}

// attempt pushes the pending refs. A connection runs one command at a time, so whatever else
// a push needs of the server ends it, and it starts again afterwards.
func (p *pusher) attempt(ctx context.Context) error {
	for {
		err := p.loop.Send(ctx, func(refs *wire.Refs) (push.Request, error) { return p.makeRequest(ctx, refs) })

		if needed, ok := errors.AsType[*lfsNeededError](err); ok {
			err = p.lfsSent.send(ctx, p.client, needed.ref, needed.objects)
		} else if refusal, ok := errors.AsType[*guardError](err); ok {
			err = p.allowIfOnServer(ctx, refusal)
		} else {
			return err
		}

		if err != nil {
			return err
		}
	}
}

// allowIfOnServer lifts the refusal of a commit if the server has that commit already.
func (p *pusher) allowIfOnServer(ctx context.Context, refusal *guardError) error {
	has, err := p.serverHas(ctx, refusal.commit, refusal.bases)
	if !has {
		return errors.Join(refusal, err)
	}
	p.onServer[refusal.commit] = true

	return nil
}

func (p *pusher) makeRequest(ctx context.Context, refs *wire.Refs) (push.Request, error) {
	if !p.planned {
		targets, err := planPush(p.options, p.specs, p.local, refs.Tips)
		if err != nil {
			return push.Request{}, err
		}
		p.targets = targets
		p.planned = true
	}

	request := push.Request{Push: wire.Push{
		Commands: p.makeCommands(ctx, refs),
		Atomic:   p.options.Atomic,
		Options:  p.options.Options,
		Progress: p.options.Progress,
	}}

	err := p.addPack(ctx, &request, refs)
	if missing, ok := errors.AsType[*store.MissingError](err); ok {
		err = fmt.Errorf("the repository to push from lacks the object %s", missing.Hash)
	}

	return request, err
}

// makeCommands settles the targets that need no push or allow none, and returns commands for the rest.
func (p *pusher) makeCommands(ctx context.Context, refs *wire.Refs) []wire.Command {
	var commands []wire.Command
	var conflict error

	for _, target := range p.pending() {
		current := refs.Tips[target.name]
		if p.loop.SettleIfArrived(target.name, current) {
			continue
		}

		if current == target.hash {
			p.upToDate[target.name] = true
			continue
		}

		if err := p.checkUpdate(ctx, target, current); err != nil {
			conflict = cmp.Or(conflict, err)
			p.loop.Fail(target.name, err)
			continue
		}

		commands = append(commands, wire.Command{Name: target.name, Old: current, New: target.hash})
	}

	if conflict == nil || !p.options.Atomic {
		return commands
	}

	for _, command := range commands {
		p.loop.Fail(command.Name, fmt.Errorf("the push is atomic, and %w", conflict))
	}

	return nil
}

// checkUpdate says why a ref may not be moved from where the server has it, if it may not.
func (p *pusher) checkUpdate(ctx context.Context, target refTarget, current plumbing.Hash) error {
	if earlier, inFlight := p.loop.InFlight(target.name); inFlight && earlier.Old != current {
		return ErrConflict
	}

	isFastForward := func() bool {
		return p.repo.Has(current) && store.NewHistory(ctx, p.repo, store.SetOf(target.hash), p.shallow).Contains(current)
	}

	err := target.conflict(current, isFastForward)

	return cmp.Or(ctx.Err(), err) // a walk that was cancelled proves nothing
}

// addPack adds the objects that the server lacks, unless every command deletes.
func (p *pusher) addPack(ctx context.Context, request *push.Request, refs *wire.Refs) error {
	var wants []plumbing.Hash
	for _, command := range request.Commands {
		if !command.New.IsZero() {
			wants = append(wants, command.New)
		}
	}

	if len(wants) == 0 {
		return nil
	}

	listed := store.ValuesOf(refs.Tips)
	theirs := store.SetOf(refs.Others...)
	maps.Copy(theirs, listed)
	maps.Copy(theirs, p.onServer)
	if p.trustFetched {
		maps.Copy(theirs, p.fetchedFrom(trackingPrefix))
	}

	out, err := store.NewHistory(ctx, p.repo, theirs, p.shallow).Outgoing(wants)
	if err != nil {
		return err
	}

	lfsObjects, err := p.guard.check(ctx, out, store.NewHistory(ctx, p.repo, theirs, p.shallow))
	if err != nil {
		return err
	}
	if len(p.lfsSent.pending(lfsObjects)) > 0 {
		return &lfsNeededError{objects: lfsObjects, ref: request.Commands[0].Name}
	}

	thin := !p.noThin && !refs.NoThin && len(out.Boundary) > 0
	objects, err := p.repo.Pack(out, thin)
	if err != nil {
		return err
	}

	request.Pack = objects.Reader()
	request.Shallows = out.Shallows
	request.Bases = out.Boundary

	isUnlisted := func(hash plumbing.Hash) bool { return !listed[hash] }
	guessed := p.trustFetched && slices.ContainsFunc(out.Boundary, isUnlisted)
	if guessed || thin {
		request.OnMissingObjects = func() {
			p.trustFetched = false
			p.noThin = true
		}
	}

	return nil
}

// updateTrackingRefs moves the remote-tracking branches to what the server now has.
func (p *pusher) updateTrackingRefs(ctx context.Context, pushed []Update) {
	targets := map[string]plumbing.Hash{}
	for _, update := range pushed {
		if names.Excluded(p.tracking, update.Name.String()) {
			continue
		}

		for _, spec := range p.tracking {
			to, matches := spec.Map(update.Name.String())
			if matches && plumbing.ReferenceName(to).IsRemote() {
				targets[to] = update.New
			}
		}
	}

	// The push has landed, and the next Fetch will put these right.
	if _, err := p.repo.UpdateRefs(updatesFor(targets, p.local.tips)); err != nil {
		p.log().InfoContext(ctx, "gitclone: the remote-tracking branches were not updated", "cause", err.Error())
	}
}
