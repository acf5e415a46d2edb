package machineconfig

import (
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Unit is a systemd unit. Leave Contents out to change one that the node has.
// Contents lose a byte order mark and CRLF line ends.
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

func (u Unit) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("contents", tree.OptionalStr(u.Contents.text())),
		tree.Field("dropins", encodeAll(u.DropIns, DropIn.encode)),
		tree.Field("enabled", tree.OptionalFlag(u.Enabled)),
		tree.Field("mask", tree.OptionalFlag(u.Mask)),
		tree.Field("name", tree.Str(u.Name)))
}

func (d DropIn) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("contents", tree.OptionalStr(d.Contents.text())),
		tree.Field("name", tree.Str(d.Name)))
}

// encodeUnits lists the generated units first. A unit of the same name is merged into one of those.
func encodeUnits(generated []*tree.Node, units []Unit) *tree.Node {
	items := slices.Clone(generated)
	amended := map[string]bool{}

	for _, u := range units {
		i := slices.IndexFunc(generated, func(g *tree.Node) bool { return g.Get("name").Text() == u.Name })
		if i < 0 || amended[u.Name] { // validation reports the repeat
			items = append(items, u.encode())
			continue
		}

		for _, field := range u.encode().Members() {
			items[i] = items[i].Set(field.Value, field.Name).Sorted()
		}

		amended[u.Name] = true
	}

	return tree.ListOf(items...)
}
