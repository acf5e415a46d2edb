package operator

import (
	"cmp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Pool is what nodes get from all of their configs.
type Pool struct {
	Configs  []string // in the order of the merge
	Keys     []keyset.Key
	Rendered *tree.Node // a manifest, without the release's own OS image
	Problems problem.List
}

// A source is one config of a pool.
type source struct {
	name      string
	generated bool
	spec      *tree.Node // decoded
}

// Merge renders a pool from the configs that it selects.
func Merge(pool string, configs manifest.Set, o Options) Pool {
	configs = inMergeOrder(configs, o.Release)

	var p Pool
	sources := make([]source, len(configs))
	for i, m := range configs {
		name := manifest.Name(m)
		c := newChecker(name, Options{Release: o.Release, AtInstall: o.AtInstall})
		c.inPool = true
		spec := c.checkManifest(m)

		sources[i] = source{name: name, generated: manifest.IsGenerated(m), spec: spec}
		p.Configs = append(p.Configs, name)
		p.Keys = append(p.Keys, keyset.OfUsers(spec.Get("config"), name)...)
		p.Problems = append(p.Problems, c.problems...)
	}

	p.Keys = append(p.Keys, keyset.InMergedFiles(configs)...)
	p.Rendered = manifest.New("rendered-"+pool, nil, nil, render(sources, o.Release))
	p.Problems = append(p.Problems, checkMerged(p, sources, o)...)
	return p
}

func inMergeOrder(configs manifest.Set, release Release) manifest.Set {
	type entry struct {
		config *tree.Node
		rank   int
		name   string
	}

	entries := make([]entry, len(configs))
	for i, m := range configs {
		entries[i] = entry{config: m, name: manifest.Name(m)}
		// From 4.15 a custom pool's own configs override the workers', whatever their names.
		if release >= 15 && manifest.Role(m) != "worker" {
			entries[i].rank = 1
		}
	}

	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.rank-b.rank, strings.Compare(a.name, b.name)) })

	sorted := make(manifest.Set, len(entries))
	for i, e := range entries {
		sorted[i] = e.config
	}

	return sorted
}
