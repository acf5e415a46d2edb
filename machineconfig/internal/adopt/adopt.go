// Package adopt lets a built config take the place of an existing one without a reboot.
//
// Nodes compare entries by their form, so the same bytes in another encoding are a
// change. Wherever a built entry has the same effect as the old one, the old form stays.
package adopt

import (
	"cmp"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// DefaultMode is the mode of a file that has none, from Ignition 2.2.0.
const DefaultMode fs.FileMode = 0o644

// An Existing is the config that is being replaced.
type Existing struct {
	// Version is its Ignition version, or empty if the operator cannot read it.
	Version string
	// Config is its decoded Ignition config.
	Config ignition.Config

	spec  *tree.Node // as written
	files map[string]*tree.Node
}

// Read decodes a manifest. For nil, the result changes nothing.
func Read(m *tree.Node) Existing {
	e := Existing{spec: m.Get("spec"), files: map[string]*tree.Node{}}

	version := manifest.IgnitionVersion(m)
	if _, readable := ignition.Version(version); readable {
		e.Version = version
		e.Config = ignition.Decode(e.spec.Get("config"), nil)
	}

	for _, file := range e.Config.Get("storage", "files").Items() {
		e.files[file.Get("path").Text()] = file
	}

	return e
}

// HasGzippedFile reports whether the config holds the file at path compressed.
func (e Existing) HasGzippedFile(path string) bool {
	return e.files[path].Get("contents", "compression").Text() == "gzip"
}

// UnstatedMode is the mode for a file whose builder gives none. That is
// [DefaultMode], unless it would grant a permission that the existing file lacks.
func (e Existing) UnstatedMode(path string) fs.FileMode {
	file := e.files[path]
	mode, stated := file.Get("mode").Int()
	meansZero := file != nil && e.Config.Version < 22

	if (stated || meansZero) && DefaultMode&^fs.FileMode(mode) != 0 {
		return fs.FileMode(mode)
	}

	return DefaultMode
}

// Apply returns a built spec in the existing form, for an Ignition version.
func (e Existing) Apply(spec *tree.Node, version string) *tree.Node {
	spec = e.keepList(spec, "kernelArguments", kernelWords)
	spec = e.keepList(spec, "extensions", sortedSet)

	switch {
	case e.Version == "":
		return spec
	case spec.Get("config") == nil:
		return spec.Set(tree.Str(version), "config", "ignition", "version").Sorted()
	}

	return spec.Set(e.applyToConfig(spec.Get("config"), spec.Get("fips").True()), "config")
}

// keepList keeps the old form of a list in the spec, if its effect is the same.
func (e Existing) keepList(spec *tree.Node, field string, effect func([]string) []string) *tree.Node {
	old := e.spec.Get(field).Texts()
	built := spec.Get(field)

	if built == nil || !slices.Equal(effect(old), effect(built.Texts())) {
		return spec
	}
	return spec.Set(tree.Strings(old), field)
}

var kernelWord = regexp.MustCompile(`(?:"[^"]*"|\S)+`)

// kernelWords splits kernel arguments at spaces, as a node does.
func kernelWords(arguments []string) []string {
	return kernelWord.FindAllString(strings.Join(arguments, " "), -1)
}

func sortedSet(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func (e Existing) applyToConfig(config *tree.Node, fips bool) *tree.Node {
	version, _ := ignition.Version(config.Get("ignition", "version").Text())

	old := e.Config.Node
	switch {
	case version >= 30 && e.Config.Version < 30:
		// What the nodes run is the operator's conversion, less the fields that it drops.
		old = ignition.Merge([]*tree.Node{e.Config.Upgrade()})
	case version < 30 && version != e.Config.Version:
		return config
	}

	files := fileAdopter{version: version, unpackBudget: 2 * ignition.MaxUnpacked}
	config = adoptList(old, config, []string{"passwd", "users"}, "name", adoptUser)
	config = adoptList(old, config, []string{"storage", "files"}, "path", files.adopt)
	config = adoptList(old, config, []string{"systemd", "units"}, "name", adoptUnit)
	config = adoptFirstBootEntries(old, config, fips)
	return config
}

// An adopter returns a built entry in the form of the old one, which may be nil.
type adopter func(old, built *tree.Node) *tree.Node

// adoptList adopts each entry of the list at path, matched by the field key. It
// keeps the old order, and puts new entries last.
func adoptList(old, built *tree.Node, path []string, key string, adopt adopter) *tree.Node {
	oldItems := old.Get(path...).Items()
	oldIndexes := map[string]int{}
	for i, item := range oldItems {
		oldIndexes[item.Get(key).Text()] = i
	}

	oldIndex := func(item *tree.Node) int {
		if i, ok := oldIndexes[item.Get(key).Text()]; ok {
			return i
		}
		return len(oldItems)
	}

	return built.Map(func(list *tree.Node) *tree.Node {
		items := slices.Clone(list.Items())
		slices.SortStableFunc(items, func(a, b *tree.Node) int { return oldIndex(a) - oldIndex(b) })

		for i, item := range items {
			var oldItem *tree.Node
			if at := oldIndex(item); at < len(oldItems) {
				oldItem = oldItems[at]
			}
			items[i] = adopt(oldItem, item)
		}

		return tree.ListOf(items...)
	}, path...)
}

// keepFields gives built the old value, or the lack of one, of each field that has the same effect.
func keepFields(old, built *tree.Node, sameEffect map[string]bool) *tree.Node {
	for name, same := range sameEffect {
		if same {
			built = built.Set(old.Get(name), name)
		}
	}
	return built.Sorted()
}

type fileAdopter struct {
	version      schema.Version
	unpackBudget int64
}

func (a *fileAdopter) adopt(old, built *tree.Node) *tree.Node {
	oldMode := cmp.Or(old.Get("mode"), tree.Int(int64(DefaultMode)))
	if a.version < 22 {
		oldMode = old.Get("mode")
		built = forVersion21(built)
	}

	appended := old.Get("append")
	appends := appended != nil && !ignition.IsZero(appended)
	if old == nil || appends {
		return built
	}

	return keepFields(old, built, map[string]bool{
		"contents":  a.sameContents(old.Get("contents"), built.Get("contents")),
		"mode":      tree.Equal(oldMode, built.Get("mode")),
		"user":      ownerOf(old.Get("user")) == ownerOf(built.Get("user")),
		"group":     ownerOf(old.Get("group")) == ownerOf(built.Get("group")),
		"overwrite": true, // a running node replaces the file either way
	})
}

func (a *fileAdopter) sameContents(old, built *tree.Node) bool {
	oldDigest, hashMatches, oldErr := ignition.Verify(old, &a.unpackBudget)
	newDigest, _, newErr := ignition.Verify(built, &a.unpackBudget)
	return oldErr == nil && newErr == nil && hashMatches && oldDigest == newDigest
}

// forVersion21 drops overwrite, which came with 2.2.0, and gives root by number,
// since 2.0.0 has no owner names.
func forVersion21(file *tree.Node) *tree.Node {
	file = file.Without("overwrite")
	for _, kind := range []string{"user", "group"} {
		if ownerOf(file.Get(kind)) == "0" {
			file = file.Set(tree.ObjectOf(tree.Field("id", tree.Int(0))), kind)
		}
	}
	return file
}

// ownerOf is an owner's number or name, with "0" for root however that is given.
func ownerOf(owner *tree.Node) string {
	name := cmp.Or(owner.Get("id"), owner.Get("name")).Text()
	if name == "" || name == "root" {
		return "0"
	}
	return name
}

func sameText(old, built *tree.Node) bool {
	oldText := ignition.NormalizeText(old.Get("contents").Text())
	newText := built.Get("contents").Text()

	return oldText == newText || isSameButaneUnit(oldText, newText)
}

func adoptUnit(old, built *tree.Node) *tree.Node {
	if old == nil {
		return built
	}

	built = adoptList(old, built, []string{"dropins"}, "name", func(old, built *tree.Node) *tree.Node {
		return keepFields(old, built, map[string]bool{"contents": sameText(old, built)})
	})

	// Writing a unit unmasks it, so mask: false adds nothing to contents.
	unmasksAnyway := built.Get("mask") == nil && built.Get("contents") != nil
	return keepFields(old, built, map[string]bool{
		"contents": sameText(old, built),
		"mask":     unmasksAnyway && !old.Get("mask").True(),
	})
}

// adoptUser keeps each old entry whose lines are all still wanted, and adds the rest.
func adoptUser(old, built *tree.Node) *tree.Node {
	lines := built.Get(ignition.KeysField).Texts()
	wanted := map[string]bool{}
	for _, line := range lines {
		wanted[line] = true
	}

	unwanted := func(line authkeys.Line) bool { return !wanted[line.Raw] }

	var entries []string
	keptEntries := map[string]bool{}
	keptLines := map[string]bool{}
	for _, entry := range old.Get(ignition.KeysField).Texts() {
		entryLines := authkeys.Lines(entry)
		if len(entryLines) == 0 || keptEntries[entry] || slices.ContainsFunc(entryLines, unwanted) {
			continue
		}

		entries = append(entries, entry)
		keptEntries[entry] = true
		for _, line := range entryLines {
			keptLines[line.Raw] = true
		}
	}

	newLines := slices.DeleteFunc(lines, func(line string) bool { return keptLines[line] })
	built = built.Set(tree.Strings(append(entries, newLines...)), ignition.KeysField)

	return keepFields(old, built, map[string]bool{
		"passwordHash": old.Get("passwordHash").Text() == built.Get("passwordHash").Text(),
	})
}
