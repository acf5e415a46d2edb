package machineconfig

import "strings"

// A Disruption is what a change costs each node under the default policy. A
// cluster's own NodeDisruptionPolicy can alter it.
type Disruption string

// The disruptions, from least to most.
const (
	NoDisruption Disruption = ""
	Reload       Disruption = "reload"  // of CRI-O
	Restart      Disruption = "restart" // of a service
	Drain        Disruption = "drain"   // unless the operator judges the edit safe
	Reboot       Disruption = "reboot"  // after a drain
)

// filePolicies lists the files that need no reboot, and the first release for
// each. A path that ends in a slash covers what is below it too.
var filePolicies = []struct {
	path       string
	since      release
	disruption Disruption
}{
	{"/var/lib/kubelet/config.json", 7, NoDisruption},
	{"/etc/containers/registries.conf", 7, Drain},
	{"/etc/containers/policy.json", 10, Reload},
	{"/etc/machine-config-daemon/no-reboot/containers-gpg.pub", 10, Reload},
	{"/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt", 14, Restart},
	{"/etc/containers/registries.d/", 16, Reload},
	{"/etc/nmstate/openshift/", 16, NoDisruption},
	{"/etc/crio/policies/", 18, Reload},
	{"/etc/kubernetes/credential-providers/", 22, Restart},
	{"/etc/systemd/system/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf", 22, Restart},
	{"/etc/iri-registry/", 22, Restart},
	{"/usr/local/bin/load-registry-image.sh", 22, Restart},
	{"/etc/pki/ca-trust/source/anchors/iri-root-ca.crt", 22, Restart},
}

func (r release) disruption(c Change) Disruption {
	if r < 7 {
		return Reboot
	}
	switch c.Subject {
	case subjectKey, subjectHash, subjectUser, subjectSection, subjectImages:
		return NoDisruption
	case subjectUnit:
		// Nodes that follow a policy compare units by name; older ones compare the lists.
		if c.Name == "" && r >= 17 {
			return NoDisruption
		}
		if c.Name == "iri-registry.service" && r >= 22 {
			return Restart
		}
	case subjectFile:
		for _, p := range filePolicies {
			if r >= p.since && (c.Name == strings.TrimSuffix(p.path, "/") || strings.HasSuffix(p.path, "/") && strings.HasPrefix(c.Name, p.path)) {
				return p.disruption
			}
		}
	}
	return Reboot
}
