package gitclone

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// A need is what a call wants of a commit, beyond its trees.
type need struct {
	contents bool
	paths    names.Selection
}

// A loadPlan says how to get from the kept commit to another.
type loadPlan struct {
	afresh   bool // the kept commit is of no use
	noBlobs  bool // fetch only commit and trees
	oneByOne bool // then ask for the contents that are needed
}

// planLoad takes whether a commit is kept, and whether that lacks contents.
func planLoad(n need, can wire.Abilities, wholeOnly, kept, partial bool) loadPlan {
	// A filter does not imply that a file may be asked for by its hash.
	if can.Filter && (can.Version2 || can.Reachable) && !wholeOnly {
		noBlobs := !n.contents || len(n.paths) > 0 || partial
		return loadPlan{noBlobs: noBlobs, oneByOne: n.contents && noBlobs}
	}
	// Once contents have been read they are kept up, for the next Read.
	noBlobs := can.Filter && !n.contents && (!kept || partial)
	return loadPlan{afresh: partial && !noBlobs, noBlobs: noBlobs}
}

// load returns the commit of ref with what the call needs, and keeps it for the next.
func (c *client) load(ctx context.Context, u *wire.Upload, refs *wire.Refs, ref Ref, n need) (store.Snapshot, error) {
	for {
		kept := !c.cache.Hash.IsZero()
		plan := planLoad(n, u.Can(), c.wholeOnly, kept, c.cache.Partial)
		if plan.afresh {
			c.cache, kept = store.Snapshot{}, false
		}
		err := c.loadCommit(ctx, u, refs, ref, plan)
		refused := false
		if err == nil && plan.oneByOne {
			err = c.loadContents(ctx, u, n.paths)
			refused = declined(err)
		}
		switch {
		case refused:
			c.wholeOnly = true
		case kept && (errors.Is(err, fault.ErrIncomplete) || errors.Is(err, fault.ErrLimit)):
			// The server took us to have more than we do, or the kept commit takes up the room.
		default:
			return c.cache, err
		}
		c.log().InfoContext(ctx, "gitclone: fetching the commit afresh", "cause", err.Error())
		c.cache = store.Snapshot{}
	}
}

// declined says whether the server turned down the request, and not the login or the moment.
func declined(err error) bool {
	said, ok := errors.AsType[*wire.SaidError](err)
	return ok && said.RetryAfter == 0 && !errors.Is(err, ErrAuth) && (said.StatusCode <= 400 || errors.Is(err, ErrRefNotFound))
}

// into returns the functions with which fetchCommit adds to s.
func (c *client) into(ctx context.Context, s *store.Snapshot) (take func(io.Reader) error, has func(plumbing.Hash) bool) {
	return func(from io.Reader) (err error) {
			*s, err = s.Receive(ctx, from, c.config.maxMemory())
			return err
		},
		func(hash plumbing.Hash) bool { return s.Has(hash) }
}

func (c *client) loadCommit(ctx context.Context, u *wire.Upload, refs *wire.Refs, ref Ref, plan loadPlan) error {
	next := c.cache
	if next.Hash == ref.Commit && next.Has(ref.Hash) {
		return nil
	}
	kept := store.SetOf(next.Hash).Sorted()
	request := wire.Fetch{Wants: []plumbing.Hash{ref.Hash}, Haves: kept, Shallows: kept, Depth: 1, Thin: true, Last: !plan.oneByOne}
	if plan.noBlobs {
		request.Filter = wire.NoBlobs
	}
	take, has := c.into(ctx, &next)
	_, err := fetchCommit(u, refs, ref, request, take, has)
	if err == nil {
		next, err = next.At(ctx, ref.Hash, plan.noBlobs)
	}
	if err == nil {
		c.cache = next
	}
	return err
}

func (c *client) loadContents(ctx context.Context, u *wire.Upload, paths names.Selection) error {
	entries, err := store.List(ctx, c.cache, c.cache.Tree, paths)
	wants := store.Set{}
	for _, entry := range entries {
		if entry.Mode != filemode.Submodule && !c.cache.Has(entry.Hash) {
			wants[entry.Hash] = true
		}
	}
	if err != nil || len(wants) == 0 {
		return err
	}
	take, has := c.into(ctx, &c.cache)
	if _, err := u.Fetch(wire.Fetch{Wants: wants.Sorted(), Last: true}, take); err != nil {
		return err
	}
	for hash := range wants {
		if !has(hash) {
			return &store.MissingError{Hash: hash}
		}
	}
	return nil
}

// peek returns at least the commit of ref, and its tag if it has one.
func (c *client) peek(ctx context.Context, u *wire.Upload, refs *wire.Refs, ref Ref) (store.Snapshot, error) {
	if c.cache.Hash == ref.Commit && c.cache.Has(ref.Hash) {
		return c.cache, nil
	}
	if u.Can().Filter {
		var objects store.Snapshot
		take, has := c.into(ctx, &objects)
		_, err := fetchCommit(u, refs, ref, wire.Fetch{Wants: []plumbing.Hash{ref.Hash}, Depth: 1, Filter: wire.NoTrees}, take, has)
		if !declined(err) || errors.Is(err, ErrRefNotFound) { // a server may allow only some filters
			return objects, err
		}
	}
	return c.load(ctx, u, refs, ref, need{})
}

// settle ends a call that may have loaded something.
func (c *client) settle(ctx context.Context) { c.cache = c.cache.Settle(ctx, c.config.maxMemory()) }

// fetchCommit sends a request that may want a commit by its hash. Some servers give
// out only the tips of their refs. There the commit has to be looked for in all history.
func fetchCommit(u *wire.Upload, refs *wire.Refs, ref Ref, request wire.Fetch, take func(io.Reader) error, has func(plumbing.Hash) bool) (wire.Cut, error) {
	listed := ref.Name != "" || ref.Hash.IsZero() || ref.Hash == refs.Head || slices.Contains(slices.Collect(maps.Values(refs.Tips)), ref.Hash)
	if can := u.Can(); listed || can.AnyWant {
		cut, err := u.Fetch(request, take)
		// In version 2, git itself gives out whatever it has.
		if listed || can.Reachable || !declined(err) || can.Version2 && strings.Contains(err.Error(), "not our ref") {
			return cut, err
		}
	}
	all, err := u.Refs(names.Branches, names.Tags)
	if err != nil {
		return wire.Cut{}, err
	}
	wants := store.Set{}
	for _, name := range slices.Concat(all.Under(names.Branches), all.Under(names.Tags)) {
		wants[all.Tips[name]] = true
	}
	if request.Wants, request.Depth = wants.Sorted(), 0; len(request.Shallows) > 0 {
		request.Depth = math.MaxInt32 // the commit may lie behind the cut
	}
	var cut wire.Cut
	if len(wants) > 0 {
		cut, err = u.Fetch(request, take)
	}
	if err == nil && !has(ref.Hash) {
		err = fault.Because(ErrRefNotFound, "no branch or tag holds the commit %s", ref.Hash)
	}
	return cut, err
}
