// Package ignition knows the Ignition config that a MachineConfig holds: its
// fields in each version, what Ignition's parser refuses, how configs merge, and
// how the operator turns version 2 into version 3.
//
// [Decode] reads a config, and [Config.Check] applies the parser's rules.
// [Config.Upgrade] gives the shape that [Merge] takes.
package ignition

import (
	"iter"
	"net/url"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	// Path is where a MachineConfig holds its Ignition config. Findings start with it.
	Path = "spec.config"
	// KeysField holds a user's SSH keys.
	KeysField = "sshAuthorizedKeys"
	// KeyMapAdvice is for a key whose comment made YAML read it as a map.
	KeyMapAdvice = `has ": " in it, so YAML read it as a map; put it in quotes`
	// VersionAdvice names the versions to write.
	VersionAdvice = "2.2.0 or 3.0.0 to 3.5.0"
	// DefaultVersion is the one to write when there is no reason for another.
	DefaultVersion = "3.2.0"
)

// NodeLists are the lists under storage whose entries have a path on the node.
var NodeLists = []string{"directories", "files", "links"}

// Version is the version that s names, if the operator reads it.
func Version(s string) (schema.Version, bool) {
	for _, v := range []schema.Version{20, 21, 22, 30, 31, 32, 33, 34, 35} {
		if s == v.String() {
			return v, true
		}
	}
	return 0, false
}

// A Config is a decoded config, in the shape of its own version.
type Config struct {
	*tree.Node
	Version schema.Version
}

// Decode reads raw as [schema.Decode] does. Without a known version, it goes by
// the nearest one.
func Decode(raw *tree.Node, report schema.Report) Config {
	if raw.Kind() != tree.Object {
		return Config{schema.Decode(raw, configShape, schema.Latest, Path, report), schema.Latest}
	}

	n := schema.JoinCaseVariants(raw, "ignition").Get("version")
	at := Path + ".ignition.version"
	v, ok := Version(n.Text())
	switch {
	case ok:
	case n == nil:
		v = schema.Latest
		report.Refuse(raw, at, "is missing; give %s, or leave spec.config out", DefaultVersion)
	default:
		v = schema.Latest
		if strings.HasPrefix(n.Text(), "2") {
			v = 22
		}
		report.Refuse(n, at, "must be %s, with all three numbers", VersionAdvice)
	}

	raw = raw.Map(func(v *tree.Node) *tree.Node { return v.WithText(v.Text()) }, "ignition", "version")
	config := schema.Decode(raw, configShape, v, Path, report)
	if v == 20 {
		config = config.Map(normalizeURL, "storage", "files", tree.Each, "contents", "source").
			Map(normalizeURL, "ignition", "config", "append", tree.Each, "source").Map(normalizeURL, "ignition", "config", "replace", "source")
	}

	return Config{config, v}
}

// normalizeURL follows version 2.0, which holds a source as a parsed URL.
func normalizeURL(source *tree.Node) *tree.Node {
	if u, err := url.Parse(source.Text()); err == nil && u.String() != source.Text() {
		return source.WithText(u.String())
	}
	return source
}

// Merge combines configs in the shape of version 3, from first to last.
func Merge(configs []*tree.Node) *tree.Node { return schema.Merge(configShape, configs) }

// WithOverwrite is a file with overwrite: true, unless it says otherwise.
func WithOverwrite(file *tree.Node) *tree.Node {
	if file.Get("overwrite") != nil {
		return file
	}
	// Merging one file puts the new field in its place.
	return schema.Merge(fileShape, []*tree.Node{file.Set(tree.Flag(true), "overwrite")})
}

// UnitFiles yields the path on the node of each unit and drop-in, with its entry.
func UnitFiles(config *tree.Node) iter.Seq2[string, *tree.Node] {
	return func(yield func(string, *tree.Node) bool) {
		for _, unit := range config.Get("systemd", "units").Items() {
			for path, entry := range FilesOfUnit(unit) {
				if !yield(path, entry) {
					return
				}
			}
		}
	}
}

// FilesOfUnit is [UnitFiles] for one unit.
func FilesOfUnit(unit *tree.Node) iter.Seq2[string, *tree.Node] {
	return func(yield func(string, *tree.Node) bool) {
		path := "/etc/systemd/system/" + unit.Get("name").Text()
		if !yield(path, unit) {
			return
		}

		for _, dropIn := range unit.Get("dropins").Items() {
			if !yield(path+".d/"+dropIn.Get("name").Text(), dropIn) {
				return
			}
		}
	}
}

// NormalizeText gives a unit's text the same bytes on every checkout, so that
// Git's line-end settings reboot no pool.
func NormalizeText(s string) string {
	decoded, _, err := text.Open([]byte(s))
	if err != nil {
		return s // validation refuses it, as it is not UTF-8
	}
	return strings.ReplaceAll(string(decoded), "\r\n", "\n")
}
