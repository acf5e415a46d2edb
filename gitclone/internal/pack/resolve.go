package pack

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/pjbgf/sha1cd"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

// resolve checks the pack's checksum and hashes the deltas. Each whole object is the
// root of a tree of deltas, and the trees are shared out among workers.
func (x *indexer) resolve() error {
	workers := runtime.GOMAXPROCS(0)
	if x.hasLargeDelta && x.scratch.folder == nil {
		workers = 1 // or whether the bases fit would depend on luck
	}

	group, ctx := errgroup.WithContext(x.ctx)
	group.Go(func() error {
		sum, err := x.checksum(ctx)
		if err == nil && sum != x.sum {
			err = corruptf("its checksum is wrong")
		}
		return err
	})
	var next, rebuiltBytes atomic.Int64
	for range workers {
		group.Go(func() error {
			w := &resolver{indexer: x, ctx: ctx, hasher: newHasher(), rebuiltBytes: &rebuiltBytes, maxHeld: x.scratch.cacheSize() / int64(workers)}
			return w.resolveRoots(&next)
		})
	}

	if err := group.Wait(); err != nil || len(x.refDeltas) == 0 {
		return err
	}

	return x.fixThin(&resolver{indexer: x, ctx: x.ctx, hasher: newHasher(), rebuiltBytes: &rebuiltBytes, maxHeld: x.scratch.cacheSize()})
}

// checksum hashes all but the trailer, and gives each entry its CRC for the index.
func (p *Pack) checksum(ctx context.Context) (sum plumbing.Hash, err error) {
	hash := sha1cd.New()
	withoutTrailer := io.NewSectionReader(p.data, 0, p.size-int64(hashSize))
	hashed := io.TeeReader(withoutTrailer, WithContext(ctx, hash))
	in := bufio.NewReaderSize(hashed, int(min(p.size, 128<<10)))

	if _, err := in.Discard(headerSize); err != nil {
		return sum, err
	}

	for _, e := range p.entries {
		var crc uint32
		for left := e.end - e.offset; left > 0; {
			part, err := in.Peek(int(min(left, int64(in.Size()/2))))
			if err != nil {
				return sum, err
			}
			crc = crc32.Update(crc, crc32.IEEETable, part)
			n, _ := in.Discard(len(part)) // they are buffered
			left -= int64(n)
		}

		e.crc = crc
	}

	return plumbing.Hash(hash.Sum(nil)), nil
}

// children takes the deltas whose base is e, which has its hash by now.
func (x *indexer) children(e *entry) (list []*entry) {
	x.mu.Lock()
	byHash := x.refDeltas[e.hash]
	delete(x.refDeltas, e.hash)
	x.mu.Unlock()
	for _, child := range []*entry{e.child, byHash} {
		for ; child != nil; child = child.sibling {
			list = append(list, child)
		}
	}

	return list
}

type resolver struct {
	*indexer
	ctx           context.Context
	hasher        *hasher
	held, maxHeld int64 // by the bases on the way down
	rebuiltBytes  *atomic.Int64
}

// resolveRoots takes entries until none is left. next is the first that no worker has taken.
func (r *resolver) resolveRoots(next *atomic.Int64) error {
	for {
		i := next.Add(1) - 1
		if i >= int64(len(r.entries)) {
			return nil
		}

		e := r.entries[i]
		if e.delta {
			continue
		}
		if err := r.resolveChildren(e, r.children(e), nil); err != nil {
			return err
		}
	}
}

// resolveChildren hashes the descendants of e. It takes over b, the content of e, if that is at hand.
func (r *resolver) resolveChildren(e *entry, children []*entry, b *body) error {
	drop := func() {
		if b != nil {
			b.release()
			b = nil
		}
	}
	defer drop()

	for i, child := range children {
		if err := r.ctx.Err(); err != nil {
			return err
		}

		if b == nil {
			if r.rebuiltBytes.Add(int64(e.depth)*e.size) > r.maxExpansion() {
				return errExpansion
			}

			loaded, err := r.load(e)
			if err != nil {
				return err
			}

			b = &loaded
		}

		built, grandchildren, err := r.resolveDelta(child, e, *b)
		if err != nil {
			return err
		} else if len(grandchildren) == 0 {
			continue
		}

		// A long chain must not hold every link.
		held := int64(len(b.data))
		isLastChild := i == len(children)-1
		largeInMemory := b.spool != nil && r.scratch.folder == nil
		if isLastChild || largeInMemory || r.held > r.maxHeld {
			drop()
			held = 0
		}

		r.held += held
		err = r.resolveChildren(child, grandchildren, &built)
		r.held -= held
		if err != nil {
			return err
		}
	}

	return nil
}

// resolveDelta hashes one delta. The body is the caller's to release if there are children.
func (r *resolver) resolveDelta(e, base *entry, of body) (b body, children []*entry, err error) {
	e.base = base
	e.kind = base.kind
	e.depth = base.depth + 1
	if e.depth > maxChain {
		return b, nil, errLongChain
	}
	if err := r.scratch.checkSize(e.kind, e.size, true); err != nil {
		return b, nil, err
	}

	// Most deltas are the base of no other, and are never put together.
	built := e.child != nil && e.size <= streamThreshold
	r.hasher.begin(e.kind, e.size)
	if built {
		b, err = r.build(e, of)
		_, _ = r.hasher.Write(b.data)
	} else if e.size > streamThreshold {
		err = r.write(contextWriter{r.ctx, r.hasher}, e, of)
	} else {
		err = r.write(r.hasher, e, of)
	}

	if err == nil {
		e.hash, err = r.hasher.end()
	}
	if err != nil {
		return b, nil, err
	}

	children = r.children(e)
	if len(children) > 0 && !built {
		b, err = r.build(e, of)
	}

	return b, children, err
}

// fixThin adds the bases that a thin pack leaves out, as git index-pack --fix-thin does.
func (x *indexer) fixThin(r *resolver) error {
	w := newWriter(x.spool, x.size-int64(hashSize))
	// In the pack's order, a base that is itself a delta here is usually resolved in time.
	wanted := slices.SortedFunc(maps.Keys(x.refDeltas), func(a, b plumbing.Hash) int { return cmp.Compare(x.refDeltas[a].offset, x.refDeltas[b].offset) })
	for _, hash := range wanted {
		if x.refDeltas[hash] == nil || x.options.Bases == nil {
			continue
		}

		o, err := x.options.Bases.Open(hash)
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			continue
		} else if err != nil {
			return err
		}

		e, err := w.object(hash, o)
		if err == nil {
			err = w.out.Flush()
		}
		if err != nil {
			return err
		}

		e.raw = o.Data
		x.size = w.offset + int64(hashSize)
		x.entries = append(x.entries, e)
		if err := r.resolveChildren(e, x.children(e), nil); err != nil {
			return err
		}
	}

	for _, hash := range wanted {
		if x.refDeltas[hash] != nil {
			return errs.Newf(fault.ErrIncomplete, "the server's reply lacks the object %s, which is the base of a delta", hash)
		}
	}

	return x.seal(x.ctx)
}

// seal writes the header and the trailer around the entries.
func (p *Pack) seal(ctx context.Context) (err error) {
	if _, err := p.spool.WriteAt(packHeader(len(p.entries)), 0); err != nil {
		return err
	}

	p.sum, err = p.checksum(ctx)
	if err != nil {
		return err
	}

	_, err = p.spool.WriteAt(p.sum[:], p.size-int64(hashSize))
	return err
}
