package ignition

import (
	"cmp"
	"path"
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Upgrade is c in the shape of version 3, as the operator converts it. It keeps
// the operator's order too, which reverses the files and units of version 2.
func (c Config) Upgrade() *tree.Node {
	if c.Version >= 30 {
		return c.Node
	}

	config := withoutZeros(c.withDefaults()).Set(nil, "storage", "filesystems")
	config = config.Set(config.Get("ignition", "config", "append"), "ignition", "config", "merge")
	if users := config.Get("passwd", "users").Items(); len(users) > 0 {
		var keys []*tree.Node
		for _, user := range slices.Backward(users) {
			if user.Get("name").Text() == "core" {
				keys = append(keys, user.Get(KeysField).Items()...)
			}
		}

		core := users[len(users)-1].Set(tree.ListOf(distinct(keys, "")...), KeysField)
		config = config.Set(tree.ListOf(core.Set(tree.Str("core"), "name")), "passwd", "users")
	}

	for _, list := range NodeLists {
		config = config.Map(func(entry *tree.Node) *tree.Node {
			return entry.Set(tree.Str(path.Clean(entry.Get("path").Text())), "path")
		}, "storage", list, tree.Each)
	}

	return config.Map(upgradeFiles, "storage", "files").Map(upgradeUnits, "systemd", "units")
}

// withDefaults writes out what versions before 2.2 cannot leave unset.
func (c Config) withDefaults() *tree.Node {
	config := c.Node
	fill := func(list string, value *tree.Node, field ...string) {
		config = config.Map(func(entry *tree.Node) *tree.Node {
			return entry.Set(cmp.Or(entry.Get(field...), value), field...)
		}, "storage", list, tree.Each)
	}

	if c.Version <= 21 {
		fill("files", tree.Int(0), "mode")
		fill("directories", tree.Int(0), "mode")
	}

	if c.Version == 20 {
		fill("files", tree.Int(0), "user", "id")
		fill("files", tree.Int(0), "group", "id")
		config = config.Map(func(hash *tree.Node) *tree.Node {
			if IsZero(hash) { // there, empty is unset
				return nil
			}
			return hash
		}, "passwd", "users", tree.Each, "passwordHash")
	}

	return config
}

func upgradeFiles(list *tree.Node) *tree.Node {
	files := slices.Clone(list.Items())
	slices.Reverse(files)
	files = distinct(files, "path")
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

	units = distinct(units, "name")
	for i, unit := range units {
		if unit.Get("enable").True() && unit.Get("enabled") == nil {
			unit = unit.Set(tree.Flag(true), "enabled")
		}
		units[i] = unit.Set(tree.ListOf(distinct(dropIns[unit.Get("name").Text()], "name")...), "dropins")
	}

	return list.WithItems(units)
}

// distinct keeps the first item with each value of a field, or of each string.
func distinct(items []*tree.Node, field string) []*tree.Node {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item *tree.Node) bool {
		key := cmp.Or(item.Get(field), item).Text()
		was := seen[key]
		seen[key] = true
		return was
	})
}

// IsZero reports whether n is "" or false, which version 2 cannot tell from unset.
func IsZero(n *tree.Node) bool {
	return n.Kind() == tree.String && n.Text() == "" || n.Kind() == tree.Bool && !n.True()
}

// withoutZeros drops "" and false where Ignition 2 cannot tell them from unset.
func withoutZeros(n *tree.Node) *tree.Node {
	switch n.Kind() {
	case tree.List:
		var items []*tree.Node
		for _, item := range n.Items() {
			item = withoutZeros(item)
			if item != nil {
				items = append(items, item)
			}
		}

		return tree.ListOf(items...)
	case tree.Object:
		var members []tree.Member
		for _, m := range n.Members() {
			if !IsZero(m.Value) || m.Name == "enabled" || m.Name == "overwrite" || m.Name == "passwordHash" {
				members = append(members, tree.Field(m.Name, withoutZeros(m.Value)))
			}
		}
		return tree.ObjectOf(members...)
	}
	return n
}
