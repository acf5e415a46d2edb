package machineconfig

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// An adoption is the config that a Builder replaces. Without one it is empty,
// and changes nothing.
type adoption struct {
	spec    *tree.Node // as written
	config  ignition.Config
	version string // empty unless the operator reads it
}

func existing(m *MachineConfig) adoption {
	a := adoption{spec: m.root().Get("spec")}
	if _, ok := ignition.Version(m.IgnitionVersion()); ok {
		a.config, a.version = ignition.Decode(a.spec.Get("config"), nil), m.IgnitionVersion()
	}
	return a
}

// respell gives a built spec the old spelling of all that has the same effect.
func (a adoption) respell(spec *tree.Node, version string) *tree.Node {
	// A node splits kernel arguments at spaces, and installs extensions as a set.
	words := func(list *tree.Node) []string { return kernelWord.FindAllString(strings.Join(list.Texts(), " "), -1) }
	set := func(list *tree.Node) []string { return slices.Compact(slices.Sorted(slices.Values(list.Texts()))) }
	for name, effect := range map[string]func(*tree.Node) []string{"kernelArguments": words, "extensions": set} {
		if old := a.spec.Get(name); spec.Get(name) != nil && slices.Equal(effect(old), effect(spec.Get(name))) {
			spec = spec.Set(tree.Strings(old.Texts()), name)
		}
	}
	if a.version == "" {
		return spec
	}
	if spec.Get("config") == nil {
		return sorted(spec.Set(tree.Str(version), "config", "ignition", "version"))
	}
	return spec.Map(a.respellConfig, "config")
}

var kernelWord = regexp.MustCompile(`(?:"[^"]*"|\S)+`)

func (a adoption) respellConfig(config *tree.Node) *tree.Node {
	version, _ := ignition.Version(config.Get("ignition", "version").Text())
	old := a.config.Node
	switch {
	case version >= 30 && a.config.Version < 30:
		// What the nodes run is the operator's conversion, less the fields that it drops.
		old = ignition.Merge([]*tree.Node{a.config.Upgrade()})
	case version < 30 && version != a.config.Version:
		return config
	}
	budget := int64(2 * maxUnpacked)
	file := func(old, built *tree.Node) *tree.Node { return respellFile(old, built, version, &budget) }
	for _, list := range []struct {
		section, name, key string
		respell            func(old, built *tree.Node) *tree.Node
	}{
		{"passwd", "users", "name", respellUser}, {"storage", "files", "path", file}, {"systemd", "units", "name", respellUnit},
	} {
		config = config.Map(func(built *tree.Node) *tree.Node {
			return respellList(old.Get(list.section, list.name), built, list.key, list.respell)
		}, list.section, list.name)
	}
	return config
}

// respellList keeps the old order, and puts new entries last. An entry that the
// old list lacks is respelled against nil.
func respellList(old, built *tree.Node, key string, respell func(old, built *tree.Node) *tree.Node) *tree.Node {
	place := map[string]int{}
	for i, entry := range old.Items() {
		place[entry.Get(key).Text()] = i - len(old.Items())
	}
	items := slices.Clone(built.Items())
	slices.SortStableFunc(items, func(a, b *tree.Node) int { return place[a.Get(key).Text()] - place[b.Get(key).Text()] })
	for i, entry := range items {
		var was *tree.Node
		if at, ok := place[entry.Get(key).Text()]; ok {
			was = old.Items()[at+len(old.Items())]
		}
		items[i] = respell(was, entry)
	}
	return tree.ListOf(items...)
}

// keep is built with old's value, or its lack of one, for each field that is the same.
func keep(old, built *tree.Node, same map[string]bool) *tree.Node {
	for name, is := range same {
		if is {
			built = built.Set(old.Get(name), name)
		}
	}
	return sorted(built)
}

// sorted has an object's fields in the API server's order.
func sorted(object *tree.Node) *tree.Node {
	members := slices.Clone(object.Members())
	slices.SortFunc(members, func(a, b tree.Member) int { return strings.Compare(a.Name, b.Name) })
	return tree.ObjectOf(members...)
}

func respellFile(old, built *tree.Node, version schema.Version, budget *int64) *tree.Node {
	defaultMode := tree.Int(0o644)
	if version < 22 { // these have no overwrite, and 2.0.0 no owner names
		defaultMode, built = tree.Int(0), built.Set(nil, "overwrite")
		for _, who := range []string{"user", "group"} {
			if ownerOf(built.Get(who)) == "0" {
				built = built.Set(tree.ObjectOf(tree.Field("id", tree.Int(0))), who)
			}
		}
	}
	if appended := old.Get("append"); old == nil || appended != nil && !ignition.IsZero(appended) {
		return built
	}
	was, intact, oldErr := ignition.Verify(old.Get("contents"), budget)
	now, _, newErr := ignition.Verify(built.Get("contents"), budget)
	return keep(old, built, map[string]bool{
		"contents":  oldErr == nil && newErr == nil && intact && was == now,
		"mode":      tree.Equal(cmp.Or(old.Get("mode"), defaultMode), built.Get("mode")),
		"user":      ownerOf(old.Get("user")) == ownerOf(built.Get("user")),
		"group":     ownerOf(old.Get("group")) == ownerOf(built.Get("group")),
		"overwrite": true, // a running node replaces the file either way
	})
}

// ownerOf is an owner's number or name, with "0" for root however that is given.
func ownerOf(n *tree.Node) string {
	if who := cmp.Or(n.Get("id"), n.Get("name")).Text(); who != "" && who != "root" {
		return who
	}
	return "0"
}

func sameText(old, built *tree.Node) bool {
	return Text(old.Get("contents").Text()).text() == built.Get("contents").Text()
}

func respellUnit(old, built *tree.Node) *tree.Node {
	if old == nil {
		return built
	}
	built = built.Map(func(dropIns *tree.Node) *tree.Node {
		return respellList(old.Get("dropins"), dropIns, "name", func(old, built *tree.Node) *tree.Node {
			return keep(old, built, map[string]bool{"contents": sameText(old, built)})
		})
	}, "dropins")
	return keep(old, built, map[string]bool{
		"contents": sameText(old, built),
		// Writing a unit unmasks it.
		"mask": built.Get("mask") == nil && !old.Get("mask").True() && built.Get("contents") != nil,
	})
}

// respellUser keeps each old entry whose lines are all still wanted, and adds the rest.
func respellUser(old, built *tree.Node) *tree.Node {
	wanted, held := map[string]bool{}, map[string]bool{}
	for _, line := range built.Get(keysField).Texts() {
		wanted[line] = true
	}
	var entries []string
	kept := map[string]bool{}
	for _, entry := range old.Get(keysField).Texts() {
		lines := authkeys.Lines(entry)
		if len(lines) == 0 || kept[entry] || slices.ContainsFunc(lines, func(l authkeys.Line) bool { return !wanted[l.Raw] }) {
			continue
		}
		entries, kept[entry] = append(entries, entry), true
		for _, l := range lines {
			held[l.Raw] = true
		}
	}
	entries = append(entries, slices.DeleteFunc(built.Get(keysField).Texts(), func(line string) bool { return held[line] })...)
	return keep(old, built.Set(tree.Strings(entries), keysField), map[string]bool{
		"passwordHash": old.Get("passwordHash").Text() == built.Get("passwordHash").Text(),
	})
}
