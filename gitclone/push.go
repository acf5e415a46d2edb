package gitclone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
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
	// Leases forces the named refs of the server's, each only while it is at the
	// given hash, even with Force. A zero hash means that it must not exist.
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
// refs are read again, and where that settles nothing the error is [ErrUnconfirmed].
// Unless the push is atomic, some refs may move while others fail: the Report says which.
// A server that lacks atomic pushes or push options gives [errors.ErrUnsupported].
func (r *Remote) Push(ctx context.Context, repo *git.Repository, o PushOptions) (Report, error) {
	p := pusher{options: o, unsure: map[string]plumbing.Hash{}}
	err := r.call(ctx, func(ctx context.Context, c *client) (err error) {
		if repo == nil || repo.Storer == nil {
			return errors.New("the repository to push from is nil")
		}
		if p.specs, err = o.specs(); err != nil {
			return err
		}
		if p.repo, err = store.Open(ctx, repo.Storer, c.config.maxMemory()); err != nil {
			return err
		}
		defer p.repo.Close()
		p.client = c
		if err := p.survey(repo); err != nil {
			return err
		}
		return p.run(ctx)
	})
	return p.report, err
}

// A pusher is one call of Push.
type pusher struct {
	*client
	repo    *store.Repo
	options PushOptions
	specs   []names.RefSpec

	local   localRefs
	shallow store.Set
	// tracking maps the server's refs to local ones, if the server is the origin.
	tracking []names.RefSpec
	// guessing takes the server to have what was once fetched from it. In a shallow clone
	// whose branch has moved on, nothing else shows what the two share.
	guessing bool
	// sparse is set only if the server is the origin, since then what it lacks was made here.
	sparse *sparseClone

	planned bool
	pending []wish
	retries retries
	// unsure holds the old hash of each ref whose push got no answer, and may yet land.
	unsure map[string]plumbing.Hash
	report Report
}

func (p *pusher) survey(repo *git.Repository) (err error) {
	if p.local.tips, err = p.repo.Refs(); err != nil {
		return err
	}
	if p.shallow, err = p.repo.Shallow(); err != nil {
		return err
	}
	head, err := repo.Storer.Reference(plumbing.HEAD)
	if err != nil {
		return err
	}
	if hash := cmp.Or(head.Hash(), p.local.tips[head.Target().String()]); !hash.IsZero() {
		p.local.branch, p.local.tips["HEAD"] = head.Target().String(), hash
	}
	// Settings that cannot be read only cost the savings.
	if urls, _, _ := p.repo.Remote(origin); len(urls) > 0 {
		if url, err := wire.ParseURL(urls[0]); err == nil && url.String() == p.url.String() {
			p.tracking, _ = fetchSpecs(p.repo)
			p.guessing, p.sparse = true, sparseCloneOf(repo)
		}
	}
	return nil
}

func (p *pusher) run(ctx context.Context) error {
	var err error
	for attempt := 1; ; attempt++ {
		err = p.attempt(ctx)
		again, ok := errors.AsType[*retry](err)
		if !ok {
			break
		} else if attempt == maxAttempts {
			err = fault.Because(ErrConflict, "other writers got ahead of all %d attempts", maxAttempts)
			break
		} else if err = p.wait(ctx, again, attempt); err != nil {
			break
		}
	}
	if !p.planned {
		return err
	}
	for _, w := range p.pending {
		p.fail(w.name, err)
	}
	slices.SortFunc(p.report.Updates, func(a, b Update) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(p.report.UpToDate)
	p.track(ctx)
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(p.report.Failed)) {
		failure := p.report.Failed[name]
		if !slices.ContainsFunc(failures, func(other error) bool { return other.Error() == failure.Error() }) && len(failures) < 20 || errors.Is(failure, ErrUnconfirmed) {
			failures = append(failures, failure)
		}
	}
	return errors.Join(failures...)
}

