// Package manifest knows a MachineConfig as a Kubernetes object: its metadata,
// how the API server compares and owns its fields, and where it may stand in a file.
//
// A manifest is the *tree.Node of the whole object. Functions that read one accept nil.
package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// The type of a MachineConfig.
const (
	Group      = "machineconfiguration.openshift.io"
	APIVersion = Group + "/v1"
	Kind       = "MachineConfig"
)

// The labels and annotations that have a meaning here.
const (
	RoleLabel = Group + "/role"
	// GeneratedBy marks the operator's own configs.
	GeneratedBy = Group + "/generated-by-controller-version"
	// ReleaseVersion is the OpenShift version for which a config was rendered.
	ReleaseVersion = Group + "/release-image-version"
	// ImageOverridden marks a rendered config whose OS image is not the release's.
	ImageOverridden = Group + "/os-image-url-overridden"
	// LastApplied is kubectl's copy of the whole manifest.
	LastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	// RevokedKeys lists the fingerprints that a live rotation took out of a config.
	RevokedKeys = "latchkey-revoked-keys"
)

// MaxSize is etcd's default limit, less room for the metadata that the API server adds.
const MaxSize = 1536<<10 - 2<<10

// A Handle holds a manifest out of the sight of fmt, which cannot see into a
// func. It is the underlying type of machineconfig.MachineConfig.
type Handle struct {
	root func() *tree.Node
}

// NewHandle returns a handle on root.
func NewHandle(root *tree.Node) *Handle {
	return &Handle{root: func() *tree.Node { return root }}
}

// Root is the manifest, or nil for a nil or zero Handle.
func (h *Handle) Root() *tree.Node {
	if h == nil || h.root == nil {
		return nil
	}
	return h.root()
}

// New makes a manifest. Its fields are in the API server's order, so that an
// export lines up with it.
func New(name string, labels, annotations map[string]string, spec *tree.Node) *tree.Node {
	metadata := tree.ObjectOf(
		tree.Field("annotations", tree.StringMap(annotations)),
		tree.Field("labels", tree.StringMap(labels)),
		tree.Field("name", tree.Str(name)))

	return tree.ObjectOf(
		tree.Field("apiVersion", tree.Str(APIVersion)),
		tree.Field("kind", tree.Str(Kind)),
		tree.Field("metadata", metadata),
		tree.Field("spec", spec))
}

// Name is metadata.name.
func Name(m *tree.Node) string { return m.Get("metadata", "name").Text() }

// Role is the value of the role label, or empty.
func Role(m *tree.Node) string { return m.Get("metadata", "labels").Exactly(RoleLabel).Text() }

// Labels is a copy of metadata.labels.
func Labels(m *tree.Node) map[string]string {
	labels := map[string]string{}
	for _, label := range m.Get("metadata", "labels").Members() {
		labels[label.Name] = label.Value.Text()
	}
	return labels
}

// Annotation is the value of one annotation, or empty.
func Annotation(m *tree.Node, name string) string {
	return m.Get("metadata", "annotations").Exactly(name).Text()
}

// WithAnnotation sets one annotation. An empty value removes it.
func WithAnnotation(m *tree.Node, name, value string) *tree.Node {
	if value != "" {
		return m.Set(tree.Str(value), "metadata", "annotations", name)
	}

	return m.Map(func(annotations *tree.Node) *tree.Node {
		rest := annotations.Without(name)
		if rest != annotations && len(rest.Members()) == 0 {
			return nil
		}
		return rest
	}, "metadata", "annotations")
}

// ResourceVersion is empty unless m was exported from a cluster.
func ResourceVersion(m *tree.Node) string { return m.Get("metadata", "resourceVersion").Text() }

// IgnitionVersion is the version of spec.config, or empty.
func IgnitionVersion(m *tree.Node) string {
	return m.Get("spec", "config", "ignition", "version").Text()
}

// IsRendered reports whether m is the operator's record of a whole pool.
func IsRendered(m *tree.Node) bool {
	return Role(m) == "" && strings.HasPrefix(Name(m), "rendered-")
}

// IsGenerated reports whether the operator made m.
func IsGenerated(m *tree.Node) bool { return Annotation(m, GeneratedBy) != "" }

// IsBeingDeleted reports whether m has been deleted, and waits for a finalizer.
func IsBeingDeleted(m *tree.Node) bool { return m.Get("metadata", "deletionTimestamp").Text() != "" }

var serverFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink",
}

// WithoutServerMetadata removes what a cluster and its clients record on an object.
func WithoutServerMetadata(m *tree.Node) *tree.Node {
	m = WithAnnotation(m, LastApplied, "")
	m = WithAnnotation(m, RevokedKeys, "")
	for _, name := range serverFields {
		m = m.Without("metadata", name)
	}
	return m
}

// NameAdvice says what [ValidName] accepts.
const NameAdvice = "lower-case letters, digits, - and ., starting and ending with a letter or digit"

var dnsName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// ValidName reports whether the API server accepts an object's name.
func ValidName(name string) bool { return len(name) <= 253 && dnsName.MatchString(name) }

// ValidRole reports whether a role can be both a label's value and a pool's name.
func ValidRole(role string) bool { return len(role) <= 63 && ValidName(role) }

// PoolTakes follows the convention that a custom pool takes the workers' configs too.
func PoolTakes(pool, role string) bool {
	builtIn := pool == "master" || pool == "arbiter"
	return role == pool || role == "worker" && !builtIn
}

// A Set holds manifests with distinct names. Its methods do not change it.
type Set []*tree.Node

// Get is the manifest with a name, or nil.
func (s Set) Get(name string) *tree.Node {
	for _, m := range s {
		if Name(m) == name {
			return m
		}
	}
	return nil
}

// Filter is the manifests for which keep is true.
func (s Set) Filter(keep func(*tree.Node) bool) Set {
	return slices.DeleteFunc(slices.Clone(s), func(m *tree.Node) bool { return !keep(m) })
}

// ForPool is the manifests that a pool takes by convention.
func (s Set) ForPool(pool string) Set {
	return s.Filter(func(m *tree.Node) bool { return PoolTakes(pool, Role(m)) })
}

// Without is the set less the manifest with a name.
func (s Set) Without(name string) Set {
	return s.Filter(func(m *tree.Node) bool { return Name(m) != name })
}

// With adds manifests, in place of any with the same names.
func (s Set) With(manifests ...*tree.Node) Set {
	for _, m := range manifests {
		s = append(s.Without(Name(m)), m)
	}
	return s
}
