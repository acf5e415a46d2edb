package machineconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// An Action is what happens to the subject of a Change.
type Action string

// The actions.
const (
	Added   Action = "add"
	Removed Action = "remove"
	Changed Action = "change"
)

// A Change is one difference that nodes would see. It holds no file contents or hashes.
type Change struct {
	Action Action
	// Subject is "key", "password hash", "user", "file", "unit", "kernel arguments",
	// "extensions", "kernel type", "FIPS", "OS image", "extensions image" or "section".
	Subject string
	// Name is a key's fingerprint, a file's path, or the name of a unit, user or
	// section. It is empty for the other subjects, and when only the order differs.
	Name string
	// Detail is for people: a key's comment, the fields that differ, or the old and new value.
	Detail     string
	Disruption Disruption
}

func (c Change) String() string {
	s := strings.TrimSpace(fmt.Sprintf("%s %s %s", c.Action, c.Subject, c.Name))
	if c.Detail != "" {
		s += " (" + c.Detail + ")"
	}
	if c.Disruption != NoDisruption {
		s += ": " + string(c.Disruption)
	}
	return text.Printable(s)
}

const (
	subjectKey     = "key"
	subjectHash    = "password hash"
	subjectUser    = "user"
	subjectFile    = "file"
	subjectUnit    = "unit"
	subjectSection = "section"
	subjectImages  = "extensions image"
	orderDetail    = "order"
)

// diff compares two rendered specs by structure, as nodes do.
func diff(before, after *tree.Node) []Change {
	was, now := before.Get("config"), after.Get("config")
	changes := slices.Concat(
		diffUsers(was.Get("passwd", "users"), now.Get("passwd", "users")),
		diffLists(subjectFile, "path", was.Get("storage", "files"), now.Get("storage", "files")),
		diffUnits(was.Get("systemd", "units"), now.Get("systemd", "units")))
	for _, names := range slices.Concat(fixedSections, uncheckedSections) {
		if a, b := was.Get(names...), now.Get(names...); !tree.Equal(a, b) {
			changes = append(changes, Change{Action: actionOf(a, b), Subject: subjectSection, Name: strings.Join(names, ".")})
		}
	}
	for _, f := range [][2]string{
		{"kernelArguments", "kernel arguments"}, {"extensions", "extensions"}, {"kernelType", "kernel type"},
		{"fips", "FIPS"}, {"osImageURL", "OS image"}, {"baseOSExtensionsContainerImage", subjectImages},
	} {
		if a, b := before.Get(f[0]), after.Get(f[0]); !tree.Equal(a, b) {
			changes = append(changes, Change{Action: Changed, Subject: f[1], Detail: describe(a, b)})
		}
	}
	return changes
}

func actionOf(before, after *tree.Node) Action {
	switch {
	case before == nil:
		return Added
	case after == nil:
		return Removed
	}
	return Changed
}

func describe(before, after *tree.Node) string {
	if before.Kind() != tree.List && after.Kind() != tree.List {
		return cmp.Or(before.Text(), "unset") + " to " + cmp.Or(after.Text(), "unset")
	}
	var words []string
	for _, s := range missingFrom(after.Texts(), before.Texts()) {
		words = append(words, "-"+s)
	}
	for _, s := range missingFrom(before.Texts(), after.Texts()) {
		words = append(words, "+"+s)
	}
	return cmp.Or(strings.Join(words, " "), "order or repeats")
}

// missingFrom is each of values that have lacks, once.
func missingFrom(have, values []string) []string {
	seen := make(map[string]bool, len(have))
	for _, s := range have {
		seen[s] = true
	}
	var missing []string
	for _, s := range values {
		if !seen[s] {
			seen[s] = true
			missing = append(missing, s)
		}
	}
	return missing
}

// pairs yields the items of two lists by key, nil where a list lacks one.
func pairs(key string, before, after *tree.Node, f func(name string, was, now *tree.Node)) {
	old := make(map[string]*tree.Node, len(before.Items()))
	for _, item := range before.Items() {
		old[item.Get(key).Text()] = item
	}
	for _, item := range after.Items() {
		name := item.Get(key).Text()
		f(name, old[name], item)
		delete(old, name)
	}
	for _, item := range before.Items() {
		if name := item.Get(key).Text(); old[name] != nil {
			f(name, item, nil)
		}
	}
}

func diffLists(subject, key string, before, after *tree.Node) []Change {
	var changes []Change
	pairs(key, before, after, func(name string, was, now *tree.Node) {
		if tree.Equal(was, now) {
			return
		}
		c := Change{Action: actionOf(was, now), Subject: subject, Name: name}
		if c.Action == Changed {
			c.Detail = strings.Join(differingFields(was, now, ""), ", ")
			if c.Detail == "contents.source" && sameBytes(was, now) {
				c.Detail = "same bytes, encoded anew"
			}
		}
		changes = append(changes, c)
	})
	return changes
}

