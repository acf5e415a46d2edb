package keyset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Add gives user core the lines that it lacks.
func Add(m *tree.Node, lines []string) (*tree.Node, problem.List) {
	if problems := checkEditable(m); problems != nil {
		return nil, problems
	}

	lines = notHeld(lines, List(m))
	if len(lines) == 0 {
		return m, nil
	}

	return editCore(m, func(old []*tree.Node) []*tree.Node {
		return slices.Concat(old, tree.Strings(lines).Items())
	}), nil
}

// notHeld returns the lines that are not among core's keys.
func notHeld(lines []string, keys []Key) []string {
	held := map[string]bool{}
	for _, k := range keys {
		if k.isCoreLine() {
			held[k.Text] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return held[line] })
}

// Replace makes lines the only keys under user core.
func Replace(m *tree.Node, lines []string) (*tree.Node, problem.List) {
	if problems := checkEditable(m); problems != nil {
		return nil, problems
	}
	if holdsExactly(m, lines) {
		return m, nil
	}

	// Ignition 2 may list core several times. The first entry gets all the keys.
	seenCore := false
	m = mapUsers(m, func(user *tree.Node) *tree.Node {
		if !IsCore(user) {
			return user
		}

		if !seenCore {
			seenCore = true
			return user
		}

		return nilIfBare(user.Without(ignition.KeysField))
	})

	return editCore(m, func(old []*tree.Node) []*tree.Node {
		// A line that stays keeps its node, and so its place and comments in the file.
		oldNodes := map[string]*tree.Node{}
		for _, entry := range slices.Backward(old) {
			oldNodes[entry.Text()] = entry
		}

		items := tree.Strings(lines).Items()
		for i, line := range lines {
			if oldNodes[line] != nil {
				items[i] = oldNodes[line]
			}
		}

		return items
	}), nil
}

func holdsExactly(m *tree.Node, lines []string) bool {
	var held []string
	for _, user := range m.Get(usersPath...).Items() {
		if !IsCore(user) {
			continue
		}

		list := user.Get(ignition.KeysField)
		if list.Kind() != tree.List {
			return false
		}

		for _, entry := range list.Items() {
			found := authkeys.Lines(entry.Text())
			if len(found) == 0 {
				return false
			}
			for _, line := range found {
				held = append(held, line.Raw)
			}
		}
	}

	return slices.Equal(held, lines)
}

// checkEditable finds the places where writing a key could overwrite or hide something else.
func checkEditable(m *tree.Node) problem.List {
	var problems problem.List
	report := func(severity problem.Severity, at *tree.Node, field, message string) {
		problems.Add(problem.Problem{Config: manifest.Name(m), Field: field, Line: at.Line(), Severity: severity, Message: message})
	}

	node := m
	for i, name := range usersPath {
		field := strings.Join(usersPath[:i+1], ".")
		want := tree.Object
		if name == "users" {
			want = tree.List
		}

		repeated := len(node.All(name)) > 1
		node = node.Get(name)
		if repeated {
			report(problem.Suspect, node, field, schema.TwiceAdvice)
		} else if node.Kind() != want && node.Kind() != tree.Null {
			report(problem.Refused, node, field, fmt.Sprintf("is %s, and must be %s", node.Kind(), want))
		}
	}

	for i, user := range node.Items() {
		if len(user.All(ignition.KeysField)) > 1 {
			report(problem.Suspect, user, fmt.Sprintf("spec.config.passwd.users[%d].%s", i, ignition.KeysField), schema.TwiceAdvice)
		}
	}

	return problems
}

// editCore rewrites the keys of the first user core. It adds that user, and an
// Ignition config, if need be.
func editCore(m *tree.Node, edit func(old []*tree.Node) []*tree.Node) *tree.Node {
	if len(m.Get("spec", "config").Members()) == 0 {
		m = m.Set(tree.Str(ignition.DefaultVersion), "spec", "config", "ignition", "version")
	}

	list := m.Get(usersPath...)
	users := slices.Clone(list.Items())
	i := slices.IndexFunc(users, IsCore)
	if i < 0 {
		i = len(users)
		users = append(users, tree.ObjectOf(tree.Field("name", tree.Str(CoreUser))))
	}

	old := users[i].Get(ignition.KeysField)
	users[i] = users[i].Set(old.WithItems(edit(entries(old))), ignition.KeysField)
	return m.Set(list.WithItems(users), usersPath...)
}

// nilIfBare drops a user core that has only its name, which a running cluster refuses.
func nilIfBare(user *tree.Node) *tree.Node {
	for _, m := range user.Members() {
		emptyList := m.Value.Kind() == tree.List && len(m.Value.Items()) == 0
		empty := emptyList || m.Value.Kind() == tree.Null
		if !empty && !strings.EqualFold(m.Name, "name") {
			return user
		}
	}
	return nil
}

// butaneKeysField is Butane's name for a user's keys. The operator ignores it in
// a MachineConfig, until someone corrects it.
const butaneKeysField = "ssh_authorized_keys"

// Revoke takes keys out of every user's list. [Files.Revoke] does so for files.
func Revoke(m *tree.Node, revoked authkeys.Revocation) *tree.Node {
	fromList := func(list *tree.Node) *tree.Node { return listWithout(list, revoked) }

	return mapUsers(m, func(user *tree.Node) *tree.Node {
		edited := user.Map(fromList, ignition.KeysField).Map(fromList, butaneKeysField)
		if edited != user && IsCore(user) {
			return nilIfBare(edited)
		}
		return edited
	})
}

func listWithout(list *tree.Node, revoked authkeys.Revocation) *tree.Node {
	// Ignition refuses a repeated entry, which shortening one could make.
	present := map[string]bool{}
	for _, entry := range entries(list) {
		present[entry.Text()] = true
	}

	var items []*tree.Node
	changed := false
	for _, entry := range entries(list) {
		rest, found := revoked.Strip(entryText(entry))
		if !found {
			items = append(items, entry)
			continue
		}

		changed = true
		if len(authkeys.Lines(rest)) > 0 && !present[rest] {
			present[rest] = true
			items = append(items, entry.WithText(rest))
		}
	}

	if !changed {
		return list
	}

	return list.WithItems(items)
}

// Holds reports whether m has any of the keys, under a user or in a file.
func Holds(m *tree.Node, revoked authkeys.Revocation) bool {
	_, inFiles := FindFiles(m).Revoke(m, revoked, false)
	return len(inFiles) > 0 || Revoke(m, revoked) != m
}
