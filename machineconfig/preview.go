package machineconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Report says what a change does to a pool. It holds no file contents or hashes.
type Report struct {
	Role    Role
	Changes []Change
	// Refusals is why the operator or the nodes will not take the change.
	Refusals []Problem
	// Warnings is what rolls out, and does not do what was meant.
	Warnings []Problem
	// Reboot says that each node drains and reboots, under the default policy.
	Reboot bool
	// Lockout says that the change takes the pool's last usable SSH key.
	Lockout bool
}

// OK reports whether the change is safe to roll out: no refusal, warning or lockout.
func (r Report) OK() bool { return len(r.Refusals)+len(r.Warnings) == 0 && !r.Lockout }

// String is the report for people, one line a finding.
func (r Report) String() string {
	verdict := "no reboot under the default policy"
	switch {
	case len(r.Refusals) > 0:
		verdict = "the operator will refuse this"
	case len(r.Changes) == 0:
		verdict = "no change"
	case r.Reboot:
		verdict = "nodes reboot under the default policy"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "pool %s: %s", r.Role, verdict)
	for _, c := range r.Changes {
		fmt.Fprintf(&b, "\n  %s", c)
	}
	for _, p := range r.Refusals {
		fmt.Fprintf(&b, "\n  refused: %s", p)
	}
	for _, p := range r.Warnings {
		fmt.Fprintf(&b, "\n  warning: %s", p)
	}
	if r.Lockout {
		fmt.Fprintf(&b, "\n  lockout: %s", ErrLastKey)
	}
	return b.String()
}

// Preview compares a role's pool before and after a change. Give it all of the
// cluster's configs on both sides; to edit a copy, use [MachineConfig.Clone].
// It takes before to be what the nodes run, so a path that before already writes
// is not refused as read-only. After an error, the report is not OK.
func Preview(before, after []*MachineConfig, role Role, o Options) (Report, error) {
	was, err := Merge(before, role, o)
	if err != nil {
		return failed(role, err), err
	}
	var onNodes map[string]bool
	if !o.AtInstall {
		onNodes = readOnlyPaths(was.Rendered.root().Get("spec", "config"))
	}
	now, err := merge(after, role, o, onNodes)
	if err != nil {
		return failed(role, err), err
	}
	r, _ := o.release()
	oldSpec, newSpec := was.Rendered.root().Get("spec"), now.Rendered.root().Get("spec")
	report := Report{Role: role, Changes: diff(oldSpec, newSpec), Lockout: locksOut(was.Keys, now.Keys)}
	problems := append(now.Problems, stillInFiles(was.Keys, now.Keys)...)
	if !o.AtInstall {
		problems = append(problems, reconcile(oldSpec, newSpec, r)...)
		for i, c := range report.Changes {
			report.Changes[i].Disruption = r.disruption(c)
			report.Reboot = report.Reboot || report.Changes[i].Disruption == Reboot
		}
	}
	for _, p := range problems {
		if p.Severity == Suspect {
			report.Warnings = append(report.Warnings, p)
		} else {
			report.Refusals = append(report.Refusals, p)
		}
	}
	return report, nil
}

func failed(role Role, err error) Report {
	return Report{Role: role, Refusals: []Problem{{Severity: Refused, Message: err.Error()}}}
}

// stillInFiles warns of keys that leave passwd.users, and are not revoked by that.
func stillInFiles(before, after []Key) []Problem {
	leaving := map[string]bool{}
	for _, k := range before {
		leaving[k.Fingerprint] = leaving[k.Fingerprint] || k.Path == "" && k.Fingerprint != ""
	}
	for _, k := range after {
		leaving[k.Fingerprint] = leaving[k.Fingerprint] && k.Path != ""
	}
	var problems []Problem
	for _, k := range after {
		if leaving[k.Fingerprint] {
			problems = append(problems, Problem{
				Config: schema.Shown(k.Config), Field: ignition.Path + ".storage.files[" + schema.Shown(k.Path) + "]", Severity: Suspect,
				Message: "still holds the key " + k.Fingerprint + ", which may go on opening the nodes",
			})
		}
	}
	return problems
}

// locksOut gives a bad line, or a key in a file, the benefit of the doubt while
// it is there, since sshd may take it, but never counts on one.
func locksOut(before, after []Key) bool {
	if slices.ContainsFunc(after, Key.Usable) {
		return false
	}
	left, inFile := map[string]bool{}, map[string]bool{}
	for _, k := range after {
		left[k.Fingerprint] = left[k.Fingerprint] || k.admitsCore() && k.Path == ""
		inFile[k.Fingerprint] = inFile[k.Fingerprint] || k.admitsCore() && k.Path != ""
	}
	return slices.ContainsFunc(before, func(k Key) bool {
		stays := left[k.Fingerprint] || k.Path != "" && inFile[k.Fingerprint]
		return k.Usable() || k.admitsCore() && k.Fingerprint != "" && !stays
	})
}

// reconcile is the operator's check of a new rendered spec against the one that nodes run.
func reconcile(before, after *tree.Node, r release) []Problem {
	c := checker{release: r}
	const fixed = "cannot change on a running cluster"
	was, now := before.Get("config"), after.Get("config")
	if users := now.Get("passwd", "users"); !tree.Equal(was.Get("passwd", "users"), users) {
		c.reconcileUsers(was.Get("passwd", "users"), users)
	}
	for _, names := range fixedSections {
		if n := now.Get(names...); !tree.Equal(was.Get(names...), n) && (n != nil || names[len(names)-1] != "links") {
			c.add(InstallOnly, nil, sectionPath(names), fixed)
		}
	}
	for _, names := range uncheckedSections {
		if !tree.Equal(was.Get(names...), now.Get(names...)) {
			c.add(Suspect, nil, sectionPath(names), firstBootAdvice)
		}
	}
	if !tree.Equal(before.Get("fips"), after.Get("fips")) {
		c.add(InstallOnly, nil, "spec.fips", fixed)
	}
	if tree.Equal(before, after) {
		return c.problems
	}
	// These two block any change, not only their own.
	for _, file := range now.Get("storage", "files").Items() {
		path := file.Get("path").Text()
		if file.Get("append") != nil {
			c.add(InstallOnly, nil, ignition.Path+".storage.files["+schema.Shown(path)+"].append", appendAdvice)
		}
		if path == forceFile {
			c.add(InstallOnly, nil, ignition.Path+".storage.files["+path+"].path", forceAdvice)
		}
	}
	return c.problems
}

func (c *checker) reconcileUsers(before, after *tree.Node) {
	const path = ignition.Path + ".passwd.users"
	if after == nil && c.release < 14 {
		c.add(InstallOnly, nil, path, "cannot become empty before OpenShift 4.14")
	}
	pairs("name", before, after, func(name string, was, user *tree.Node) {
		at, hash := path+"["+schema.Shown(name)+"]", user.Get("passwordHash")
		switch {
		case user == nil:
			return
		case name != coreUser:
			c.add(InstallOnly, nil, at, "is not core; while the pool has another user, even an unchanged one, no user or key can change")
			return
		case user.Get(keysField) == nil && (hash == nil || c.release < 13):
			c.add(InstallOnly, nil, at, "has no keys and no password hash; give it one, or remove the user")
		case c.release < 13 && !tree.Equal(was.Get("passwordHash"), hash):
			c.add(InstallOnly, nil, at+".passwordHash", "can change on a running cluster only from OpenShift 4.13")
		}
		for _, m := range extraUserFields(user) {
			c.add(InstallOnly, nil, at+"."+m.Name, "is set, and a running cluster takes only keys and a password hash for core")
		}
	})
}
