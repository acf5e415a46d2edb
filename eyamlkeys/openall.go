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

// openAll decrypts the readable tokens on all cores, and calls use with each
// one's index. It sets Err on those that no key opens, or that use fails for.
func (d *hieradata) openAll(ctx context.Context, keys []*Key, use func(i int, plaintext []byte, opener *Key) error) error {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(d.found)) {
		workers.Go(func() {
			keys := slices.Clone(keys)
			for {
				i := int(next.Add(1)) - 1
				if i >= len(d.found) || ctx.Err() != nil {
					return
				}
				f := d.found[i]
				if f.Err != nil {
					continue
				}
				for j, k := range keys {
					var plaintext []byte
					if plaintext, _, f.Err = f.envelope.open(k); f.Err == nil {
						f.Err = use(i, plaintext, k)
						// A wrong key costs as much as the right one, and neighbours tend to share theirs.
						keys[0], keys[j] = k, keys[0]
						break
					}
				}
				f.envelope = nil
			}
		})
	}
	workers.Wait()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("eyamlkeys: %w", err)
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
