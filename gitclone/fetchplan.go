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

// reviewPrefixes are where hosted servers keep pull requests. Only the server writes there,
// and it rewrites them whenever an author force-pushes.
var reviewPrefixes = []string{"refs/pull/", "refs/pull-requests/", "refs/merge-requests/", "refs/changes/"}

func isReviewRef(name string) bool {
	return slices.ContainsFunc(reviewPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// originSetting returns the values of one setting of the remote "origin".
func originSetting(repo *store.Repo, key string) ([]string, error) {
	settings, err := repo.Config("remote")
	if err != nil {
		return nil, err
	}

	return settings.Section("remote").Subsection(origin).OptionAll(key), nil
}

// fetchSpecs returns what the repository's origin is set to fetch, or else every branch.
func fetchSpecs(repo *store.Repo) ([]names.RefSpec, error) {
	texts, err := originSetting(repo, "fetch")
	if err != nil {
		return nil, err
	}
	if len(texts) == 0 {
		return []names.RefSpec{allBranches}, nil
	}

	var specs []names.RefSpec
	for _, text := range texts {
		spec, err := names.ParseRefSpec(text)
		if err != nil {
			return nil, fmt.Errorf("remote.origin.fetch: %w", err)
		}

		if !spec.Pattern() {
			spec.To = expandDestination(spec.To)
		}

		specs = append(specs, spec)
	}

	return specs, nil
}

// expandDestination follows git's rules for a short name on the right of a fetch refspec.
func expandDestination(to string) string {
	if to == "" || strings.HasPrefix(to, "refs/") {
		return to
	}

	for _, kind := range []string{"heads/", "tags/", "remotes/"} {
		if strings.HasPrefix(to, kind) {
			return "refs/" + to
		}
	}

	return names.Branches + to
}

// specPrefixes returns what to list so that specs find all that they match.
func specPrefixes(specs []names.RefSpec) []string {
	var prefixes []string
	for _, spec := range specs {
		if spec.Negative || isDefault(spec.From) {
			continue
		}

		if prefix, _, isPattern := strings.Cut(spec.From, "*"); isPattern {
			prefixes = append(prefixes, prefix)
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
	// unforced holds the targets whose refspec has no +.
	unforced map[string]bool
	// unnamed holds what is fetched and put under no ref.
	unnamed []plumbing.Hash
	// missing is a ref that a refspec names and the server lacks.
	missing string
}

// tips returns all that the plan and ref want.
func (p fetchPlan) tips(ref Ref) store.Set {
	tips := store.ValuesOf(p.targets)
	maps.Copy(tips, store.SetOf(p.unnamed...))
	maps.Copy(tips, store.SetOf(ref.Hash))

	return tips
}

func planFetch(refs *wire.Refs, local map[string]plumbing.Hash, specs []names.RefSpec, prune bool) (fetchPlan, error) {
	plan := fetchPlan{targets: make(map[string]plumbing.Hash, len(refs.Tips)), unforced: map[string]bool{}}

	for _, spec := range specs {
		if spec.Negative {
			continue
		}

		sources := refs.Tips
		if !spec.Pattern() {
			name, hash := exactSource(refs, spec.From)
			if hash.IsZero() && !prune {
				plan.missing = cmp.Or(plan.missing, name)
			}

			spec.From = name
			sources = map[string]plumbing.Hash{name: hash}
		}

		if err := plan.addTargets(spec, specs, sources); err != nil {
			return plan, err
		}
		if prune {
			plan.addPrunes(spec, specs, local)
		}
	}

	return plan, nil
}

// addTargets adds what spec, which is one of specs, makes of sources.
func (p *fetchPlan) addTargets(spec names.RefSpec, specs []names.RefSpec, sources map[string]plumbing.Hash) error {
	for name, hash := range sources {
		to, matches := spec.Map(name)
		if !matches || hash.IsZero() || names.Excluded(specs, name) {
			continue
		}

		switch {
		case to == "":
			p.unnamed = append(p.unnamed, hash)
		case strings.HasPrefix(to, names.Branches) || !strings.HasPrefix(to, "refs/"):
			return fmt.Errorf("the refspec %q would overwrite local branches; set FetchOptions.Ref", spec.From+":"+spec.To)
		case !names.ValidRef(to):
		case spec.Force:
			p.targets[to] = hash
			delete(p.unforced, to)
		case p.targets[to] != hash:
			p.targets[to] = hash
			p.unforced[to] = true
		}
	}

	return nil
}

// addPrunes removes the remote-tracking branches under spec that have no target yet. A later
// refspec may still bring one.
func (p *fetchPlan) addPrunes(spec names.RefSpec, specs []names.RefSpec, local map[string]plumbing.Hash) {
	for name := range local {
		from, matches := spec.Reverse().Map(name)
		_, planned := p.targets[name]

		if matches && !planned && strings.HasPrefix(name, names.Remotes) && !names.Excluded(specs, from) {
			p.targets[name] = plumbing.ZeroHash
		}
	}
}

// exactSource finds the one ref or commit that a refspec names. The hash is zero if there is none.
func exactSource(refs *wire.Refs, from string) (name string, hash plumbing.Hash) {
	if isDefault(from) {
		return "HEAD", refs.Head
	}
	if plumbing.IsHash(from) {
		return from, plumbing.NewHash(from)
	}

	for _, name := range names.Expand(from) {
		if hash, ok := refs.Tips[name]; ok {
			return name, hash
		}
	}

	return from, plumbing.ZeroHash
}

// updatesFor returns the moves from local to targets, sorted by name.
func updatesFor(targets, local map[string]plumbing.Hash) []store.Update {
	var updates []store.Update
	for name, hash := range targets {
		if hash != local[name] {
			updates = append(updates, store.Update{Name: plumbing.ReferenceName(name), Old: local[name], New: hash})
		}
	}

	slices.SortFunc(updates, func(a, b store.Update) int { return cmp.Compare(a.Name, b.Name) })

	return updates
}
