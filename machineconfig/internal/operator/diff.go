package operator

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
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

// A Subject is the kind of thing that a Change concerns.
type Subject string

const (
	subjectKey             Subject = "key"
	subjectPasswordHash    Subject = "password hash"
	subjectUser            Subject = "user"
	subjectFile            Subject = "file"
	subjectUnit            Subject = "unit"
	subjectSection         Subject = "section"
	subjectExtensionsImage Subject = "extensions image"
)

var specSubjects = []struct {
	field   string
	subject Subject
}{
	{"kernelArguments", "kernel arguments"},
	{"extensions", "extensions"},
	{"kernelType", "kernel type"},
	{"fips", "FIPS"},
	{"osImageURL", "OS image"},
	{"baseOSExtensionsContainerImage", subjectExtensionsImage},
}

// A Change is one difference that nodes would see. machineconfig.Change documents its fields.
type Change struct {
	Action     Action
	Subject    Subject
	Name       string
	Detail     string
	Disruption Disruption

	orderOnly bool // the same keys or units, in another order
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

func reordered(subject Subject) []Change {
	return []Change{{Action: Changed, Subject: subject, Detail: "order", orderOnly: true}}
}

// diff compares two rendered specs by structure, as nodes do.
func diff(before, after *tree.Node) []Change {
	oldConfig := before.Get("config")
	newConfig := after.Get("config")

	changes := slices.Concat(
		diffUsers(oldConfig.Get("passwd", "users"), newConfig.Get("passwd", "users")),
		diffLists(subjectFile, "path", oldConfig.Get("storage", "files"), newConfig.Get("storage", "files")),
		diffUnits(oldConfig.Get("systemd", "units"), newConfig.Get("systemd", "units")))

	for _, section := range firstBootSections {
		old := oldConfig.Get(section...)
		current := newConfig.Get(section...)
		if !tree.Equal(old, current) {
			changes = append(changes, Change{Action: actionOf(old, current), Subject: subjectSection, Name: strings.Join(section, ".")})
		}
	}

	for _, s := range specSubjects {
		old := before.Get(s.field)
		current := after.Get(s.field)
		if !tree.Equal(old, current) {
			changes = append(changes, Change{Action: Changed, Subject: s.subject, Detail: describeValues(old, current)})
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

func describeValues(before, after *tree.Node) string {
	if before.Kind() != tree.List && after.Kind() != tree.List {
		return cmp.Or(before.Text(), "unset") + " to " + cmp.Or(after.Text(), "unset")
	}

	var words []string
	for _, s := range difference(before.Texts(), after.Texts()) {
		words = append(words, "-"+s)
	}

	for _, s := range difference(after.Texts(), before.Texts()) {
		words = append(words, "+"+s)
	}

	return cmp.Or(strings.Join(words, " "), "order or repeats")
}

// difference returns each of values that is not in others, once.
func difference(values, others []string) []string {
	seen := make(map[string]bool, len(others))
	for _, s := range others {
		seen[s] = true
	}

	var rest []string
	for _, s := range values {
		if !seen[s] {
			seen[s] = true
			rest = append(rest, s)
		}
	}

	return rest
}

// A pair is an item of a list before and after a change. One side may be nil.
type pair struct {
	name          string
	before, after *tree.Node
}

// pairsByField matches the items of two lists by one of their fields.
func pairsByField(field string, before, after *tree.Node) iter.Seq[pair] {
	return func(yield func(pair) bool) {
		unmatched := make(map[string]*tree.Node, len(before.Items()))
		for _, item := range before.Items() {
			unmatched[item.Get(field).Text()] = item
		}

		for _, item := range after.Items() {
			name := item.Get(field).Text()
			if !yield(pair{name, unmatched[name], item}) {
				return
			}
			delete(unmatched, name)
		}

		for _, item := range before.Items() {
			name := item.Get(field).Text()
			if unmatched[name] != nil && !yield(pair{name, item, nil}) {
				return
			}
		}
	}
}

func diffLists(subject Subject, field string, before, after *tree.Node) []Change {
	var changes []Change
	for p := range pairsByField(field, before, after) {
		if tree.Equal(p.before, p.after) {
			continue
		}

		change := Change{Action: actionOf(p.before, p.after), Subject: subject, Name: p.name}
		if change.Action == Changed {
			change.Detail = describeFields(p.before, p.after)
		}

		changes = append(changes, change)
	}

	return changes
}

func describeFields(before, after *tree.Node) string {
	fields := differingFields(before, after, "")
	if slices.Equal(fields, []string{"contents.source"}) && sameBytes(before, after) {
		return "same bytes, encoded anew"
	}
	return strings.Join(fields, ", ")
}

func sameBytes(a, b *tree.Node) bool {
	dataA, problemA := ignition.DataURL(a.Get("contents", "source").Text())
	dataB, problemB := ignition.DataURL(b.Get("contents", "source").Text())
	return problemA == "" && problemB == "" && slices.Equal(dataA, dataB)
}

func differingFields(a, b *tree.Node, prefix string) []string {
	var fields []string
	for _, name := range tree.FieldNames(a, b) {
		valueA := a.Get(name)
		valueB := b.Get(name)

		switch {
		case tree.Equal(valueA, valueB):
		case valueA.Kind() == tree.Object || valueB.Kind() == tree.Object:
			fields = append(fields, differingFields(valueA, valueB, prefix+name+".")...)
		default:
			fields = append(fields, prefix+name)
		}
	}

	return fields
}

func diffUnits(before, after *tree.Node) []Change {
	changes := diffLists(subjectUnit, "name", before, after)
	if changes == nil && !tree.Equal(before, after) {
		return reordered(subjectUnit)
	}
	return changes
}

func diffUsers(before, after *tree.Node) []Change {
	var changes []Change
	for user := range pairsByField("name", before, after) {
		fields := differingFields(user.before, user.after, "")

		if user.name == keyset.CoreUser {
			credentials := diffCredentials(user.before, user.after)
			if len(credentials) > 0 {
				changes = append(changes, credentials...)
				fields = difference(fields, mutableUserFields)
			}
		}

		if len(fields) > 0 {
			detail := strings.Join(difference(fields, []string{"name"}), ", ")
			changes = append(changes, Change{Action: actionOf(user.before, user.after), Subject: subjectUser, Name: user.name, Detail: detail})
		}
	}

	return changes
}

func diffCredentials(before, after *tree.Node) []Change {
	changes := diffKeys(before.Get(ignition.KeysField), after.Get(ignition.KeysField))

	oldHash := before.Get("passwordHash")
	newHash := after.Get("passwordHash")
	if !tree.Equal(oldHash, newHash) {
		changes = append(changes, Change{Action: actionOf(oldHash, newHash), Subject: subjectPasswordHash})
	}

	return changes
}

// diffKeys tells a revoked key from one that only changed its comment or options.
func diffKeys(before, after *tree.Node) []Change {
	if tree.Equal(before, after) {
		return nil
	}

	var identities []string
	latest := map[string]authkeys.Key{}
	linesByKey := func(list *tree.Node) map[string][]string {
		lines := map[string][]string{}
		for _, entry := range list.Items() {
			for _, line := range authkeys.Lines(entry.Text()) {
				identities = append(identities, line.Identity())
				latest[line.Identity()] = line.Key
				lines[line.Identity()] = append(lines[line.Identity()], line.Raw)
			}
		}

		return lines
	}

	oldLines := linesByKey(before)
	newLines := linesByKey(after)

	var changes []Change
	for _, identity := range difference(identities, nil) {
		key := latest[identity]
		change := Change{Action: Changed, Subject: subjectKey, Name: key.Fingerprint, Detail: key.Comment}
		if key.Problem != "" {
			change.Detail = "a bad line"
		}

		old := oldLines[identity]
		current := newLines[identity]
		switch {
		case old == nil:
			change.Action = Added
		case current == nil:
			change.Action = Removed
		case difference(old, current) == nil && difference(current, old) == nil:
			continue
		}

		changes = append(changes, change)
	}

	if changes == nil {
		return reordered(subjectKey)
	}

	return changes
}
