package eyamlkeys

import (
	"cmp"
	"context"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Trying a key on a value takes a millisecond or two, and a key may open none of them.
const (
	triesAtEachEnd = 100
	maxTries       = 1000
)

// certificate keeps a file to one identity, which eyaml up to 4.0 needs.
func (d *hieradata) certificate(ctx context.Context, k *Key, set settings) (*Certificate, error) {
	for _, f := range sample(d.values(), set) {
		if err := ctx.Err(); err != nil {
			return nil, fmt.Errorf("eyamlkeys: %w", err)
		}
		if _, id, err := k.open(f.envelope); err == nil {
			return k.derive(id)
		}
	}
	return k.Certificate(), nil
}

// allOrSample is every value, unless those would take too many tries.
func allOrSample(values []*found) []*found {
	tries := 0
	for _, f := range values {
		if tries += len(f.Identities); tries > maxTries {
			return sample(values, nil)
		}
	}
	return values
}

// sample picks the values on which to try a key, in their order: those being
// set, and both ends of each identity.
func sample(values []*found, set settings) []*found {
	named := map[*yaml.Node]bool{}
	for _, s := range set {
		if s.old != nil {
			named[cmp.Or(s.old.Alias, s.old)] = true
		}
	}
	total, before := map[Identity]int{}, map[Identity]int{}
	for _, f := range values {
		total[f.Identities[0]]++
	}
	var picked []*found
	tries := 0
	for _, f := range values {
		id := f.Identities[0]
		atAnEnd := min(before[id], total[id]-1-before[id]) < triesAtEachEnd
		before[id]++
		if atAnEnd && tries < maxTries {
			tries += len(f.Identities)
		} else if f.scalar == nil || !named[f.scalar.Node] {
			continue
		}
		picked = append(picked, f)
	}
	return picked
}
