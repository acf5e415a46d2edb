package gitclone

import (
	"context"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/storage/memory"
)

// A snapshot is one commit in memory. The last one is kept between calls, so
// that the server need only send what has changed since.
type snapshot struct {
	store        *memory.Storage
	commit, tree plumbing.Hash
	noBlobs      bool
}

// newSnapshot checks the commit at hash and copies it, without its history.
func newSnapshot(ctx context.Context, from *memory.Storage, hash plumbing.Hash, noBlobs bool) (snapshot, error) {
	v := newVerifier(ctx, from)
	v.noBlobs = noBlobs
	commit, err := v.tip(hash)
	if err != nil {
		return snapshot{}, err
	} else if commit == nil {
		return snapshot{}, notACommit(hash)
	}
	s := snapshot{store: memory.NewStorage(), commit: commit.Hash, tree: commit.TreeHash, noBlobs: noBlobs}
	v.paths[commit.Hash] = 0
	for hash := range v.paths {
		s.store.Objects[hash] = from.Objects[hash]
	}
	return s, nil
}

// scratch returns a store to add to, which starts with the objects of s.
func (s snapshot) scratch() *memory.Storage {
	store := memory.NewStorage()
	if s.store != nil {
		for hash, o := range s.store.Objects {
			store.Objects[hash] = o
		}
	}
	return store
}

// load returns the snapshot of the ref that choose picks, or an empty one for a
// zero Ref. Without needBlobs it may lack the files' contents.
func (c *client) load(ctx context.Context, needBlobs bool, choose func(*session) (Ref, error)) (snapshot, error) {
	if needBlobs && c.cache.noBlobs {
		c.cache = snapshot{}
	}
	var result snapshot
	err := c.talk(ctx, uploadPack, func(s *session) error {
		ref, err := choose(s)
		switch {
		case err != nil || ref.Hash.IsZero():
			return err
		case ref.Commit != c.cache.commit:
			fresh, err := c.loadFrom(s, ref, needBlobs)
			if err != nil {
				return err
			}
			c.cache = fresh
		}
		result = c.cache
		return nil
	})
	if errors.Is(err, errIncomplete) && c.cache.store != nil {
		c.cache = snapshot{} // the server took us to have more than we do
		return c.load(ctx, needBlobs, choose)
	}
	return result, err
}

func (c *client) loadFrom(s *session, ref Ref, needBlobs bool) (snapshot, error) {
	old := c.cache
	// Once contents have been read they are kept up, for the next Read.
	noBlobs := !needBlobs && (old.store == nil || old.noBlobs) && s.refs.Capabilities.Supports(capability.Filter)
	wants, direct := wantsFor(s.refs, ref)
	d := download{wants: wants, noBlobs: noBlobs, maxMemory: c.config.maxMemory()}
	if direct {
		d.depth, d.thin, d.haves, d.shallows = 1, true, setOf(old.commit), setOf(old.commit)
	}
	store := old.scratch()
	d.store = store
	if _, err := d.run(s); err != nil {
		return snapshot{}, err
	}
	if !direct {
		if err := found(store, ref.Hash); err != nil {
			return snapshot{}, err
		}
	}
	return newSnapshot(s.ctx, store, ref.Hash, noBlobs)
}
