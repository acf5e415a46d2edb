package eyamlkeys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Trying a key on a value takes a millisecond or two, and a key may open none of them.
const (
	triesAtEachEnd = 100
	maxTries       = 1000
)

// certificateInUse derives k's certificate with the identity of the first value
// that k opens. eyaml up to 4.0 needs one identity throughout a file.
func (d *hieradata) certificateInUse(ctx context.Context, k *Key, beingSet []*setting) (*Certificate, error) {
	values := d.values()
	tried := valuesToTry(values, beingSet)

	for _, f := range tried {
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("eyamlkeys: %w", err)
		}
		if _, id, err := k.open(f.envelope); err == nil {
			return k.derive(id)
		}
	}

	if len(tried) < len(values) {
		return nil, fmt.Errorf("%w: the key opens none of the %d values that were tried, of %d; if it opens another, give that one to CertificateFor",
			ErrWrongKey, len(tried), len(values))
	}

	return nil, fmt.Errorf("%w: the key opens no value in the document", ErrWrongKey)
}

// hasSecrets reports whether any value is encrypted, also in a form that this
// package does not read.
func (d *hieradata) hasSecrets() bool {
	return slices.ContainsFunc(d.found, func(f *found) bool {
		return f.Place == InValue && (f.Err == nil || errors.Is(f.Err, ErrUnsupported))
	})
}

// valuesToTry is every value, unless those would take too many tries. Then it is
// the values being set, and both ends of each identity.
func valuesToTry(values []*found, beingSet []*setting) []*found {
	recipients := 0
	total := map[Identity]int{}
	for _, f := range values {
		recipients += len(f.Identities)
		total[f.Identities[0]]++
	}

	if recipients <= maxTries {
		return values
	}

	overwritten := map[*yaml.Node]bool{}
	for _, s := range beingSet {
		if s.old != nil {
			overwritten[cmp.Or(s.old.Alias, s.old)] = true
		}
	}

	var picked []*found
	tries := 0
	seen := map[Identity]int{}
	for _, f := range values {
		id := f.Identities[0]
		fromAnEnd := min(seen[id], total[id]-1-seen[id])
		seen[id]++

		switch {
		case fromAnEnd < triesAtEachEnd && tries < maxTries:
			tries += len(f.Identities)
			picked = append(picked, f)
		case f.scalar != nil && overwritten[f.scalar.Node]:
			picked = append(picked, f)
		}
	}

	return picked
}
