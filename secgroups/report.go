package secgroups

import (
	"fmt"
	"strings"
)

// An Outcome is what [Client.Check] found. Later releases may add more, so ask
// [Finding.OK] whether one is good.
type Outcome string

// The outcomes.
const (
	// Admitted means that rules on the port admit all of the traffic.
	Admitted Outcome = "admitted"
	// Unfiltered means that no group applies to the port, so everything is admitted.
	// Its port security is off, it uses SR-IOV, or it belongs to the network itself.
	Unfiltered Outcome = "unfiltered"
	// NoRule means that no group that the port could take would admit all of the traffic.
	NoRule Outcome = "no rule"
	// NotAttached means that a group would admit it, but the port lacks that group.
	NotAttached Outcome = "not attached"
	// NoReplies means that the traffic is admitted, but the port's groups are
	// stateless and no rule lets echo replies, or ports 32768-65535, go the other way.
	NoReplies Outcome = "no replies"
	// NoPorts means that the project has no server or port with that ID.
	NoPorts Outcome = "no ports"
	// Unknown means that the answer depends on the cloud's back end, or on something
	// that the caller cannot see. It is not OK.
	Unknown Outcome = "unknown"
)

// A Match is a stored rule and its group.
type Match struct {
	Group, GroupID string
	Rule           Rule
	RuleID         string
}

// A Finding is the answer for one wanted rule on one port.
type Finding struct {
	PortID  string // empty with NoPorts
	Want    Rule
	Outcome Outcome
	// By holds the rules that admit the traffic or, with NotAttached, those of
	// every group that would.
	By []Match
	// Reason explains Unknown and Unfiltered.
	Reason string
}

// OK reports whether the traffic gets through.
func (f Finding) OK() bool { return f.Outcome == Admitted || f.Outcome == Unfiltered }

// String explains the finding in one line.
func (f Finding) String() string {
	var by []string
	for _, m := range f.By {
		m.Rule.Description = ""
		by = append(by, fmt.Sprintf("group %s (%v)", label(m.Group, m.GroupID), m.Rule))
	}

	rules := strings.Join(by, ", ")
	why := string(f.Outcome)
	switch f.Outcome {
	case Admitted:
		why = "admitted by " + rules
	case Unfiltered:
		why = "admitted, like everything else: " + f.Reason
	case Unknown:
		why = "unknown: " + f.Reason
	case NoRule:
		why = "blocked: no group has a rule that admits it"
	case NotAttached:
		why = "blocked: " + rules + " would admit it, but is not attached"
	case NoReplies:
		why = "blocked: " + rules + " admits it, but is stateless, and no rule admits the replies"
	case NoPorts:
		return fmt.Sprintf("%v: the server has no ports in this project; give an ID or a bare IP address, not a name", f.Want)
	}

	return fmt.Sprintf("port %s: %v: %s", word(f.PortID), f.Want, why)
}

// A Report is the result of [Client.Check].
type Report struct {
	// Findings has an entry for each port and wanted rule.
	Findings []Finding
	// Notes tell people of rules on the ports that could not be evaluated.
	Notes []string
}

// OK reports whether the server has ports, and every one admits all that was wanted.
func (r Report) OK() bool {
	for _, f := range r.Findings {
		if !f.OK() {
			return false
		}
	}
	return len(r.Findings) > 0
}

// String prints a line for each finding and note.
func (r Report) String() string { return lines(r.Findings, r.Notes) }
