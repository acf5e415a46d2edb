// Package store keeps Git objects, refs and worktrees, on disk and in memory. It
// uses no network.
//
// A [Repo] is a caller's repository for the length of one call. A [Snapshot] is one
// commit in memory. [Checker] and [History] make sure that objects arrived.
//
// On disk every file is written in a temporary folder and then renamed into place:
// packs with their indexes first, then the shallow file, then refs. So a crash at any
// point leaves a sound repository, and the next call removes the temporary folder.
//
// A repository may have other writers. The shallow file and each ref are read again
// under git's own lock, and are changed only from the value that the caller last saw.
package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/storage"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/internal/errs"
)

// A Repo reads a repository's objects, and those that it has received but not yet stored.
type Repo struct {
	backend
	ctx     context.Context
	options pack.Options

	incoming layers
	installs []func() error // one for each pack of incoming
	outgoing pack.Spool
}

// A backend is a repository in a folder, or behind any other of go-git's storers.
type backend interface {
	pack.Objects
	// Refs returns the refs that are not symbolic.
	Refs() (map[string]plumbing.Hash, error)
	// Head returns HEAD as it is written, symbolic or not.
	Head() (*plumbing.Reference, error)
	// Shallow returns the commits whose parents are missing.
	Shallow() (Set, error)
	// Config returns at least the named sections of the repository's own config file.
	Config(sections ...string) (*config.Config, error)
	// UpdateRefs applies updates that are sorted by name, and returns those that it made.
	// It skips a ref that is not at its Old value, and then returns [fault.ErrStale].
	UpdateRefs(updates []Update) ([]Update, error)
	// Reload forgets what was read about the repository's objects.
	Reload() error
	// MergePacks merges packs once there are many. Nothing may be read afterwards.
	MergePacks() (merged int, err error)

	// stage starts to store a pack, and returns the function that puts it in place.
	stage(*pack.Pack) (install func() error)
	// editShallow replaces the shallow commits with what edit makes of them.
	editShallow(edit func(Set) (Set, error)) error
	setHead(*plumbing.Reference) error
	// withIndexLock keeps git from changing the index and the worktree while f runs.
	withIndexLock(f func() error) error
	readIndex() (worktreeIndex, error)
	writeIndex([]indexEntry) error
	close()
}

// An Update moves a ref. A zero hash is no ref.
type Update struct {
	Name     plumbing.ReferenceName
	Old, New plumbing.Hash
}

// Open repairs what an earlier crash has left. maxMemory bounds what is received,
// unless the repository is on disk. The result must be closed.
func Open(ctx context.Context, storer storage.Storer, maxMemory int64) (*Repo, error) {
	r := &Repo{ctx: ctx}
	r.options.Bases = r

	dir := gitDirOf(storer)
	if dir == "" {
		r.backend = newGoGit(ctx, storer)
		r.options.Scratch = pack.InMemory(maxMemory, 0)
		r.options.MaxUnpacked = maxMemory

		return r, nil
	}

	d, err := openDisk(ctx, dir, storer)
	if err != nil {
		return nil, err
	}

	r.backend = d
	r.options.Scratch = d.scratch

	return r, nil
}

// Close drops what was received and not stored.
func (r *Repo) Close() {
	pack.Discard(r.outgoing)
	r.close()
}

// Has implements [pack.Objects].
func (r *Repo) Has(hash plumbing.Hash) bool {
	return r.incoming.Has(hash) || r.backend.Has(hash)
}

// Open implements [pack.Objects].
func (r *Repo) Open(hash plumbing.Hash) (pack.Object, error) {
	if r.incoming.Has(hash) {
		return r.incoming.Open(hash)
	}

	return r.backend.Open(hash)
}

// MarkPromisor tells git that the server has whatever the packs received from now on leave out.
func (r *Repo) MarkPromisor() {
	if d, onDisk := r.backend.(*disk); onDisk {
		d.promisor = true
	}
}

// OpenFile opens a file of the Git folder. A repository in memory has none.
func (r *Repo) OpenFile(name string) (*os.File, error) {
	d, onDisk := r.backend.(*disk)
	if !onDisk {
		return nil, fs.ErrNotExist
	}

	return os.Open(d.path(name))
}

// Received reports whether an object came with [Repo.Receive].
func (r *Repo) Received(hash plumbing.Hash) bool {
	return r.incoming.Has(hash)
}

// Receive takes in a pack, which may be thin. Others see it only after [Repo.StoreReceived].
func (r *Repo) Receive(from io.Reader) error {
	p, err := pack.Index(r.ctx, from, r.options)
	if err != nil {
		return err
	}

	if p.Len() == 0 {
		pack.Discard(p.Spool())
		return nil
	}

	r.incoming = append(r.incoming, p)
	r.installs = append(r.installs, r.stage(p))

	return nil
}

// StoreReceived adds the received packs to the repository.
func (r *Repo) StoreReceived() error {
	installs := r.installs
	r.incoming = nil
	r.installs = nil

	for _, install := range installs {
		if err := install(); err != nil {
			return err
		}
	}

	return nil
}

// UpdateShallow applies the difference between two sets of shallow commits, and keeps
// those that other writers have added since before was read.
func (r *Repo) UpdateShallow(before, after Set) error {
	if len(before) == 0 && len(after) == 0 {
		return nil
	}

	return r.editShallow(func(current Set) (Set, error) {
		return mergeShallow(before, after, current)
	})
}

func mergeShallow(before, after, current Set) (Set, error) {
	merged := maps.Clone(current)
	maps.Copy(merged, after)

	for hash := range before {
		if !after[hash] {
			delete(merged, hash)
		} else if !current[hash] {
			// It was deepened, or git gc dropped it. Which of them is not known.
			return nil, errs.Newf(fault.ErrStale, "another writer changed the clone's shallow commits")
		}
	}

	return merged, nil
}

// Pack makes a pack to send, which lasts until the next call or Close. With thin, it may
// have deltas against the files of the commits that the push builds on.
func (r *Repo) Pack(out Outgoing, thin bool) (*pack.Pack, error) {
	pack.Discard(r.outgoing)
	r.outgoing = nil

	bases, err := deltaBases(r.ctx, r, out)
	if err != nil {
		return nil, err
	}

	p, err := pack.WriteDeltas(r.ctx, r.options.Scratch, r, out.Objects.Sorted(), pack.Deltas{Bases: bases, Thin: thin})
	if err != nil {
		return nil, err
	}

	r.outgoing = p.Spool()

	return p, nil
}

// Union returns the objects of all its parts.
func Union(parts ...pack.Objects) pack.Objects {
	return layers(parts)
}

// layers looks for an object in each of its parts in turn.
type layers []pack.Objects

func (l layers) Has(hash plumbing.Hash) bool {
	for _, part := range l {
		if part.Has(hash) {
			return true
		}
	}

	return false
}

func (l layers) Open(hash plumbing.Hash) (pack.Object, error) {
	for _, part := range l {
		o, err := part.Open(hash)
		if !errors.Is(err, plumbing.ErrObjectNotFound) {
			return o, err
		}
	}

	return pack.Object{}, plumbing.ErrObjectNotFound
}