func sameBytes(a, b *tree.Node) bool {
	x, problemX := ignition.DataURL(a.Get("contents", "source").Text())
	y, problemY := ignition.DataURL(b.Get("contents", "source").Text())
	return problemX+problemY == "" && slices.Equal(x, y)
}

func differingFields(a, b *tree.Node, prefix string) []string {
	var names, out []string
	for _, m := range slices.Concat(a.Members(), b.Members()) {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch x, y := a.Get(name), b.Get(name); {
		case tree.Equal(x, y):
		case x.Kind() == tree.Object || y.Kind() == tree.Object:
			out = append(out, differingFields(x, y, prefix+name+".")...)
		default:
			out = append(out, prefix+name)
		}
	}
	return out
}

func diffUnits(before, after *tree.Node) []Change {
	changes := diffLists(subjectUnit, "name", before, after)
	if changes == nil && !tree.Equal(before, after) {
		return []Change{{Action: Changed, Subject: subjectUnit, Detail: orderDetail}}
	}
	return changes
}

func diffUsers(before, after *tree.Node) []Change {
	var changes []Change
	pairs("name", before, after, func(name string, was, now *tree.Node) {
		found := len(changes)
		if name == coreUser {
			changes = append(changes, diffKeys(was.Get(keysField), now.Get(keysField))...)
			if a, b := was.Get("passwordHash"), now.Get("passwordHash"); !tree.Equal(a, b) {
				changes = append(changes, Change{Action: actionOf(a, b), Subject: subjectHash})
			}
		}
		fields := differingFields(was, now, "")
		if len(changes) > found {
			fields = missingFrom([]string{"name", "passwordHash", keysField}, fields)
		}
		if len(fields) > 0 {
			detail := strings.Join(missingFrom([]string{"name"}, fields), ", ")
			changes = append(changes, Change{Action: actionOf(was, now), Subject: subjectUser, Name: name, Detail: detail})
		}
	})
	return changes
}

// diffKeys tells a revoked key from one that only changed its comment or options.
func diffKeys(before, after *tree.Node) []Change {
	if tree.Equal(before, after) {
		return nil
	}
	type history struct {
		authkeys.Key
		lines [2][]string
	}
	var order []*history
	byIdentity := map[string]*history{}
	for side, list := range []*tree.Node{before, after} {
		for _, entry := range list.Items() {
			for _, k := range authkeys.Lines(entry.Text()) {
				h := byIdentity[k.Identity()]
				if h == nil {
					h = &history{}
					byIdentity[k.Identity()], order = h, append(order, h)
				}
				h.Key, h.lines[side] = k.Key, append(h.lines[side], k.Raw)
			}
		}
	}
	var changes []Change
	for _, h := range order {
		c := Change{Action: Changed, Subject: subjectKey, Name: h.Fingerprint, Detail: h.Comment}
		if h.Problem != "" {
			c.Detail = "a bad line"
		}
		switch was, now := h.lines[0], h.lines[1]; {
		case was == nil:
			c.Action = Added
		case now == nil:
			c.Action = Removed
		case missingFrom(was, now) == nil && missingFrom(now, was) == nil:
			continue
		}
		changes = append(changes, c)
	}
	if changes == nil {
		return []Change{{Action: Changed, Subject: subjectKey, Detail: orderDetail}}
	}
	return changes
}

// Pending is what a config that the operator rendered still lacks of the pool, or
// has beyond it. It is empty once the operator has picked up every edit. Order,
// and the defaults that vary between releases, do not count.
func (p Pool) Pending(rendered *MachineConfig) []Change {
	have, want := comparableSpec(rendered), comparableSpec(p.Rendered)
	for _, name := range []string{"osImageURL", "baseOSExtensionsContainerImage"} {
		if want.Get(name) == nil { // the release's own image
			have = have.Set(nil, name)
		}
	}
	return slices.DeleteFunc(diff(have, want), func(c Change) bool { return c.Name == "" && c.Detail == orderDetail })
}

func comparableSpec(m *MachineConfig) *tree.Node {
	c := checker{release: newest, inPool: true}
	spec := render([]part{{spec: c.manifest(m.root())}}, newest)
	for _, names := range slices.Concat(fixedSections, uncheckedSections) {
		spec = spec.Map(withoutDefaults, append([]string{"config"}, names...)...)
	}
	// Ignition loses this field when it lifts a config from 3.4 to 3.5.
	spec = spec.Map(remove, "config", "storage", "luks", tree.Each, "clevis", "tang", tree.Each, "advertisement")
	return spec.Set(schema.Merge(schema.Set, []*tree.Node{spec.Get("kernelArguments")}), "kernelArguments")
}

// withoutDefaults drops empty values, which the operator's types add and remove as they go.
func withoutDefaults(n *tree.Node) *tree.Node {
	n = n.Map(withoutDefaults, tree.Each)
	for _, m := range n.Members() {
		n = n.Map(withoutDefaults, m.Name)
	}
	if len(n.Items())+len(n.Members()) == 0 && slices.Contains([]string{"", "0", "false"}, n.Text()) {
		return nil
	}
	return n
}
