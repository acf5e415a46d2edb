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

	for _, t := range tried {
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("eyamlkeys: %w", err)
		}
		if _, id, err := k.open(t.envelope); err == nil {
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
	return slices.ContainsFunc(d.tokens, func(t *locatedToken) bool {
		return t.Place == InValue && (t.Err == nil || errors.Is(t.Err, ErrUnsupported))
	})
}

// valuesToTry is every value, unless those would take too many tries. Then it is
// the values being set, and both ends of each identity.
func valuesToTry(values []*locatedToken, beingSet []*setting) []*locatedToken {
	recipients := 0
	total := map[Identity]int{}
	for _, t := range values {
		recipients += len(t.Identities)
		total[t.Identities[0]]++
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

	var picked []*locatedToken
	tries := 0
	seen := map[Identity]int{}
	for _, t := range values {
		id := t.Identities[0]
		fromAnEnd := min(seen[id], total[id]-1-seen[id])
		seen[id]++

		switch {
		case fromAnEnd < triesAtEachEnd && tries < maxTries:
			tries += len(t.Identities)
			picked = append(picked, t)
		case t.scalar != nil && overwritten[t.scalar.Node]:
			picked = append(picked, t)
		}
	}

	return picked
}
