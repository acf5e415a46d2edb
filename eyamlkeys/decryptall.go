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
			for {
				i := int(next.Add(1)) - 1
				if i >= count || ctx.Err() != nil {
					return
				}
				do(i)
			}
		})
	}

	workers.Wait()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("eyamlkeys: %w", err)
	}

	return nil
}

// decryptAll decrypts the readable tokens on all cores, and calls use with each
// one's index. It sets Err on those that no key opens, or that use fails for.
func (d *hieradata) decryptAll(ctx context.Context, keys []*Key, use func(i int, plaintext []byte, key *Key) error) error {
	// A wrong key costs as much as the right one, and neighbours tend to share theirs.
	var lastGoodKey atomic.Int64

	err := onAllCores(ctx, len(d.tokens), func(i int) {
		t := d.tokens[i]
		if t.Err != nil {
			return
		}

		first := int(lastGoodKey.Load())
		for offset := range keys {
			keyIndex := (first + offset) % len(keys)

			var plaintext []byte
			plaintext, _, t.Err = keys[keyIndex].open(t.envelope)
			if t.Err == nil {
				t.Err = use(i, plaintext, keys[keyIndex])
				lastGoodKey.Store(int64(keyIndex))
				break
			}
		}

		t.envelope = nil
	})
	if err != nil {
		return err
	}

	var failed []Token
	for _, t := range d.tokens {
		if t.Err != nil && !t.skippable() {
			failed = append(failed, t.Token)
		}
	}

	if failed != nil {
		return &DocumentError{Tokens: failed}
	}

	return nil
}

// skip marks the readable tokens in the given places as not to be opened.
func (d *hieradata) skip(places ...Place) {
	for _, t := range d.tokens {
		if t.Err == nil && slices.Contains(places, t.Place) {
			t.Err = errNotAValue
		}
	}
}
