package secgroups

import (
	"fmt"
	"net/netip"
)

// AdminAccess returns rules that admit SSH and ping from each network, IPv4 or
// IPv6. No network is an error, since pruning to no rules would lock you out.
func AdminAccess(from ...netip.Prefix) ([]Rule, error) {
	if len(from) == 0 {
		return nil, named(invalid("admin access needs at least one network"))
	}

	var rules []Rule
	for i, p := range from {
		if err := checkPrefix(p); err != nil {
			return nil, named(fmt.Errorf("admin network %d: %w", i+1, err))
		}
		rules = append(rules, SSH(p), Ping(p))
	}

	return rules, nil
}

// A Role is what a server does in a [Cluster]. It ends its group's name.
type Role string

// The roles in a cluster.
const (
	ControlPlane Role = "control-plane"
	Worker       Role = "worker"
	Bastion      Role = "bastion"
)

// A Cluster describes who may reach a Kubernetes cluster. Its nodes admit
// everything from one another, and from outside only what is listed here.
type Cluster struct {
	// Name starts the name of each group.
	Name string
	// Admin networks may SSH to and ping the bastion or, without one, every
	// node. At least one is required.
	Admin []netip.Prefix
	// API networks may reach the control plane on TCP port 6443.
	API []netip.Prefix
	// NodePorts networks may reach the workers on TCP and UDP 30000-32767.
	NodePorts []netip.Prefix
	// Bastion adds a group whose servers may SSH to and ping every node.
	Bastion bool
}

// Groups returns NAME-common, NAME-control-plane, NAME-worker and, with a
// bastion, NAME-bastion, in that order. They list no egress rules, so they keep
// the ones that the cloud gives a new group.
func (c Cluster) Groups() ([]Group, error) {
	if c.Name == "" {
		return nil, named(invalid("the cluster has no name"))
	}

	admin, err := AdminAccess(c.Admin...)
	if err != nil {
		return nil, err
	}

	var nodes, control, workers []Rule
	for _, f := range []Family{IPv4, IPv6} {
		nodes = append(nodes, Rule{Protocol: protoAny, Group: c.common(), Family: f})
		if c.Bastion {
			for _, r := range []Rule{SSH(everyone(f)), Ping(everyone(f))} {
				r.Prefix = netip.Prefix{}
				r.Group = c.group(Bastion)
				r.Family = f
				nodes = append(nodes, r)
			}
		}
	}

	for _, p := range c.API {
		control = append(control, TCP(p, 6443, 6443))
	}

	for _, p := range c.NodePorts {
		workers = append(workers, TCP(p, 30000, 32767), UDP(p, 30000, 32767))
	}

	groups := []Group{
		{Name: c.common(), Rules: nodes},
		{Name: c.group(ControlPlane), Rules: control},
		{Name: c.group(Worker), Rules: workers},
	}
	if c.Bastion {
		groups = append(groups, Group{Name: c.group(Bastion), Rules: admin})
	} else {
		groups[0].Rules = append(groups[0].Rules, admin...)
	}

	if _, err := canonicalGroups(groups); err != nil {
		return nil, named(err)
	}

	return groups, nil
}

// GroupNames returns the groups to attach to a server of the given role. The
// bastion does not get the common group, which would open every port to it.
func (c Cluster) GroupNames(role Role) []string {
	if role == Bastion {
		return []string{c.group(role)}
	}
	return []string{c.common(), c.group(role)}
}

func (c Cluster) common() string         { return c.Name + "-common" }
func (c Cluster) group(role Role) string { return c.Name + "-" + string(role) }
