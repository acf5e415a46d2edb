package machineconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const twiceAdvice = "is given twice, and only one counts; keep one"

// decode reads a value as the operator would. The result has the schema's names
// in the schema's order, and nothing null, empty, unknown or of the wrong type.
// List items keep their positions, so that paths into the result hold for the input.
func (c *checker) decode(n *tree.Node, s *shape, path string) *tree.Node {
	_, whole := n.Int()
	switch {
	case n.Kind() == tree.Null:
		return nil
	case n.Kind() != s.kind || s.kind == tree.Number && !whole:
		c.wrongType(n, s, path)
		return nil
	case s.kind == tree.Object:
		return c.decodeObject(n, s, path)
	case s.kind == tree.List:
		return c.decodeList(n, s, path)
	case !utf8.ValidString(n.Text()):
		c.add(Refused, n, path, "is not UTF-8 text")
	}
	return n
}

func (c *checker) wrongType(n *tree.Node, s *shape, path string) {
	switch {
	case s.kind == tree.String && n.Kind() == tree.Object && strings.Contains(path, keysField):
		c.add(Refused, n, path, mapAdvice)
	case s.kind == tree.String && n.Kind() < tree.String:
		c.add(Refused, n, path, "is %s, and must be a string; put it in quotes", n.Kind())
	case strings.HasSuffix(path, ".mode"):
		c.add(Refused, n, path, "must be a whole number; write it like 0644, without quotes")
	default:
		c.add(Refused, n, path, "is %s, and must be %s", n.Kind(), strings.Replace(s.kind.String(), "a number", "a whole number", 1))
	}
}

func (c *checker) decodeList(n *tree.Node, s *shape, path string) *tree.Node {
	if len(n.Items()) == 0 {
		return nil
	}
	items := make([]*tree.Node, len(n.Items()))
	seen := map[string]int{}
	for i, raw := range n.Items() {
		at := index(path, i)
		items[i] = c.decode(raw, s.item, at)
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
		} else if !s.repeats && c.version >= 30 {
			c.add(Refused, raw, at, "repeats entry %d, and Ignition refuses duplicates", first)
		} else if s.key == "path" {
			c.add(Suspect, raw, at, "repeats the path of entry %d, and only the last counts", first)
		}
	}
	return n.WithItems(items)
}

func (c *checker) decodeObject(n *tree.Node, s *shape, path string) *tree.Node {
	var members []tree.Member
	for _, f := range s.fields {
		if !f.in(c.version) {
			continue
		}
		all := n.All(f.name)
		if len(all) == 0 {
			continue
		}
		value := n.Get(f.name)
		if len(all) > 1 {
			c.add(Suspect, all[1], path+"."+f.name, twiceAdvice)
			value = joinSpellings(n, f.name)
		}
		// Ignition reads partition number 0 as no number.
		if value = c.decode(value, f.shape, path+"."+f.name); value != nil && (f.name != "number" || value.Text() != "0") {
			members = append(members, tree.Field(f.name, value))
		}
	}
	for _, m := range n.Members() {
		known := slices.ContainsFunc(s.fields, func(f field) bool { return f.in(c.version) && strings.EqualFold(f.name, m.Name) })
		if !known && !isLeftover(m) {
			c.addAt(Suspect, m.Line, path+"."+shown(m.Name), c.whyIgnored(m.Name, s))
		}
	}
	if len(members) == 0 {
		return nil
	}
	return n.WithMembers(members)
}

func (f field) in(v version) bool { return f.since <= v && v <= f.until }

// joinSpellings follows Go's decoder, which fills one struct from both "passwd" and "Passwd".
func joinSpellings(n *tree.Node, name string) *tree.Node {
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
	n := m.Value
	return m.Name == "filesystem" && n.Text() == "root" || n.Text() == "" && len(n.Items()) == 0 &&
		!slices.ContainsFunc(n.Members(), func(inner tree.Member) bool { return !isLeftover(inner) })
}

func (c *checker) whyIgnored(name string, s *shape) string {
	squeezed := strings.NewReplacer("_", "", "-", "").Replace(name)
	for _, f := range s.fields {
		switch {
		case !strings.EqualFold(f.name, squeezed):
		case f.in(c.version):
			return fmt.Sprintf("is Butane's spelling, which is ignored here; write %s", f.name)
		case f.since > c.version:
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

var showable = regexp.MustCompile(`^[\w./@-]{1,253}$`)

// shown is a name for a message, unless it is odd enough to be misplaced content.
func shown(name string) string {
	if showable.MatchString(name) {
		return name
	}
	return "(…)"
}

func index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
