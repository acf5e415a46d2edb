package eyamlkeys

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// A Report says what became of each token in a document. Tokens are described
// as they stood in the input.
type Report struct {
	Changed []Token // rotated or decrypted; none means that the document is unchanged
	Kept    []Token // already right for the new certificate
	Skipped []Token // left as they were, each with the reason in Err
}

var errNotAValue = fmt.Errorf("%w: Puppet does not decrypt it, as it is not in a value", ErrUnsupported)

func checkKeys(keys []*Key) error {
	if len(keys) == 0 || slices.ContainsFunc(keys, func(k *Key) bool { return !k.valid() }) {
		return errNoKey
	}
	return nil
}

// onAllCores calls do for each index below count, until ctx ends.
func onAllCores(ctx context.Context, count int, do func(i int)) error {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), count) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(count) && ctx.Err() == nil; i = next.Add(1) {
				do(int(i - 1))
			}
		})
	}

	workers.Wait()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("eyamlkeys: %w", err)
	}

	return nil
}

// openAll decrypts the readable tokens on all cores, and calls use with each
// one's index. It sets Err on those that no key opens, or that use fails for.
func (d *hieradata) openAll(ctx context.Context, keys []*Key, use func(i int, plaintext []byte, opener *Key) error) error {
	// A wrong key costs as much as the right one, and neighbours tend to share theirs.
	var lastOpener atomic.Int64
	err := onAllCores(ctx, len(d.found), func(i int) {
		f := d.found[i]
		first := int(lastOpener.Load())
		if f.Err != nil {
			return
		}

		for j := range keys {
			j = (first + j) % len(keys)
			var plaintext []byte
			plaintext, _, f.Err = keys[j].open(f.envelope)
			if f.Err == nil {
				f.Err = use(i, plaintext, keys[j])
				lastOpener.Store(int64(j))
				break
			}
		}

		f.envelope = nil
	})
	if err != nil {
		return err
	}

	var failed []Token
	for _, f := range d.found {
		if f.Err != nil && !f.optional() {
			failed = append(failed, f.Token)
		}
	}

	if failed != nil {
		return &DocumentError{Tokens: failed}
	}

	return nil
}

// skip marks the readable tokens in the given places as not to be opened.
func (d *hieradata) skip(places ...Place) {
	for _, f := range d.found {
		if f.Err == nil && slices.Contains(places, f.Place) {
			f.Err = errNotAValue
		}
	}
}
