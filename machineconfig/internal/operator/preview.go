package operator

import (
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// PoolFacts is what a live cluster tells about a pool. With the zero value, the
// nodes run the configs from before the change, under the default policy.
type PoolFacts struct {
	// Running is the rendered config that the nodes have.
	Running *tree.Node
	// Policy is the cluster's own node disruption policy.
	Policy *Policy
	// RebootsAlways is true for a layered pool, in the releases that build an image for every change.
	RebootsAlways bool
	// Unknown says what could not be read, and might make the nodes reboot.
	Unknown string
}

// A Report says what a change does to a pool.
type Report struct {
	Changes            []Change
	Refusals, Warnings problem.List
	// NewRefusals is those of Refusals that the pool did not have before.
	NewRefusals problem.List
	// Disruption is the worst among the changes.
	Disruption Disruption
	Lockout    bool
}

// Preview compares a pool before and after a change. Both sets hold only the
// configs that the pool selects.
func Preview(before, after manifest.Set, o Options, facts PoolFacts) Report {
	old := Merge("pool", before, o)
	oldSpec := old.Rendered.Get("spec")

	if !o.AtInstall {
		o.OnNodes = ReadOnlyPaths(oldSpec.Get("config"))
	}

	current := Merge("pool", after, o)
	newSpec := current.Rendered.Get("spec")

	report := Report{Changes: diff(oldSpec, newSpec), Lockout: keyset.LocksOut(old.Keys, current.Keys)}
	problems := slices.Concat(current.Problems, keysLeftInFiles(old.Keys, current.Keys))

	if !o.AtInstall {
		problems = append(problems, facts.reconcile(old, current, o.Release)...)
		report.Disruption = facts.predictDisruptions(report.Changes, o.Release)
	}

	for _, p := range problems {
		if p.Severity == problem.Suspect {
			report.Warnings = append(report.Warnings, p)
		} else {
			report.Refusals = append(report.Refusals, p)
		}
	}

	report.NewRefusals = report.Refusals.Without(old.Problems)
	return report
}

// reconcile does not hold it against a change that it returns to what the nodes
// run, as the repair of a refused change does.
func (f PoolFacts) reconcile(old, current Pool, release Release) problem.List {
	problems := reconcile(old.Rendered.Get("spec"), current.Rendered.Get("spec"), release)
	if f.Running == nil || len(problems) == 0 {
		return problems
	}

	againstNodes := reconcile(comparableSpec(f.Running, release), comparableSpec(current.Rendered, release), release)
	repairs := problems.Without(againstNodes)
	return problems.Without(repairs)
}

// predictDisruptions fills in each change's Disruption, and returns the worst.
func (f PoolFacts) predictDisruptions(changes []Change, release Release) Disruption {
	policy := f.Policy
	if policy == nil {
		policy = DefaultPolicy(release)
	}

	worst := NoDisruption
	for i := range changes {
		d := disruption(changes[i], release, policy)
		if f.Unknown != "" {
			d = Worst(d, MayReboot)
		}
		if f.RebootsAlways {
			d = Reboot
		}

		changes[i].Disruption = d
		worst = Worst(worst, d)
	}

	return worst
}

// keysLeftInFiles warns of keys that leave passwd.users, and are not revoked by that.
func keysLeftInFiles(before, after []keyset.Key) problem.List {
	leaving := map[string]bool{}
	for _, k := range before {
		if k.Path == "" && k.Fingerprint != "" {
			leaving[k.Fingerprint] = true
		}
	}

	for _, k := range after {
		if k.Path == "" {
			delete(leaving, k.Fingerprint)
		}
	}

	var problems problem.List
	for _, k := range after {
		if leaving[k.Fingerprint] {
			problems = append(problems, problem.Problem{
				Config:   schema.SafeName(k.Config),
				Field:    storageField("files", k.Path),
				Severity: problem.Suspect,
				Message:  "still holds the key " + k.Fingerprint + ", which may go on opening the nodes",
			})
		}
	}

	return problems
}
