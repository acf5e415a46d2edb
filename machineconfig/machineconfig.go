package machineconfig

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Role names a pool of nodes: Worker, Master, or a custom pool's name.
type Role string

// The pools that every cluster has.
const (
	Worker Role = "worker"
	Master Role = "master"
)

// Options describes the cluster that a config is for. The zero value is a
// running cluster of the newest release.
type Options struct {
	// Release is an OpenShift version such as "4.16" or "4.16.3". It decides which
	// Ignition versions and features are accepted, and how a pool is merged.
	Release string
	// AtInstall accepts what only the installer can set up, such as FIPS mode,
	// disks, directories, links and further users.
	AtInstall bool
}

func (o Options) parse() (operator.Options, error) {
	release, ok := operator.ParseRelease(o.Release)
	if !ok {
		return operator.Options{}, errors.New(`machineconfig: Options.Release is not an OpenShift version from 4.1 on; write it like "4.16"`)
	}
	return operator.Options{Release: release, AtInstall: o.AtInstall}, nil
}

// A MachineConfig is one manifest, valid or not. Get one from [SSHKeys],
// [Builder.Build] or [Parse].
//
// It may hold secrets, so printing or logging it gives its name alone, and
// marshalling it is an error. [MachineConfig.YAML] and [MachineConfig.JSON] give
// the whole. It may be read concurrently, but not while it is being edited.
type MachineConfig manifest.Handle

func newConfig(root *tree.Node) *MachineConfig { return (*MachineConfig)(manifest.NewHandle(root)) }

func (m *MachineConfig) root() *tree.Node { return (*manifest.Handle)(m).Root() }

// update stores an edit. The last-applied annotation goes with it, since that is
// a second copy of the manifest, revoked keys and all.
func (m *MachineConfig) update(root *tree.Node) (changed bool) {
	if root == m.root() {
		return false
	}

	*m = *newConfig(manifest.WithAnnotation(root, manifest.LastApplied, ""))
	return true
}

// Name returns metadata.name.
func (m *MachineConfig) Name() string { return manifest.Name(m.root()) }

// Role returns the value of the role label, or "" if there is none.
func (m *MachineConfig) Role() Role { return Role(manifest.Role(m.root())) }

// Labels returns a copy of metadata.labels.
func (m *MachineConfig) Labels() map[string]string { return manifest.Labels(m.root()) }

// IgnitionVersion returns the version of spec.config, or "" if there is none.
func (m *MachineConfig) IgnitionVersion() string { return manifest.IgnitionVersion(m.root()) }

// Clone returns a copy that can be edited apart from m, and from the File that m is in.
func (m *MachineConfig) Clone() *MachineConfig { return newConfig(m.root()) }

// String returns the config's name.
func (m MachineConfig) String() string { return m.Name() }

// LogValue returns the config's name, which keeps its secrets out of logs.
func (m MachineConfig) LogValue() slog.Value { return slog.StringValue(m.Name()) }

// MarshalText always fails, and so do json.Marshal and other encoders. They could
// only leak the config's secrets or silently drop its content.
func (m MachineConfig) MarshalText() ([]byte, error) {
	return nil, errors.New("machineconfig: a config may hold secrets, and is not marshalled implicitly; call its JSON or YAML method")
}

// YAML returns the manifest as one document. For a parsed config it has every
// field in its order, but no comments. [File.Bytes] keeps those.
func (m *MachineConfig) YAML() ([]byte, error) {
	if m.root() == nil {
		return nil, errNoManifest
	}
	return tree.YAML(m.root()), nil
}

// JSON returns the manifest, indented.
func (m *MachineConfig) JSON() ([]byte, error) {
	if m.root() == nil {
		return nil, errNoManifest
	}
	return tree.IndentedJSON(m.root()), nil
}

// DropServerMetadata makes an export fit for Git. It removes the uid, resource
// version, generation, timestamps and managed fields, and the annotations in which
// kubectl and package cluster keep their records.
func (m *MachineConfig) DropServerMetadata() (changed bool) {
	return m.update(manifest.WithoutServerMetadata(m.root()))
}

// Validate finds what the API server would refuse, what it would let through for
// the operator or the nodes to fail on, and what would be silently ignored. It
// returns all of it in one [*ValidationError]. It sees one config; [Preview]
// judges a change to a whole pool.
//
// A config is refused wherever Ignition's parser refuses it. One of version 2 must
// also survive the operator's conversion to version 3, which refuses partitions,
// and any path that starts with the path of a link.
//
// A node can write below /etc, /var, /run, /tmp and /dev, and below /home, /root,
// /opt, /srv, /mnt, /media and /usr/local, which are links into those. Every other
// path is refused, also a new top-level name such as /data, unless it is below a
// mount point that the config names in a .mount unit or under storage.filesystems.
// If another config has the mount unit, repeat the unit's name without contents.
// A path below a file or a link is refused too, and so is a file that a unit's
// entry would mask or delete.
//
// Keys must be Ed25519, ECDSA, RSA or their security-key forms. A mode that is
// written in decimal by mistake, such as 644 or 400, is reported.
func (m *MachineConfig) Validate(o Options) error {
	if m.root() == nil {
		return errNoManifest
	}

	options, err := o.parse()
	if err != nil {
		return err
	}

	problems := operator.Validate(m.root(), options)
	slices.SortStableFunc(problems, func(a, b problem.Problem) int { return cmp.Compare(a.Line, b.Line) })
	return validationError(problems)
}
