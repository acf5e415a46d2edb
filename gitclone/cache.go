package gitclone

import (
	"context"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

// A need is what a call wants of a commit, beyond its trees.
type need struct {
	contents bool
	paths    names.Selection
}

// A loadPlan says how to get from the cached commit to another.
type loadPlan struct {
	dropCache   bool // the cached commit is of no use
	noBlobs     bool // fetch only the commit and its trees
	blobsByHash bool // then ask for the contents that are needed
}

// planLoad takes whether a commit is cached, and whether that one lacks contents.
func planLoad(n need, can wire.Capabilities, noBlobsByHash, cached, partial bool) loadPlan {
	if can.FetchesBlobs() && !noBlobsByHash {
		noBlobs := !n.contents || !n.paths.IsAll() || partial

		return loadPlan{noBlobs: noBlobs, blobsByHash: n.contents && noBlobs}
	}

	// Once contents have been read they are kept up to date, for the next Read.
	hasContents := cached && !partial
	noBlobs := can.Filter && !n.contents && !hasContents

	return loadPlan{dropCache: partial && !noBlobs, noBlobs: noBlobs}
}

// load puts the commit of s into the cache, with what the call needs.
func (c *client) load(ctx context.Context, s source, n need) error {
	for {
		plan := planLoad(n, s.upload.Capabilities(), c.noBlobsByHash, !c.cache.Hash.IsZero(), c.cache.Partial)
		if plan.dropCache {
			c.cache = store.Snapshot{}
		}

		usedCache := !c.cache.Hash.IsZero()

		err := c.loadCommit(ctx, s, plan)

		blobsRefused := false
		if err == nil && plan.blobsByHash {
			err = c.loadSelection(ctx, s.upload, n.paths)
			blobsRefused = wire.IsDeclined(err)
		}

		// The server may take us to have more than we do, or the cache may use up the memory.
		cacheToBlame := usedCache && (errors.Is(err, fault.ErrIncomplete) || errors.Is(err, fault.ErrLimit))
		if !blobsRefused && !cacheToBlame {
			return err
		}

		c.log().InfoContext(ctx, "gitclone: fetching the whole commit again", "cause", err.Error())
		c.noBlobsByHash = c.noBlobsByHash || blobsRefused
		c.cache = store.Snapshot{}
	}
}

// loadFiles adds the contents of some files to the cache, which holds the commit of s.
func (c *client) loadFiles(ctx context.Context, s source, files []store.Entry) error {
	var paths []string
	for _, file := range files {
		if !c.cache.Has(file.Hash) {
			paths = append(paths, file.Name)
		}
	}

	if len(paths) == 0 {
		return nil
	}

	return c.load(ctx, s, need{contents: true, paths: names.SelectionOf(paths...)})
}

func (c *client) loadCommit(ctx context.Context, s source, plan loadPlan) error {
	if c.isCached(s.ref) {
		return nil
	}

	cached := store.SetOf(c.cache.Hash).Sorted()
	request := wire.Fetch{
		Wants:    []plumbing.Hash{s.ref.Hash},
		Haves:    cached,
		Shallows: cached,
		Depth:    1,
		Thin:     true,
		Last:     !plan.blobsByHash,
	}
	if plan.noBlobs {
		request.Filter = wire.NoBlobs
	}

	received := c.cache.Receiver(ctx, c.config.maxMemory())
	if _, err := s.fetch(request, received); err != nil {
		return err
	}

	next, err := received.At(ctx, s.ref.Hash, plan.noBlobs)
	if err != nil {
		return err
	}

	c.cache = next

	return nil
}

func (c *client) isCached(ref Ref) bool {
	return c.cache.Hash == ref.Commit && c.cache.Has(ref.Hash)
}

func (c *client) loadSelection(ctx context.Context, upload *wire.Upload, paths names.Selection) error {
	files, err := store.List(ctx, c.cache, c.cache.Tree, paths)
	if err != nil {
		return err
	}

	received := c.cache.Receiver(ctx, c.config.maxMemory())
	if err := fetchBlobs(upload, files, received); err != nil {
		return err
	}

	c.cache = received.Snapshot

	return nil
}

// fetchBlobs asks for the contents of those files that sink lacks.
func fetchBlobs(upload *wire.Upload, files []store.Entry, sink wire.Sink) error {
	wants := store.Set{}
	for _, file := range files {
		if file.Mode != filemode.Submodule && !sink.Has(file.Hash) {
			wants[file.Hash] = true
		}
	}

	if len(wants) == 0 {
		return nil
	}

	if _, err := upload.Fetch(wire.Fetch{Wants: wants.Sorted(), Last: true}, sink); err != nil {
		return err
	}

	for hash := range wants {
		if !sink.Has(hash) {
			return &store.MissingError{Hash: hash}
		}
	}

	return nil
}

// fetchCommitOnly returns at least the commit of s, and its tag if it has one.
func (c *client) fetchCommitOnly(ctx context.Context, s source) (pack.Objects, error) {
	if c.isCached(s.ref) || !s.upload.Capabilities().Filter {
		err := c.load(ctx, s, need{})
		return c.cache, err
	}

	received := store.Snapshot{}.Receiver(ctx, c.config.maxMemory())
	_, err := s.fetch(wire.Fetch{Wants: []plumbing.Hash{s.ref.Hash}, Depth: 1, Filter: wire.NoTrees}, received)

	return received, err
}

// compactCache ends a call that may have loaded something.
func (c *client) compactCache(ctx context.Context) {
	c.cache = c.cache.Compact(ctx, c.config.maxMemory())
}
