package secgroups

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// Check reports whether each of the host's ports admits each wanted rule's
// traffic, across all the port's groups, and names the admitting rule or the gap.
//
// The host is a server's ID, a port's ID, or a fixed or floating IP address. An
// address that no port has is [ErrNotFound]. One that several ports have, on
// different networks, is [ErrInvalid], and the error lists them.
//
// A wider rule counts, and so do several that add up. A rule with a remote group
// counts for that group and for its ports' fixed addresses. One with an address
// group counts for the addresses in it. Traffic from a whole group stands for any
// member that it may get, so only a rule for that group or for everyone admits it.
//
// An answer is definite only if it holds on both OVN and the ML2 agents, and
// whatever the caller cannot see. Otherwise it is [Unknown], with the reason.
//
// Check reads configuration and sends no packets. It knows nothing of routes,
// address translation, other firewalls, or whether anything listens.
func (c *Client) Check(ctx context.Context, host string, want ...Rule) (Report, error) {
	report, err := c.check(ctx, host, want)
	if err != nil {
		return Report{}, named(err)
	}

	return report, nil
}

func (c *Client) check(ctx context.Context, host string, want []Rule) (Report, error) {
	if host == "" || len(want) == 0 {
		return Report{}, invalid("a check needs a server's ID, a port's ID or an address, and at least one rule")
	}
	if err := checkText("the host", host); err != nil {
		return Report{}, err
	}

	want, err := canonicalRules(want)
	if err != nil {
		return Report{}, err
	}

	s, err := c.session()
	if err != nil {
		return Report{}, err
	}

	ports, err := s.portsOf(ctx, host)
	if err != nil {
		return Report{}, err
	}

	var report Report
	if len(ports) == 0 {
		for _, rule := range want {
			report.Findings = append(report.Findings, Finding{Want: rule, Outcome: NoPorts})
		}
		return report, nil
	}

	checker, err := s.newChecker(ctx, ports)
	if err != nil {
		return Report{}, err
	}

	for _, port := range ports {
		for i, rule := range want {
			finding, err := checker.find(ctx, port, rule)
			if err != nil {
				return Report{}, fmt.Errorf("rule %d: %w", i+1, err)
			}
			report.Findings = append(report.Findings, finding)
		}
	}

	report.Notes = checker.notes

	return report, nil
}

// A checker holds the project's rules during one Check.
type checker struct {
	*session
	index   *index
	groups  []neutron.Group
	filters map[string]filter // by group ID
	remotes map[remoteID]remoteEnd
	notes   []string
}

func (s *session) newChecker(ctx context.Context, ports []neutron.Port) (*checker, error) {
	known, err := s.allGroups(ctx)
	if err != nil {
		return nil, err
	}

	var attached []string
	for _, port := range ports {
		attached = append(attached, port.Groups...)
	}

	attached = distinct(attached)
	if err := s.lookUpForeign(ctx, known, attached); err != nil {
		return nil, err
	}

	c := &checker{session: s, index: known, groups: known.sorted(), filters: map[string]filter{}, remotes: map[remoteID]remoteEnd{}}
	for _, g := range c.groups {
		c.filters[g.ID] = newFilter(g, known)
	}

	for _, id := range attached {
		if _, ok := known.byID[id]; !ok {
			c.filters[id] = unreadableFilter(id)
		}
		c.notes = append(c.notes, c.filters[id].notes...)
	}

	return c, nil
}

func (c *checker) find(ctx context.Context, port neutron.Port, rule Rule) (Finding, error) {
	resolved, err := resolveRemote(rule, c.index, nil)
	if err != nil {
		return Finding{}, err
	}

	want := packets(resolved.key())

	unfiltered, reason := portFiltering(port)
	if unfiltered {
		return Finding{PortID: port.ID, Want: rule, Outcome: Unfiltered, Reason: reason}, nil
	}

	finding, err := c.throughGroups(ctx, port.Groups, want)
	if err != nil {
		return Finding{}, err
	}

	blocked := finding.Outcome == NoRule || finding.Outcome == NoReplies
	switch {
	case blocked && reason != "":
		finding = Finding{Outcome: Unknown, Reason: reason}
	case finding.Outcome == NoRule:
		finding.By, err = c.wouldAdmit(ctx, port, want)
		if finding.By != nil {
			finding.Outcome = NotAttached
		}
	}

	finding.PortID = port.ID
	finding.Want = rule

	return finding, err
}

// portFiltering reports whether no back end applies groups to the port, and why.
// A reason with false means that some back ends do not.
func portFiltering(port neutron.Port) (unfiltered bool, reason string) {
	sriov := slices.Contains([]string{"direct", "direct-physical", "macvtap"}, port.VNICType)

	switch {
	case port.SecurityOff():
		return true, "port security is off"
	case strings.HasPrefix(port.DeviceOwner, "network:"):
		return true, "the port belongs to the network itself"
	case sriov && bytes.Contains(port.Profile, []byte("switchdev")):
		return false, "only some back ends filter an SR-IOV port that is offloaded"
	case sriov:
		return true, "the port uses SR-IOV"
	case port.VNICType != "" && port.VNICType != "normal":
		return false, "only some back ends filter a port of type " + word(port.VNICType)
	}

	return false, ""
}

// throughGroups decides for a port that has these groups. It never returns NotAttached.
func (c *checker) throughGroups(ctx context.Context, groupIDs []string, want ruleKey) (Finding, error) {
	combined := filter{possible: backEndRules}
	stateless := false
	for _, id := range distinct(groupIDs) {
		combined = combined.with(c.filters[id])
		stateless = stateless || c.index.byID[id].Stateless()
	}

	finding, err := c.throughFilter(ctx, combined, want)
	replyTraffic, hasReplies := replies(want)
	if err != nil || finding.Outcome != Admitted || !stateless || !hasReplies {
		return finding, err
	}

	back, err := c.throughFilter(ctx, combined, replyTraffic)
	switch back.Outcome {
	case NoRule:
		finding.Outcome = NoReplies
	case Unknown:
		finding.Outcome = Unknown
		finding.Reason = "the groups are stateless, and for the replies " + back.Reason
	}

	return finding, err
}

// throughFilter returns Admitted, NoRule or Unknown for traffic in one direction.
// It reads who is in a remote group only if the answer depends on that.
func (c *checker) throughFilter(ctx context.Context, f filter, want ruleKey) (Finding, error) {
	if err := ctx.Err(); err != nil {
		return Finding{}, err
	}

	if cover(f.certain, want) == nil {
		members, err := c.members(ctx, f.certain, want)
		if err != nil {
			return Finding{}, err
		}
		f = f.with(members)
	}

	return f.decide(want), nil
}

// wouldAdmit returns the rules of each group that the port could take, and that
// would then certainly admit want.
func (c *checker) wouldAdmit(ctx context.Context, port neutron.Port, want ruleKey) ([]Match, error) {
	var matches []Match
	for _, g := range c.groups {
		groupIDs := append(slices.Clone(port.Groups), g.ID)
		if slices.Contains(port.Groups, g.ID) || c.index.checkStatefulness(groupIDs) != nil {
			continue
		}

		finding, err := c.throughGroups(ctx, groupIDs, want)
		if err != nil {
			return nil, err
		}

		for _, m := range finding.By {
			if finding.Outcome == Admitted && m.GroupID == g.ID {
				matches = append(matches, m)
			}
		}
	}

	return matches, nil
}