func (p *pusher) fail(name string, err error) {
	if _, unsure := p.unsure[name]; unsure {
		if errors.Is(err, ErrConflict) {
			err = errors.New("it has moved since") // ErrConflict would promise that nothing was written
		}
		err = fault.Because(ErrUnconfirmed, "the push to %s was sent but not seen there: %w", name, err)
	}
	if p.report.Failed == nil {
		p.report.Failed = map[plumbing.ReferenceName]error{}
	}
	p.report.Failed[plumbing.ReferenceName(name)] = public(err)
}

func (p *pusher) moved(c wire.Command) {
	p.report.Updates = append(p.report.Updates, Update{Name: plumbing.ReferenceName(c.Name), Old: c.Old, New: c.New})
}

// attempt pushes the pending refs, and leaves pending those that are not settled.
func (p *pusher) attempt(ctx context.Context) error {
	var push wire.Push
	var out store.Outgoing
	guessed := false
	reply, err := p.server.Push(ctx, func(refs *wire.Refs) (_ wire.Push, err error) {
		if !p.planned {
			if p.pending, err = planPush(p.options, p.specs, p.local, refs.Tips); err != nil {
				return push, err
			}
			p.planned = true
		}
		push = wire.Push{Commands: p.commands(ctx, refs), Atomic: p.options.Atomic, Options: p.options.Options, Progress: p.options.Progress}
		out, err = p.fill(ctx, &push, refs)
		listed := store.SetOf(slices.Collect(maps.Values(refs.Tips))...)
		guessed = p.guessing && slices.ContainsFunc(out.Edge, func(hash plumbing.Hash) bool { return !listed[hash] })
		return push, err
	})
	if !reply.Sent {
		return err
	}
	if guessed && slices.ContainsFunc(slices.Collect(maps.Values(reply.Refused)), saysLacking.MatchString) {
		p.guessing = false
		_ = p.conclude(push.Commands, func(i int) (outcome, error) { // the retry below has the cause
			if _, refused := reply.Refused[push.Commands[i].Name]; refused {
				return overtaken, nil
			}
			return landed, nil
		})
		return &retry{cause: errors.New("the server lacks objects that were once fetched from it")}
	}
	said, causes := make([]answer, len(push.Commands)), make([]error, len(push.Commands))
	seen := slices.Repeat([]sighting{{unread: true}}, len(said))
	for i, c := range push.Commands {
		said[i], causes[i] = classify(c.Name, reply, err)
	}
	// Refs such as Gerrit's refs/for/ never show what they accepted, so a clear answer is believed.
	final := func(a answer) bool { return a == accepted || a == hookRefused }
	if slices.ContainsFunc(said, func(a answer) bool { return !final(a) }) {
		seen = p.inspect(ctx, push.Commands, said, out.Edge)
	}
	if again := p.conclude(push.Commands, func(i int) (outcome, error) {
		if final(said[i]) {
			seen[i] = sighting{unread: true}
		}
		return verdict(said[i], seen[i]), causes[i]
	}); again != nil {
		return again
	}
	return nil
}

var saysLacking = regexp.MustCompile(`(?i)missing (necessary )?(object|commit|tree|blob)|did not receive|abnormal exit|unpacker error`)

