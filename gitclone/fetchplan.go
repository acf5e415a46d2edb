package gitclone

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

const (
	origin         = "origin"
	trackingPrefix = names.Remotes + origin + "/"
)

var allBranches = names.RefSpec{From: names.Branches + "*", To: trackingPrefix + "*", Force: true}

// localName returns where a ref of the server's is kept in a clone.
func localName(name string) string {
	if tracking, ok := allBranches.Map(name); ok {
		return tracking
	}
	return name
}

// fetchSpecs returns what the repository's origin is set to fetch, or else every branch.
func fetchSpecs(repo *store.Repo) ([]names.RefSpec, error) {
	_, texts, err := repo.Remote(origin)
	if err != nil {
		return nil, err
	} else if len(texts) == 0 {
		return []names.RefSpec{allBranches}, nil
	}
	specs := make([]names.RefSpec, len(texts))
	for i, text := range texts {
		if specs[i], err = names.ParseRefSpec(text); err != nil {
			return nil, fmt.Errorf("remote.origin.fetch: %w", err)
		}
		if to := specs[i].To; to != "" && !specs[i].Pattern() && !strings.HasPrefix(to, "refs/") {
			// These are git's rules for a short destination.
			if kind, _, _ := strings.Cut(to, "/"); kind == to || kind != "heads" && kind != "tags" && kind != "remotes" {
				to = "heads/" + to
			}
			specs[i].To = "refs/" + to
		}
	}
	return specs, nil
}

// specPrefixes returns what to list so that specs find all that they match.
func specPrefixes(specs []names.RefSpec) (prefixes []string) {
	for _, spec := range specs {
		if before, _, pattern := strings.Cut(spec.From, "*"); spec.Negative || isDefault(spec.From) {
			continue
		} else if pattern {
			prefixes = append(prefixes, before)
		} else {
			prefixes = append(prefixes, names.Expand(spec.From)...)
		}
	}
	return prefixes
}

// A fetchPlan is what a fetch should bring about.
type fetchPlan struct {
	// targets holds what each local ref should come to be; zero removes it.
	targets map[string]plumbing.Hash
	// unnamed holds what is fetched and put under no ref.
	unnamed []plumbing.Hash
	// missing is a ref that a refspec names and the server lacks.
	missing string
}

// tips lists all that the plan and ref want.
func (p fetchPlan) tips(ref Ref) []plumbing.Hash {
	return slices.AppendSeq(append(slices.Clone(p.unnamed), ref.Hash), maps.Values(p.targets))
}

func planFetch(refs *wire.Refs, local map[string]plumbing.Hash, specs []names.RefSpec, prune bool) (fetchPlan, error) {
	plan := fetchPlan{targets: make(map[string]plumbing.Hash, len(refs.Tips))}
	for _, spec := range specs {
		if spec.Negative {
			continue
		}
		sources := refs.Tips
		if !spec.Pattern() {
			name, hash := exactSource(refs, spec.From)
			if spec.From, sources = name, map[string]plumbing.Hash{name: hash}; hash.IsZero() && !prune {
				plan.missing = cmp.Or(plan.missing, name)
			}
		}
		for name, hash := range sources {
			to, ok := spec.Map(name)
			switch {
			case !ok || hash.IsZero() || names.Excluded(specs, name):
			case to == "":
				plan.unnamed = append(plan.unnamed, hash)
			case strings.HasPrefix(to, names.Branches) || !strings.HasPrefix(to, "refs/"):
				return plan, fmt.Errorf("the refspec %q would overwrite local branches; set FetchOptions.Ref", spec.From+":"+spec.To)
			case names.ValidRef(to) && (local[to].IsZero() || spec.Force || strings.HasPrefix(to, names.Remotes)):
				plan.targets[to] = hash
			}
		}
		if !prune {
			continue
		}
		for name := range local {
			from, ok := spec.Reverse().Map(name)
			if _, planned := plan.targets[name]; ok && !planned && strings.HasPrefix(name, names.Remotes) && !names.Excluded(specs, from) {
				plan.targets[name] = plumbing.ZeroHash // unless a later refspec brings it
			}
		}
	}
	return plan, nil
}

// exactSource finds the one ref or commit that a refspec names. The hash is zero if there is none.
func exactSource(refs *wire.Refs, from string) (name string, hash plumbing.Hash) {
	if isDefault(from) {
		return "HEAD", refs.Head
	} else if plumbing.IsHash(from) {
		return from, plumbing.NewHash(from)
	}
	for _, name := range names.Expand(from) {
		if hash, ok := refs.Tips[name]; ok {
			return name, hash
		}
	}
	return from, hash
}

// updatesFor returns the moves from local to targets, sorted by name.
func updatesFor(targets, local map[string]plumbing.Hash) (updates []store.Update) {
	for name, hash := range targets {
		if hash != local[name] {
			updates = append(updates, store.Update{Name: plumbing.ReferenceName(name), Old: local[name], New: hash})
		}
	}
	slices.SortFunc(updates, func(a, b store.Update) int { return cmp.Compare(a.Name, b.Name) })
	return updates
}
