package pack

import (
	"context"
	"errors"
	"hash"
	"runtime"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/pjbgf/sha1cd"
	"golang.org/x/sync/errgroup"
)

// A hasher works out objects' hashes, and detects SHA-1 collisions.
type hasher struct {
	hash.Hash
	buffer [32]byte
}

func newHasher() *hasher { return &hasher{Hash: sha1cd.New()} }

func (n *hasher) begin(kind plumbing.ObjectType, size int64) {
	n.Reset()

	header := append(n.buffer[:0], kind.String()...)
	header = append(header, ' ')
	header = strconv.AppendInt(header, size, 10)
	header = append(header, 0)
	_, _ = n.Write(header) // a hash never fails
}

var errCollision = errors.New("an object is part of a SHA-1 collision attack")

func (n *hasher) end() (plumbing.Hash, error) {
	sum, collides := n.Hash.(sha1cd.CollisionResistantHash).CollisionResistantSum(n.buffer[:0])
	if collides {
		return plumbing.ZeroHash, errCollision
	}
	return plumbing.Hash(sum), nil
}

func (n *hasher) hashObject(kind plumbing.ObjectType, data []byte) (plumbing.Hash, error) {
	n.begin(kind, int64(len(data)))
	_, _ = n.Write(data)
	return n.end()
}

// A hashPool hashes whole objects beside the goroutine that inflates them.
type hashPool struct {
	ctx   context.Context
	group *errgroup.Group
	batch []hashJob
	bytes int
}

type hashJob struct {
	entry *entry
	data  []byte
}

func newHashPool(ctx context.Context) *hashPool {
	n := &hashPool{}
	n.group, n.ctx = errgroup.WithContext(ctx)
	n.group.SetLimit(min(runtime.GOMAXPROCS(0), 4)) // hashing is faster than inflating
	return n
}

// add works in batches, since waking a goroutine costs as much as hashing a small file.
func (n *hashPool) add(e *entry, data []byte) error {
	n.batch = append(n.batch, hashJob{e, data})
	n.bytes += len(data) + Overhead
	if n.bytes < 256<<10 {
		return nil
	}
	n.flush()
	return n.ctx.Err()
}

func (n *hashPool) flush() {
	batch := n.batch
	n.batch = nil
	n.bytes = 0
	n.group.Go(func() (err error) {
		own := newHasher()
		for _, u := range batch {
			u.entry.hash, err = own.hashObject(u.entry.kind, u.data)
			if err != nil {
				return err
			}
		}

		return nil
	})
}

func (n *hashPool) wait() error {
	n.flush()
	return n.group.Wait()
}