// commands settles the wishes that need no push or allow none, and returns the rest in order.
func (p *pusher) commands(ctx context.Context, refs *wire.Refs) (commands []wire.Command) {
	var conflict error
	p.pending = slices.DeleteFunc(p.pending, func(w wish) bool {
		command := wire.Command{Name: w.name, Old: refs.Tips[w.name], New: w.hash}
		before, unsure := p.unsure[w.name]
		var err error
		switch {
		case command.Old == w.hash && unsure:
			p.moved(wire.Command{Name: w.name, Old: before, New: w.hash})
			return true
		case command.Old == w.hash:
			p.report.UpToDate = append(p.report.UpToDate, plumbing.ReferenceName(w.name))
			return true
		case unsure && command.Old != before:
			err = ErrConflict
		default:
			err = w.conflict(command.Old, func() bool {
				return p.repo.Has(command.Old) && store.NewHistory(ctx, p.repo, store.SetOf(w.hash), p.shallow).Holds(command.Old)
			})
		}
		if err = cmp.Or(ctx.Err(), err); err != nil {
			conflict = cmp.Or(conflict, err)
			p.fail(w.name, err)
			return true
		}
		commands = append(commands, command)
		return false
	})
	if conflict == nil || !p.options.Atomic {
		return commands
	}
	for _, w := range p.pending {
		p.fail(w.name, fmt.Errorf("the push is atomic, and %w", conflict))
	}
	p.pending = nil
	return nil
}

// fill adds the pack, unless every command deletes.
func (p *pusher) fill(ctx context.Context, push *wire.Push, refs *wire.Refs) (out store.Outgoing, err error) {
	var wants []plumbing.Hash
	for _, c := range push.Commands {
		if !c.New.IsZero() {
			wants = append(wants, c.New)
		}
	}
	if len(wants) == 0 {
		return out, nil
	}
	theirs := store.SetOf(slices.AppendSeq(refs.Others, maps.Values(refs.Tips))...)
	if p.guessing {
		maps.Copy(theirs, p.shallow)
		for name, hash := range p.local.tips {
			if _, ok := allBranches.Reverse().Map(name); ok {
				theirs[hash] = true
			}
		}
	}
	var objects *pack.Pack
	if out, err = store.NewHistory(ctx, p.repo, theirs, p.shallow).Lacking(wants); err == nil {
		objects, err = p.repo.Pack(out.Objects)
	}
	// Once the guess has failed, the commits include fetched ones, and ours have passed already.
	if err == nil && p.guessing && p.sparse != nil {
		err = p.sparse.check(ctx, p.repo, out.Commits)
	}
	if lacking, ok := errors.AsType[*store.MissingError](err); ok {
		return out, fmt.Errorf("the repository to push from lacks the object %s", lacking.Hash)
	} else if err != nil {
		return out, err
	}
	push.Pack, push.Shallows = objects.Reader(), out.Shallows
	return out, nil
}

// conclude acts on what became of each command, which are those of p.pending. It
// returns the retry for the refs that stay pending.
func (p *pusher) conclude(commands []wire.Command, became func(i int) (outcome, error)) (again *retry) {
	outcomes, causes := make([]outcome, len(commands)), make([]error, len(commands))
	for i, c := range commands {
		switch outcomes[i], causes[i] = became(i); outcomes[i] {
		case mayLand, unknown:
			p.unsure[c.Name] = c.Old
		}
		if again == nil {
			again = p.retries.after(outcomes[i], causes[i])
		}
	}
	var pending []wish
	for i, c := range commands {
		switch o := outcomes[i]; {
		case o == landed:
			p.moved(c)
		case again != nil && (o != failed || p.options.Atomic):
			pending = append(pending, p.pending[i])
		default:
			p.fail(c.Name, causes[i])
		}
	}
	p.pending = pending
	return again
}

// track moves the remote-tracking branches to what the server now has.
func (p *pusher) track(ctx context.Context) {
	targets := map[string]plumbing.Hash{}
	for _, u := range p.report.Updates {
		for _, spec := range p.tracking {
			if to, ok := spec.Map(u.Name.String()); ok && plumbing.ReferenceName(to).IsRemote() && !names.Excluded(p.tracking, u.Name.String()) {
				targets[to] = u.New
			}
		}
	}
	if updates := updatesFor(targets, p.local.tips); len(updates) > 0 {
		// The push has landed, and the next Fetch will put these right.
		if _, err := p.repo.Move(updates); err != nil {
			p.log().InfoContext(ctx, "gitclone: the remote-tracking branches stay behind", "cause", err.Error())
		}
	}
}
