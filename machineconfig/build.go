package machineconfig

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// SSHKeys builds 99-<role>-ssh, which gives user core the keys, in Ignition 3.2.0.
// Each argument is a public key or a whole authorized_keys file.
func SSHKeys(role Role, keys ...string) (*MachineConfig, error) {
	if len(keys) == 0 {
		return nil, asError([]Problem{noKeys})
	}
	return Builder{Name: keysConfigName(role), Role: role, Keys: keys}.Build()
}

func keysConfigName(role Role) string { return "99-" + string(role) + "-ssh" }

// A Builder describes a MachineConfig. Name and Role are required.
type Builder struct {
	Name                string
	Role                Role
	Labels, Annotations map[string]string
	// IgnitionVersion is "2.2.0", or "3.0.0" to "3.5.0". Empty is the version of
	// Existing or, without that, "3.2.0", for good.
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
	// FIPS needs Options.AtInstall.
	FIPS bool

	// Existing is the config that the result will replace, such as a handwritten one.
	// Nodes compare entries by their spelling, so wherever an entry has the same
	// effect, the result keeps Existing's spelling, and the pool does not reboot for
	// it. What the Builder does not describe is dropped, as without Existing.
	// A path that Existing already writes is not refused as read-only.
	Existing *MachineConfig

	// Options is the cluster that the result is checked against. It does not
	// change a byte of the result.
	Options Options
}

// Content is data that may be secret. It never shows in fmt, slog or JSON.
type Content struct {
	// fmt cannot see into a func, even inside someone else's unexported field.
	get func() string
}

// Text is Content from a string.
func Text(s string) Content { return Content{func() string { return s }} }

// Bytes is Content from a copy of b.
func Bytes(b []byte) Content { return Text(string(b)) }

func (c Content) value() string {
	if c.get == nil {
		return ""
	}
	return c.get()
}

// String is a placeholder.
func (Content) String() string { return "(hidden)" }

// A NodeFile is a file to write on each node.
type NodeFile struct {
	Path     string
	Contents Content
	// Gzipped says that Contents is gzip data, for the node to unpack. Build does
	// not compress: gzip's bytes change between Go releases, which would reboot the pool.
	Gzipped bool
	// Mode holds permission bits alone. Zero is 0644. Build refuses 0620, 0670, 0674
	// and 0764, which are what 400, 440, 444 and 500 give without their leading 0.
	Mode fs.FileMode
	// User and Group are names or numbers. Empty is root.
	User, Group string
}

// A Unit is a systemd unit. Leave Contents out to change one that the node has.
type Unit struct {
	Name     string // with its suffix, such as "chronyd.service"
	Contents Content
	// Enabled and Mask are left to other configs and the node when nil.
	Enabled, Mask *bool
	DropIns       []DropIn
}

// A DropIn is a file that amends a Unit.
type DropIn struct {
	Name     string // ends in ".conf"
	Contents Content
}

// Build makes the config, or returns a [*ValidationError] with everything that is
// wrong. The same Builder gives the same YAML and JSON in every release.
func (b Builder) Build() (*MachineConfig, error) {
	c, err := newChecker(b.Name, b.Options)
	if err != nil {
		return nil, err
	}
	if b.size() > maxManifest {
		c.tooLarge(nil, "spec", sizeAdvice)
		return nil, asError(c.problems)
	}
	keys, problems := readKeys(b.Keys)
	for _, p := range problems {
		p.Config = c.config
		c.problems = append(c.problems, p)
	}
	c.building = true
	old := existing(b.Existing)
	c.onNodes = readOnlyPaths(old.config.Node)
	b.IgnitionVersion = cmp.Or(b.IgnitionVersion, old.version, ignition.DefaultVersion)
	config := b.ignition(keys)
	// Validate sees a version only if there is an Ignition part, and lets the oldest pass.
	if v, ok := ignition.Version(b.IgnitionVersion); !ok && config == nil || ok && v < 22 && b.IgnitionVersion != old.version {
		c.add(Refused, nil, "spec.config.ignition.version", "must be %s", ignition.VersionAdvice)
	}
	labels := map[string]string{roleLabel: string(b.Role)}
	maps.Copy(labels, b.Labels)
	if labels[roleLabel] != string(b.Role) {
		c.add(Suspect, nil, "metadata.labels", "give another role than Role does")
	}
	var fips *tree.Node
	if b.FIPS {
		fips = tree.Flag(true)
	}
	// Fields are in the API server's order, so an export lines up with the manifest.
	root := tree.ObjectOf(
		tree.Field("apiVersion", tree.Str(apiVersion)),
		tree.Field("kind", tree.Str(kind)),
		tree.Field("metadata", tree.ObjectOf(
			tree.Field("annotations", sortedMap(b.Annotations)),
			tree.Field("labels", sortedMap(labels)),
			tree.Field("name", tree.Str(b.Name)))),
		tree.Field("spec", tree.ObjectOf(
			tree.Field("config", config),
			tree.Field("extensions", tree.Strings(b.Extensions)),
			tree.Field("fips", fips),
			tree.Field("kernelArguments", tree.Strings(b.KernelArguments)),
			tree.Field("kernelType", unlessEmpty(string(b.KernelType))))))
	if root.Get("spec") == nil && len(problems) == 0 {
		c.add(Suspect, nil, "spec", "is empty: the config would do nothing")
	}
	root = root.Map(func(spec *tree.Node) *tree.Node { return old.respell(spec, b.IgnitionVersion) }, "spec")
	if c.manifest(root); len(c.problems) > 0 {
		return nil, asError(c.problems)
	}
	return newConfig(root), nil
}

