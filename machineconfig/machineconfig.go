package machineconfig

import (
	"errors"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	apiVersion  = "machineconfiguration.openshift.io/v1"
	kind        = "MachineConfig"
	roleLabel   = "machineconfiguration.openshift.io/role"
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	generatedBy = "machineconfiguration.openshift.io/generated-by-controller-version"
	coreUser    = "core"
	keysField   = ignition.KeysField
)

// A Role names a pool of nodes: Worker, Master, or a custom pool's name.
type Role string

// The pools that every cluster has.
const (
	Worker Role = "worker"
	Master Role = "master"
)

// AllRoles makes [Merge] and [Preview] take every config that they are given. It
// is for a pool with an unusual selector, whose configs the caller has picked.
const AllRoles Role = "*"

// selects follows the convention that a custom pool takes the workers' configs too.
func (r Role) selects(config Role) bool {
	return r == AllRoles || r == config || config == Worker && r != Master && r != "arbiter"
}

// A MachineConfig is one manifest, valid or not. Printing, logging or marshalling
// it gives its name alone; [MachineConfig.YAML] and [MachineConfig.JSON] give the
// whole. It may be read concurrently, but not while it is being edited.
type MachineConfig struct {
	// fmt cannot see into a func, even inside someone else's unexported field.
	manifest func() *tree.Node
}

func newConfig(root *tree.Node) *MachineConfig {
	return &MachineConfig{func() *tree.Node { return root }}
}

func (m *MachineConfig) root() *tree.Node {
	if m == nil || m.manifest == nil {
		return nil
	}
	return m.manifest()
}

var errNoManifest = errors.New("machineconfig: empty MachineConfig; get one from Build or Parse")

// Name is metadata.name.
func (m *MachineConfig) Name() string { return m.root().Get("metadata", "name").Text() }

// Role is the value of the role label, or empty.
func (m *MachineConfig) Role() Role {
	return Role(m.root().Get("metadata", "labels").Exactly(roleLabel).Text())
}

// Labels is a copy of metadata.labels.
func (m *MachineConfig) Labels() map[string]string {
	labels := map[string]string{}
	for _, label := range m.root().Get("metadata", "labels").Members() {
		labels[label.Name] = label.Value.Text()
	}
	return labels
}

// IgnitionVersion is the version of spec.config, or empty.
func (m *MachineConfig) IgnitionVersion() string {
	return m.root().Get("spec", "config", "ignition", "version").Text()
}

// rendered reports whether m is the operator's record of a whole pool.
func (m *MachineConfig) rendered() bool {
	return m.Role() == "" && strings.HasPrefix(m.Name(), "rendered-")
}

// Clone is a copy that can be edited apart from m, and from the File that m is in.
func (m *MachineConfig) Clone() *MachineConfig { return newConfig(m.root()) }

// String is the config's name.
func (m MachineConfig) String() string { return m.Name() }

// MarshalText is the config's name, which keeps its secrets out of logs.
func (m MachineConfig) MarshalText() ([]byte, error) { return []byte(m.Name()), nil }

// YAML is the manifest as one document. For a parsed config it has every field
// in its order but no comments; [File.Bytes] keeps those.
func (m *MachineConfig) YAML() ([]byte, error) {
	if m.root() == nil {
		return nil, errNoManifest
	}
	return tree.YAML(m.root()), nil
}

// JSON is the manifest, indented.
func (m *MachineConfig) JSON() ([]byte, error) {
	if m.root() == nil {
		return nil, errNoManifest
	}
	return tree.IndentedJSON(m.root()), nil
}

// DropServerMetadata makes an export fit for Git: it removes the uid, resource
// version, generation, timestamps, managed fields and last-applied annotation.
func (m *MachineConfig) DropServerMetadata() (changed bool) {
	root := withoutLastApplied(m.root())
	for _, name := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink",
	} {
		root = root.Map(remove, "metadata", name)
	}
	return m.update(root)
}

func remove(*tree.Node) *tree.Node { return nil }

// update takes an edit. The last-applied annotation goes with it, since that is
// a second copy of the manifest, revoked keys and all.
func (m *MachineConfig) update(root *tree.Node) (changed bool) {
	if root == m.root() {
		return false
	}
	*m = *newConfig(withoutLastApplied(root))
	return true
}

func withoutLastApplied(root *tree.Node) *tree.Node {
	return root.Map(func(annotations *tree.Node) *tree.Node {
		rest := annotations.Map(remove, lastApplied)
		if rest != annotations && len(rest.Members()) == 0 {
			return nil
		}
		return rest
	}, "metadata", "annotations")
}
