// Package store keeps Git objects, refs and worktrees, on disk and in memory. It
// uses no network.
//
// A [Repo] is a caller's repository for the length of one call. A [Snapshot] is one
// commit in memory. [Checker] and [History] make sure that objects arrived.
//
// On disk every file is written in a scratch folder and then renamed into place:
// packs with their indexes first, then the shallow file, then refs. So a crash at any
// point leaves a sound repository, and the next call clears away the scratch folder.
package store

import (
	"context"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// A Repo reads a repository's objects and those that it has received and not yet kept.
type Repo struct {
	backend
	ctx      context.Context
	options  pack.Options
	incoming layers
	keepers  []func() error
	outgoing pack.Spool
}

// A backend is a repository in a folder, or behind any other of go-git's storers.
type backend interface {
	pack.Objects
	// Refs returns the refs that are not symbolic.
	Refs() (map[string]plumbing.Hash, error)
	// Shallow returns the commits whose parents are missing.
	Shallow() (Set, error)
	// SetShallow replaces them.
	SetShallow(Set) error
	// Move applies updates that are sorted by name, and returns those that it made.
	// Call Refs first.
	Move(updates []Update) ([]Update, error)
	// Remote returns the settings of a remote.
	Remote(name string) (urls, fetch []string, err error)
	// Tidy merges packs once there are many. Nothing may be read afterwards.
	Tidy() (merged int, err error)

	// stage starts to store a pack, and returns the function that finishes that.
	stage(*pack.Pack) (keep func() error)
	close()
}

// An Update moves a ref. A zero hash is no ref.
type Update struct {
	Name     plumbing.ReferenceName
	Old, New plumbing.Hash
}

// Open mends what an earlier crash has left. maxMemory bounds what is received,
// unless the repository is on disk. The result must be closed.
func Open(ctx context.Context, storer storage.Storer, maxMemory int64) (*Repo, error) {
	r := &Repo{ctx: ctx}
	if dir := folderOf(storer); dir != "" {
		d, err := openDisk(ctx, dir, storer)
		if err != nil {
			return nil, err
		}
		r.backend, r.options.Room = d, d.room
	} else {
		r.backend = &goGit{ctx: ctx, storer: storer}
		r.options = pack.Options{Room: pack.InMemory(maxMemory, 0), MaxUnpacked: maxMemory}
	}
	r.options.Bases = r
	return r, nil
}

// Close drops what was received and not kept.
func (r *Repo) Close() {
	pack.Discard(r.outgoing)
	r.close()
}

// Has implements [pack.Objects].
func (r *Repo) Has(hash plumbing.Hash) bool { return r.incoming.Has(hash) || r.backend.Has(hash) }

// Open implements [pack.Objects].
func (r *Repo) Open(hash plumbing.Hash) (pack.Object, error) {
	if r.incoming.Has(hash) {
		return r.incoming.Open(hash)
	}
	return r.backend.Open(hash)
}

// Partial says whether git has cloned the repository with a filter, so that it may lack objects.
func (r *Repo) Partial() bool {
	d, onDisk := r.backend.(*disk)
	return onDisk && len(d.glob("*.promisor")) > 0
}

// Received says whether an object came with [Repo.Receive].
func (r *Repo) Received(hash plumbing.Hash) bool { return r.incoming.Has(hash) }

// Receive takes in a pack, which may be thin. Others see it only after [Repo.Keep].
func (r *Repo) Receive(from io.Reader) error {
	p, err := pack.Index(r.ctx, from, r.options)
	if err != nil {
		return err
	}
	if p.Len() == 0 {
		pack.Discard(p.Spool())
		return nil
	}
	r.incoming, r.keepers = append(r.incoming, p), append(r.keepers, r.stage(p))
	return nil
}

// Keep adds what was received to the repository. Read it before, not after.
func (r *Repo) Keep() error {
	keepers := r.keepers
	r.incoming, r.keepers = nil, nil
	for _, keep := range keepers {
		if err := keep(); err != nil {
			return err
		}
	}
	return nil
}

// Pack makes a pack to send, which lasts until the next call or Close.
func (r *Repo) Pack(hashes []plumbing.Hash) (*pack.Pack, error) {
	pack.Discard(r.outgoing)
	r.outgoing = nil
	p, err := pack.Write(r.ctx, r.options.Room, r, hashes)
	if err == nil {
		r.outgoing = p.Spool()
	}
	return p, err
}
