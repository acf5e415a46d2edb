package machineconfig

import (
	"cmp"
	"maps"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/adopt"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// SSHKeys builds 99-<role>-ssh, which gives user core the keys, in Ignition 3.2.0.
// Each argument is a public key or a whole authorized_keys file.
func SSHKeys(role Role, keys ...string) (*MachineConfig, error) {
	if len(keys) == 0 {
		return nil, validationError(keyset.NoKeys("keys"))
	}
	return Builder{Name: keyset.ConfigName(string(role)), Role: role, Keys: keys}.Build()
}

// A KernelType chooses the nodes' kernel.
type KernelType string

// The kernel types. In a pool, DefaultKernel does not undo another config's choice.
const (
	DefaultKernel  KernelType = "default"
	RealtimeKernel KernelType = "realtime"
	Kernel64kPages KernelType = "64k-pages"
)

// A Builder describes a MachineConfig. Name and Role are required.
type Builder struct {
	Name                string
	Role                Role
	Labels, Annotations map[string]string
	// IgnitionVersion is "2.2.0", or "3.0.0" to "3.5.0". Empty is the version of
	// Existing or, without that, "3.2.0", which works from OpenShift 4.7. That
	// default will not change.
	IgnitionVersion string

	// Keys are for user core. Each is a public key or a whole authorized_keys
	// file. Comment lines and exact repeats are dropped, and the order is kept.
	Keys []string
	// PasswordHash is for user core, as `openssl passwd -6` prints it.
	PasswordHash Content

	Files []NodeFile
	Units []Unit

	KernelArguments []string
	Extensions      []string
	KernelType      KernelType
	// OSImageURL replaces the release's OS image, from OpenShift 4.12. Name it by its digest.
	OSImageURL string

	// FIPS and the fields below it act on a node's first boot alone, and need
	// Options.AtInstall. Nothing is erased unless a field's comment says so.
	FIPS        bool
	Directories []Directory
	Links       []Link
	Disks       []Disk
	RAID        []RAID
	LUKS        []LUKS
	Filesystems []Filesystem
	BootDevice  BootDevice

	// Existing is the config that the result will replace, such as a handwritten one.
	// Nodes compare entries by their form, so the same bytes in another encoding
	// reboot the pool. The result keeps Existing's form and order wherever the effect
	// is the same. What the Builder does not describe is dropped, as without Existing.
	//
	// A path that Existing already writes is not refused as read-only. If an earlier
	// config of the pool writes the same path, a mode or owner that Existing leaves out
	// still comes from that config.
	Existing *MachineConfig

	// Options is the cluster that the result is checked against. It does not
	// change a byte of the result.
	Options Options
}

// Build makes the config, or returns a [*ValidationError] with everything that is
// wrong. The same Builder gives the same YAML and JSON in every release.
func (b Builder) Build() (*MachineConfig, error) {
	options, err := b.Options.parse()
	if err != nil {
		return nil, err
	}

	existing := adopt.Read(b.Existing.root())
	if b.tooLarge(existing) {
		return nil, b.error(problem.List{{Field: "spec", Severity: problem.Refused, Code: problem.TooLarge, Message: problem.TooLargeAdvice}})
	}

	b.IgnitionVersion = cmp.Or(b.IgnitionVersion, existing.Version, ignition.DefaultVersion)

	keys, problems := keyset.ParseKeys("keys", b.Keys)
	devices, mountUnits, diskProblems := b.diskPlan().Expand()
	problems = append(problems, diskProblems...)

	spec := b.encodeSpec(tree.ObjectOf(
		tree.Field("passwd", b.encodePasswd(keys)),
		tree.Field("storage", b.encodeStorage(devices, existing)),
		tree.Field("systemd", tree.ObjectOf(tree.Field("units", encodeUnits(mountUnits, b.Units))))))
	if spec == nil && problems == nil {
		problems.Add(problem.Problem{Field: "spec", Severity: problem.Suspect, Message: "is empty: the config would do nothing"})
	}

	problems = append(problems, b.checkVersion(spec, existing)...)

	labels := map[string]string{manifest.RoleLabel: string(b.Role)}
	maps.Copy(labels, b.Labels)
	if labels[manifest.RoleLabel] != string(b.Role) {
		problems.Add(problem.Problem{Field: "metadata.labels", Severity: problem.Suspect, Message: "give another role than Role does"})
	}

	if spec != nil {
		spec = existing.Apply(spec, b.IgnitionVersion)
	}

	root := manifest.New(b.Name, labels, b.Annotations, spec)

	options.FromGo = true
	options.OnNodes = operator.ReadOnlyPaths(existing.Config.Node)
	for _, p := range operator.Validate(root, options) {
		problems.Add(p)
	}

	if problems != nil {
		return nil, b.error(problems)
	}

	return newConfig(root), nil
}

// error names the config in each problem.
func (b Builder) error(problems problem.List) error {
	if b.Name != "" {
		for i := range problems {
			problems[i].Config = schema.SafeName(b.Name)
		}
	}
	return validationError(problems)
}

// checkVersion adds to validation, which sees a version only if there is an Ignition
// part, and accepts those before 2.2.0.
func (b Builder) checkVersion(spec *tree.Node, existing adopt.Existing) problem.List {
	version, known := ignition.Version(b.IgnitionVersion)
	unknownAndUnused := !known && spec.Get("config") == nil
	obsolete := known && version < 22 && b.IgnitionVersion != existing.Version

	hasFirstBootStorage := len(spec.Get("config", "storage").Without("files").Members()) > 0

	p := problem.Problem{Field: "spec.config.ignition.version", Severity: problem.Refused}
	switch {
	case unknownAndUnused || obsolete:
		p.Message = "must be " + ignition.VersionAdvice
	case known && version < 30 && hasFirstBootStorage:
		p.Message = "must be 3.0.0 or later for disks, directories and links"
	default:
		return nil
	}

	return problem.List{p}
}

// tooLarge goes by a lower bound on the manifest's size, before anything is encoded.
func (b Builder) tooLarge(existing adopt.Existing) bool {
	const entryOverhead = 200

	size := len(b.Name) + len(b.PasswordHash.value())
	unpacked := 0 // of the files that may keep Existing's gzip data
	for _, f := range b.Files {
		size += len(f.Path) + entryOverhead
		if existing.HasGzippedFile(f.Path) {
			unpacked += len(f.Contents.value())
		} else {
			size += len(f.Contents.value())
		}
	}

	for _, u := range b.Units {
		size += len(u.Name) + len(u.Contents.value())/2 // it may be UTF-16
		for _, d := range u.DropIns {
			size += len(d.Name) + len(d.Contents.value())/2
		}
	}

	for _, volume := range b.LUKS {
		size += len(volume.Key.value())
	}

	for _, argument := range b.KernelArguments {
		size += len(argument)
	}

	for _, value := range b.Annotations {
		size += len(value)
	}

	return size > manifest.MaxSize || unpacked > ignition.MaxUnpacked
}

// Fields are encoded in the API server's order, so that an export lines up with the manifest.

// encodeSpec takes the sections of the Ignition config, or nil if there are none.
func (b Builder) encodeSpec(config *tree.Node) *tree.Node {
	if config != nil {
		config = config.Set(tree.Str(b.IgnitionVersion), "ignition", "version").Sorted()
	}

	return tree.ObjectOf(
		tree.Field("config", config),
		tree.Field("extensions", tree.Strings(b.Extensions)),
		tree.Field("fips", trueOrNil(b.FIPS)),
		tree.Field("kernelArguments", tree.Strings(b.KernelArguments)),
		tree.Field("kernelType", tree.OptionalStr(string(b.KernelType))),
		tree.Field("osImageURL", tree.OptionalStr(b.OSImageURL)))
}

// encodeStorage adds files, directories and links to the sections about devices.
func (b Builder) encodeStorage(devices *tree.Node, existing adopt.Existing) *tree.Node {
	files := fileEncoder{
		version2:     strings.HasPrefix(b.IgnitionVersion, "2."),
		existing:     existing,
		unpackBudget: ignition.MaxUnpacked,
	}

	storage := devices.
		Set(encodeAll(b.Directories, Directory.encode), "directories").
		Set(encodeAll(b.Files, files.encode), "files").
		Set(encodeAll(b.Links, Link.encode), "links")
	return tree.NilIfEmpty(storage.Sorted())
}

func (b Builder) encodePasswd(keys []string) *tree.Node {
	hash := strings.TrimSpace(b.PasswordHash.text())
	if hash == "" && len(keys) == 0 {
		return nil
	}

	core := tree.ObjectOf(
		tree.Field("name", tree.Str(keyset.CoreUser)),
		tree.Field("passwordHash", tree.OptionalStr(hash)),
		tree.Field(ignition.KeysField, tree.Strings(keys)))
	return tree.ObjectOf(tree.Field("users", tree.ListOf(core)))
}

// encodeAll returns a list, or nil if there are no values.
func encodeAll[T any](values []T, encode func(T) *tree.Node) *tree.Node {
	items := make([]*tree.Node, len(values))
	for i, value := range values {
		items[i] = encode(value)
	}
	return tree.ListOf(items...)
}

func trueOrNil(b bool) *tree.Node {
	if !b {
		return nil
	}
	return tree.Flag(true)
}
