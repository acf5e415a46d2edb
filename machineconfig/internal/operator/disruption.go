package operator

import (
	"path"
	"slices"
	"strings"
)

// A Disruption is what a change costs each node.
type Disruption string

// The disruptions, as package machineconfig documents them.
const (
	NoDisruption Disruption = ""
	Reload       Disruption = "reload"
	Restart      Disruption = "restart"
	Drain        Disruption = "drain"
	MayReboot    Disruption = "may reboot"
	Reboot       Disruption = "reboot"
)

var leastToMost = []Disruption{NoDisruption, Reload, Restart, Drain, MayReboot, Reboot}

// Worst returns the more disruptive of two.
func Worst(a, b Disruption) Disruption {
	if slices.Index(leastToMost, b) > slices.Index(leastToMost, a) {
		return b
	}
	return a
}

// A Policy is a node disruption policy. A file or unit that it lacks reboots the node.
type Policy struct {
	Files  map[string]Disruption // a directory covers what is below it
	Units  map[string]Disruption
	SSHKey Disruption // for any change to a user
}

// defaultFiles lists the files that need no reboot, and the first release for each.
var defaultFiles = []struct {
	path       string
	first      Release
	disruption Disruption
}{
	{"/var/lib/kubelet/config.json", 7, NoDisruption},
	{"/etc/containers/registries.conf", 7, Drain},
	{"/etc/containers/policy.json", 10, Reload},
	{"/etc/machine-config-daemon/no-reboot/containers-gpg.pub", 10, Reload},
	{"/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt", 14, Restart},
	{"/etc/containers/registries.d", 16, Reload},
	{"/etc/nmstate/openshift", 16, NoDisruption},
	{"/etc/crio/policies", 18, Reload},
	{"/etc/kubernetes/credential-providers", 22, Restart},
	{"/etc/systemd/system/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf", 22, Restart},
	{"/etc/iri-registry", 22, Restart},
	{"/usr/local/bin/load-registry-image.sh", 22, Restart},
	{"/etc/pki/ca-trust/source/anchors/iri-root-ca.crt", 22, Restart},
}

// DefaultPolicy is the policy of a cluster whose administrator has set none.
func DefaultPolicy(release Release) *Policy {
	p := &Policy{Files: map[string]Disruption{}, Units: map[string]Disruption{}}

	for _, file := range defaultFiles {
		if release >= file.first {
			p.Files[file.path] = file.disruption
		}
	}

	if release >= 22 {
		p.Units["iri-registry.service"] = Restart
	}

	return p
}

// disruption is what one change costs under a policy.
func disruption(c Change, release Release, policy *Policy) Disruption {
	if release < 7 {
		return Reboot
	}

	switch c.Subject {
	case subjectSection, subjectExtensionsImage:
		return NoDisruption
	case subjectKey, subjectPasswordHash, subjectUser:
		return policy.SSHKey
	case subjectFile:
		return policy.forFile(c.Name, release)
	case subjectUnit:
		// Nodes that follow a policy compare units by name. Older ones compare the lists.
		if c.orderOnly && release >= 17 {
			return NoDisruption
		}
		if d, ok := policy.Units[c.Name]; ok {
			return d
		}
	}

	return Reboot
}

// forFile returns the disruption of the longest path that covers the file.
func (p *Policy) forFile(file string, release Release) Disruption {
	result := Reboot
	longest := 0

	for policyPath, d := range p.Files {
		dir := strings.TrimSuffix(policyPath, "/")
		covers := file == dir || strings.HasPrefix(file, dir+"/")
		if release <= 16 { // it spares only the files directly in a directory
			covers = file == dir || path.Dir(file) == dir
		}

		if covers && len(policyPath) > longest {
			result = d
			longest = len(policyPath)
		}
	}

	return result
}
