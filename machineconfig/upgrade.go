package machineconfig

import (
	"path"
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// upgrade turns a decoded Ignition 2 config into version 3, as the operator does.
// It keeps the operator's order too, which reverses files and units.
func upgrade(config *tree.Node) *tree.Node {
	config = withoutZeros(config)
	if users := config.Get("passwd", "users").Items(); len(users) > 0 {
		var keys []*tree.Node
		for _, user := range slices.Backward(users) {
			if isCore(user) {
				keys = append(keys, user.Get(keysField).Items()...)
			}
		}
		core := users[len(users)-1].Set(tree.ListOf(distinct(keys, aSet)...), keysField)
		config = config.Set(tree.ListOf(core.Set(tree.Str(coreUser), "name")), "passwd", "users")
	}
	for _, list := range storageShape.rivals {
		config = config.Map(func(entry *tree.Node) *tree.Node {
			return entry.Set(tree.Str(path.Clean(entry.Get("path").Text())), "path")
		}, "storage", list, tree.Each)
	}
	return config.Map(upgradeFiles, "storage", "files").Map(upgradeUnits, "systemd", "units")
}

func upgradeFiles(list *tree.Node) *tree.Node {
	files := slices.Clone(list.Items())
	slices.Reverse(files)
	files = distinct(files, listOf(nil, "path"))
	for i, file := range files {
		if file.Get("contents", "source") == nil {
			file = file.Set(tree.Str(""), "contents", "source")
		}
		if file.Get("append").True() {
			file = file.Set(tree.ListOf(file.Get("contents")), "append").Set(nil, "contents").Set(tree.Flag(false), "overwrite")
		} else if file.Get("overwrite") == nil {
			file = file.Set(tree.Flag(true), "overwrite")
		}
		files[i] = file
	}
	return list.WithItems(files)
}

// upgradeUnits keeps the last unit of each name, with the drop-ins of them all.
func upgradeUnits(list *tree.Node) *tree.Node {
	units := slices.Clone(list.Items())
	slices.Reverse(units)
	dropIns := map[string][]*tree.Node{}
	for _, unit := range units {
		name := unit.Get("name").Text()
		dropIns[name] = append(dropIns[name], unit.Get("dropins").Items()...)
	}
	byName := listOf(nil, "name")
	units = distinct(units, byName)
	for i, unit := range units {
		if unit.Get("enable").True() && unit.Get("enabled") == nil {
			unit = unit.Set(tree.Flag(true), "enabled")
		}
		units[i] = unit.Set(tree.ListOf(distinct(dropIns[unit.Get("name").Text()], byName)...), "dropins")
	}
	return list.WithItems(units)
}

// distinct keeps the first item of each key.
func distinct(items []*tree.Node, list *shape) []*tree.Node {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item *tree.Node) bool {
		key := list.keyOf(item)
		was := seen[key]
		seen[key] = true
		return was
	})
}

func isZero(n *tree.Node) bool {
	return n.Kind() == tree.String && n.Text() == "" || n.Kind() == tree.Bool && !n.True()
}

// withoutZeros drops "" and false where Ignition 2 cannot tell them from unset.
func withoutZeros(n *tree.Node) *tree.Node {
	switch n.Kind() {
	case tree.List:
		var items []*tree.Node
		for _, item := range n.Items() {
			if item = withoutZeros(item); item != nil {
				items = append(items, item)
			}
		}
		return tree.ListOf(items...)
	case tree.Object:
		var members []tree.Member
		for _, m := range n.Members() {
			if !isZero(m.Value) || m.Name == "enabled" || m.Name == "overwrite" || m.Name == "passwordHash" {
				members = append(members, tree.Field(m.Name, withoutZeros(m.Value)))
			}
		}
		return tree.ObjectOf(members...)
	}
	return n
}