// size is a lower bound on the manifest's, taken before anything is encoded.
func (b Builder) size() int {
	size := len(b.Name) + len(b.PasswordHash.value())
	for _, f := range b.Files {
		size += len(f.Path) + len(f.Contents.value()) + 200
	}
	for _, u := range b.Units {
		size += len(u.Name) + len(u.Contents.value())/2 // it may be UTF-16
		for _, d := range u.DropIns {
			size += len(d.Name) + len(d.Contents.value())/2
		}
	}
	for _, arg := range b.KernelArguments {
		size += len(arg)
	}
	for _, value := range b.Annotations {
		size += len(value)
	}
	return size
}

func (b Builder) ignition(keys []string) *tree.Node {
	var users, files, units []*tree.Node
	if hash := strings.TrimSpace(b.PasswordHash.text()); hash != "" || len(keys) > 0 {
		users = append(users, tree.ObjectOf(
			tree.Field("name", tree.Str(coreUser)),
			tree.Field("passwordHash", unlessEmpty(hash)),
			tree.Field(keysField, tree.Strings(keys))))
	}
	budget := int64(maxUnpacked)
	for _, f := range b.Files {
		files = append(files, f.node(strings.HasPrefix(b.IgnitionVersion, "2."), &budget))
	}
	for _, u := range b.Units {
		units = append(units, u.node())
	}
	if len(users)+len(files)+len(units) == 0 {
		return nil
	}
	return tree.ObjectOf(
		tree.Field("ignition", tree.ObjectOf(tree.Field("version", tree.Str(b.IgnitionVersion)))),
		tree.Field("passwd", tree.ObjectOf(tree.Field("users", tree.ListOf(users...)))),
		tree.Field("storage", tree.ObjectOf(tree.Field("files", tree.ListOf(files...)))),
		tree.Field("systemd", tree.ObjectOf(tree.Field("units", tree.ListOf(units...)))))
}

// node writes every field, since Ignition's merge fills in a missing one from an
// earlier config's file of the same path: its owner, its gzip flag, even its hash.
func (f NodeFile) node(v2 bool, budget *int64) *tree.Node {
	var filesystem *tree.Node
	if v2 {
		filesystem = tree.Str("root")
	}
	return tree.ObjectOf(
		tree.Field("contents", ignition.Inline([]byte(f.Contents.value()), f.Gzipped, budget)),
		tree.Field("filesystem", filesystem),
		tree.Field("group", owner(f.Group, v2)),
		tree.Field("mode", tree.Int(int64(cmp.Or(f.Mode, 0o644)))),
		tree.Field("overwrite", tree.Flag(true)),
		tree.Field("path", tree.Str(f.Path)),
		tree.Field("user", owner(f.User, v2)))
}

// owner prefers a number with an empty name, the one form that overrides an
// earlier owner however that was given. In 2.2 an empty name is no name, so
// root goes by its name there.
func owner(who string, v2 bool) *tree.Node {
	if who == "" || who == "root" {
		if who = "0"; v2 {
			who = "root"
		}
	}
	id, err := strconv.ParseInt(who, 10, 64)
	switch {
	case err != nil:
		return tree.ObjectOf(tree.Field("name", tree.Str(who)))
	case v2:
		return tree.ObjectOf(tree.Field("id", tree.Int(id)))
	}
	return tree.ObjectOf(tree.Field("id", tree.Int(id)), tree.Field("name", tree.Str("")))
}

func (u Unit) node() *tree.Node {
	var dropIns []*tree.Node
	for _, d := range u.DropIns {
		dropIns = append(dropIns, tree.ObjectOf(
			tree.Field("contents", unlessEmpty(d.Contents.text())),
			tree.Field("name", tree.Str(d.Name))))
	}
	return tree.ObjectOf(
		tree.Field("contents", unlessEmpty(u.Contents.text())),
		tree.Field("dropins", tree.ListOf(dropIns...)),
		tree.Field("enabled", unlessNil(u.Enabled)),
		tree.Field("mask", unlessNil(u.Mask)),
		tree.Field("name", tree.Str(u.Name)))
}

// text is the same on every checkout, so Git's line-end settings reboot no pool.
func (c Content) text() string {
	decoded, _, err := text.Open([]byte(c.value()))
	if err != nil {
		return c.value() // validation refuses it, as it is not UTF-8
	}
	return strings.ReplaceAll(string(decoded), "\r\n", "\n")
}

func unlessEmpty(s string) *tree.Node {
	if s == "" {
		return nil
	}
	return tree.Str(s)
}

func unlessNil(b *bool) *tree.Node {
	if b == nil {
		return nil
	}
	return tree.Flag(*b)
}

func sortedMap(m map[string]string) *tree.Node {
	var members []tree.Member
	for _, name := range slices.Sorted(maps.Keys(m)) {
		members = append(members, tree.Field(name, tree.Str(m[name])))
	}
	return tree.ObjectOf(members...)
}
