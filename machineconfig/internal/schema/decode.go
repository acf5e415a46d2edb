package schema

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// TwiceAdvice is for a field that is given twice, perhaps in another case.
const TwiceAdvice = "is given twice, and only one counts; keep one"

type decoder struct {
	Report
	version Version
}

// Decode reads a value as the operator would. The result has the schema's names
// in the schema's order, and nothing null, empty, unknown or of the wrong type.
// List items keep their positions, so that paths into the result hold for the input.
func Decode(n *tree.Node, s *Shape, v Version, path string, report Report) *tree.Node {
	return decoder{report, v}.decode(n, s, path)
}

func (d decoder) decode(n *tree.Node, s *Shape, path string) *tree.Node {
	_, whole := n.Int()
	fraction := s.kind == tree.Number && !whole
	switch {
	case n.Kind() == tree.Null:
		return nil
	case n.Kind() != s.kind || fraction:
		d.wrongType(n, s, path)
		return nil
	case s.kind == tree.Object:
		return d.decodeObject(n, s, path)
	case s.kind == tree.List:
		return d.decodeList(n, s, path)
	case s.kind == tree.Number:
		return n.Whole()
	case !utf8.ValidString(n.Text()):
		d.Refuse(n, path, "is not UTF-8 text")
	}

	return n
}

func (d decoder) wrongType(n *tree.Node, s *Shape, path string) {
	switch {
	case s.advice != "" && (s.kind != tree.String || n.Kind() == tree.Object):
		d.Refuse(n, path, "%s", s.advice)
	case s.kind == tree.String && n.Kind() < tree.String:
		d.Refuse(n, path, "is %s, and must be a string; put it in quotes", n.Kind())
	default:
		d.Refuse(n, path, "is %s, and must be %s", n.Kind(), strings.Replace(s.kind.String(), "a number", "a whole number", 1))
	}
}

func (d decoder) decodeList(n *tree.Node, s *Shape, path string) *tree.Node {
	if len(n.Items()) == 0 {
		return nil
	}

	items := make([]*tree.Node, len(n.Items()))
	seen := map[string]int{}
	for i, raw := range n.Items() {
		at := index(path, i)
		items[i] = d.decode(raw, s.item, at)
		if items[i] == nil && raw.Kind() != tree.Null && raw.Kind() != s.item.kind {
			continue // reported, and left nil
		}

		if items[i] == nil && s.item.kind == tree.Object {
			items[i] = raw.WithMembers(nil)
		} else if items[i] == nil {
			items[i] = raw.WithText("")
		}

		key := s.keyOf(items[i])
		if first, ok := seen[key]; !ok {
			seen[key] = i
		} else if !s.repeats && d.version >= 30 {
			d.Refuse(raw, at, "repeats entry %d, and Ignition refuses duplicates", first)
		}
	}

	return n.WithItems(items)
}

func (d decoder) decodeObject(n *tree.Node, s *Shape, path string) *tree.Node {
	var members []tree.Member
	for _, f := range s.fields {
		if !f.in(d.version) {
			continue
		}

		all := n.All(f.name)
		if len(all) == 0 {
			continue
		}

		value := n.Get(f.name)
		if len(all) > 1 {
			d.Warn(all[1], path+"."+f.name, TwiceAdvice)
			value = JoinCaseVariants(n, f.name)
		}

		// Ignition reads partition number 0 as no number.
		value = d.decode(value, f.shape, path+"."+f.name)
		if value != nil && (f.name != "number" || value.Text() != "0") {
			members = append(members, tree.Field(f.name, value))
		}
	}

	for _, m := range n.Members() {
		known := slices.ContainsFunc(s.fields, func(f field) bool { return f.in(d.version) && strings.EqualFold(f.name, m.Name) })
		if !known && !isLeftover(m) {
			d.Add(Finding{false, m.Line, path + "." + SafeName(m.Name), d.whyIgnored(m.Name, s)})
		}
	}

	if len(members) == 0 && !s.present {
		return nil
	}

	return n.WithMembers(members)
}

func (f field) in(v Version) bool { return f.since <= v && v <= f.until }

// JoinCaseVariants is the object under name. It follows Go's decoder, which
// fills one struct from both "passwd" and "Passwd".
func JoinCaseVariants(n *tree.Node, name string) *tree.Node {
	winner := n.Get(name)
	if winner.Kind() != tree.Object {
		return winner
	}

	var members []tree.Member
	seen := map[string]bool{}
	for _, m := range slices.Backward(n.Members()) {
		if strings.EqualFold(m.Name, name) && !seen[m.Name] {
			seen[m.Name] = true
			if m.Value != winner {
				members = append(members, m.Value.Members()...)
			}
		}
	}

	return winner.WithMembers(append(members, winner.Members()...))
}

// isLeftover spots fields such as "networkd: {}", which lose nothing by being ignored.
func isLeftover(m tree.Member) bool {
	if m.Name == "filesystem" && m.Value.Text() == "root" {
		return true
	}

	hasContent := func(inner tree.Member) bool { return !isLeftover(inner) }
	return m.Value.Text() == "" && len(m.Value.Items()) == 0 && !slices.ContainsFunc(m.Value.Members(), hasContent)
}

func (d decoder) whyIgnored(name string, s *Shape) string {
	squeezed := strings.NewReplacer("_", "", "-", "").Replace(name)
	for _, f := range s.fields {
		switch {
		case !strings.EqualFold(f.name, squeezed):
		case f.in(d.version):
			return fmt.Sprintf("is Butane's spelling, which is ignored here; write %s", f.name)
		case f.since > d.version:
			return fmt.Sprintf("is ignored before Ignition %s", f.since)
		default:
			return "belongs to Ignition 2, and is ignored here"
		}
	}

	switch name {
	case "inline", "local":
		return "is Butane's, and is ignored here; give a data: URL as source"
	case "contents_local", "ssh_authorized_keys_local", "trees", "boot_device", "grub", "openshift", "variant", "with_mount_unit":
		return "is Butane's, and is ignored here"
	}

	return "is not a known field, and is ignored"
}
