package machineconfig

import (
	"fmt"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/operator"
)

// An Action is what happens to the subject of a Change.
type Action string

// The actions.
const (
	Added   Action = "add"
	Removed Action = "remove"
	Changed Action = "change"
)

// A Disruption is what a change costs each node.
type Disruption string

// The disruptions, from least to most.
const (
	NoDisruption Disruption = ""
	Reload       Disruption = "reload"     // of a service; by default, of CRI-O
	Restart      Disruption = "restart"    // of a service
	Drain        Disruption = "drain"      // unless the operator judges the edit safe
	MayReboot    Disruption = "may reboot" // see [Report.RebootUnknown]
	Reboot       Disruption = "reboot"     // after a drain
)

// A Change is one difference that nodes would see. It holds no file contents or hashes.
type Change struct {
	Action Action
	// Subject is "key", "password hash", "user", "file", "unit", "kernel arguments",
	// "extensions", "kernel type", "FIPS", "OS image", "extensions image" or "section".
	Subject string
	// Name is a key's fingerprint, a file's path, or the name of a unit, user or
	// section. It is empty for the other subjects, and when only the order differs.
	Name string
	// Detail is for people: a key's comment, the fields that differ, or the old and new value.
	Detail     string
	Disruption Disruption
}

func (c Change) String() string {
	return operator.Change{
		Action:     operator.Action(c.Action),
		Subject:    operator.Subject(c.Subject),
		Name:       c.Name,
		Detail:     c.Detail,
		Disruption: operator.Disruption(c.Disruption),
	}.String()
}

// A Report says what a change does to a pool. It holds no file contents or hashes.
type Report struct {
	Role    Role
	Changes []Change
	// Refusals is why the operator or the nodes will not take the change.
	Refusals []Problem
	// Warnings is what rolls out, and does not do what was meant.
	Warnings []Problem
	// Reboot says that each node drains and reboots or, with RebootUnknown, that it may.
	Reboot bool
	// RebootUnknown says what package cluster could not read, if a reboot depends on that.
	RebootUnknown string
	// ClusterPolicy says that the prediction follows the settings of a live cluster.
	// Otherwise it follows the release's default node disruption policy.
	ClusterPolicy bool
	// Lockout says that the change takes the pool's last usable SSH key.
	Lockout bool
}

// OK reports whether the change is safe to roll out: no refusal, warning or lockout.
func (r Report) OK() bool { return len(r.Refusals) == 0 && len(r.Warnings) == 0 && !r.Lockout }

// String returns the report for people, one line for each finding.
func (r Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "pool %s: %s", r.Role, r.verdict())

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

func (r Report) verdict() string {
	policy := "the default policy"
	if r.ClusterPolicy {
		policy = "the cluster's policy"
	}

	switch {
	case len(r.Refusals) > 0:
		return "the operator will refuse this"
	case len(r.Changes) == 0:
		return "no change"
	case r.RebootUnknown != "":
		return "nodes may reboot: " + r.RebootUnknown
	case r.Reboot:
		return "nodes reboot under " + policy
	}

	return "no reboot under " + policy
}

// Preview compares a role's pool before and after a change. Give it all of the
// cluster's configs on both sides; to edit a copy, use [MachineConfig.Clone].
// After an error, the report is not OK.
//
// It takes before to be what the nodes run, so a path that before already writes
// is not refused as read-only. It predicts reboots under the default node disruption
// policy of o.Release. A dry run in package cluster follows a cluster's own policy.
func Preview(before, after []*MachineConfig, role Role, o Options) (Report, error) {
	options, err := o.parse()
	if err != nil {
		return failedReport(role, err), err
	}

	oldConfigs, err := selectForRole(before, role)
	if err != nil {
		return failedReport(role, err), err
	}

	newConfigs, err := selectForRole(after, role)
	if err != nil {
		return failedReport(role, err), err
	}

	preview := operator.Preview(oldConfigs, newConfigs, options, operator.PoolFacts{})
	report := Report{
		Role:     role,
		Refusals: publicProblems(preview.Refusals),
		Warnings: publicProblems(preview.Warnings),
		Reboot:   preview.Disruption == operator.Reboot,
		Lockout:  preview.Lockout,
	}
	for _, c := range preview.Changes {
		report.Changes = append(report.Changes, Change{Action(c.Action), string(c.Subject), c.Name, c.Detail, Disruption(c.Disruption)})
	}

	return report, nil
}

func failedReport(role Role, err error) Report {
	return Report{Role: role, Refusals: []Problem{{Severity: Refused, Message: err.Error()}}}
}
