package machineconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

var usersPath = []string{"spec", "config", "passwd", "users"}

// Keys lists the config's key lines in order, bad ones too. An entry that holds
// several lines gives several keys. Keys in files that sshd reads come last.
func (m *MachineConfig) Keys() []Key {
	var keys []Key
	m.eachEntry(func(user string, entry *tree.Node) {
		for _, line := range authkeys.Lines(entryText(entry)) {
			if entry.Kind() == tree.Object && line.Problem == "" {
				line.Problem = ignition.KeyMapAdvice
			}
			keys = append(keys, keyOf(line, user, m.Name()))
		}
	})
	return append(keys, keyFilesOf(m).keys(m)...)
}

// mapUsers edits each user, under whichever spellings the config has.
func mapUsers(root *tree.Node, f func(user *tree.Node) *tree.Node) *tree.Node {
	return root.Map(func(users *tree.Node) *tree.Node {
		if users.Kind() == tree.Object { // the dash was forgotten
			return f(users)
		}
		return users.Map(f, tree.Each)
	}, usersPath...)
}

func (m *MachineConfig) eachEntry(f func(user string, entry *tree.Node)) {
	mapUsers(m.root(), func(user *tree.Node) *tree.Node {
		for _, list := range user.All(keysField) {
			for _, entry := range entries(list) {
				f(user.Get("name").Text(), entry)
			}
		}
		return user
	})
}

// entries takes a lone value, where a list should be, for its one entry.
func entries(list *tree.Node) []*tree.Node {
	if k := list.Kind(); k == tree.List || k == tree.Null {
		return list.Items()
	}
	return []*tree.Node{list}
}

// entryText is an entry as it was typed, even if YAML made a map or list of it.
func entryText(entry *tree.Node) string {
	var lines []string
	for _, m := range entry.Members() {
		lines = append(lines, m.Name+": "+entryText(m.Value))
	}
	for _, item := range entry.Items() {
		lines = append(lines, entryText(item))
	}
	return entry.Text() + strings.Join(lines, "\n")
}

// AddKeys gives user core the keys that it lacks. Each argument is a public key
// or a whole authorized_keys file. The same key with another comment or other
// options is another line. If any line is bad, nothing changes.
func (m *MachineConfig) AddKeys(keys ...string) (changed bool, err error) {
	lines, problems := readKeys(keys)
	if problems != nil {
		return false, asError(problems)
	}
	root, err := m.withKeys(lines)
	return err == nil && m.update(root), err
}

func (m *MachineConfig) coreLines() map[string]bool {
	held := map[string]bool{}
	for _, k := range m.Keys() {
		if k.Usable() {
			held[k.Text] = true
		}
	}
	return held
}

func (m *MachineConfig) withKeys(lines []string) (*tree.Node, error) {
	root, err := m.editable()
	if err != nil {
		return nil, err
	}
	held := m.coreLines()
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return held[line] })
	if len(lines) == 0 {
		return m.root(), nil
	}
	return editCore(root, func(old []*tree.Node) []*tree.Node {
		return slices.Concat(old, tree.Strings(lines).Items())
	}), nil
}

// editable is the manifest, given an Ignition config if it has none. It fails
// where writing a key could overwrite or hide something else.
func (m *MachineConfig) editable() (*tree.Node, error) {
	root := m.root()
	if root == nil {
		return nil, errNoManifest
	}
	c := checker{config: m.Name()}
	at := root
	for i, name := range usersPath {
		want, path, all := tree.Object, strings.Join(usersPath[:i+1], "."), at.All(name)
		if name == "users" {
			want = tree.List
		}
		if at = at.Get(name); len(all) > 1 {
			c.add(Suspect, at, path, schema.TwiceAdvice)
		} else if at.Kind() != want && at.Kind() != tree.Null {
			c.add(Refused, at, path, "is %s, and must be %s", at.Kind(), want)
		}
	}
	for i, user := range at.Items() {
		if len(user.All(keysField)) > 1 {
			c.add(Suspect, user, fmt.Sprintf("spec.config.passwd.users[%d].%s", i, keysField), schema.TwiceAdvice)
		}
	}
	if len(root.Get("spec", "config").Members()) == 0 {
		root = root.Set(tree.Str(ignition.DefaultVersion), "spec", "config", "ignition", "version")
	}
	return root, asError(c.problems)
}

func isCore(user *tree.Node) bool { return user.Get("name").Text() == coreUser }

// editCore rewrites the keys of the first user core, which it adds if need be.
func editCore(root *tree.Node, f func(old []*tree.Node) []*tree.Node) *tree.Node {
	list := root.Get(usersPath...)
	users := slices.Clone(list.Items())
	i := slices.IndexFunc(users, isCore)
	if i < 0 {
		i, users = len(users), append(users, tree.ObjectOf(tree.Field("name", tree.Str(coreUser))))
	}
	old := users[i].Get(keysField)
	users[i] = users[i].Set(old.WithItems(f(entries(old))), keysField)
	return root.Set(list.WithItems(users), usersPath...)
}

// ReplaceKeys makes keys the only keys of user core, which also clears out bad
// lines and repeats. It needs at least one. If the config writes another key for
// core to a file, nothing changes and the error matches [ErrKeyInFile].
func (m *MachineConfig) ReplaceKeys(keys ...string) (changed bool, err error) {
	lines, problems := readKeys(keys)
	if len(keys) == 0 {
		problems = append(problems, noKeys)
	}
	if problems != nil {
		return false, asError(problems)
	}
	root, err := m.editable()
	if err == nil {
		err = m.checkNoOtherKeysInFiles(lines)
	}
	if err != nil || m.holdsExactly(lines) {
		return false, err
	}
	first := true
	root = mapUsers(root, func(user *tree.Node) *tree.Node {
		if !isCore(user) {
			return user
		}
		if first {
			first = false
			return user
		}
		return unlessBare(user.Map(remove, keysField))
	})
	return m.update(editCore(root, func(old []*tree.Node) []*tree.Node {
		// A line that stays keeps its node, and so its place and comments in the file.
		kept := map[string]*tree.Node{}
		for _, entry := range slices.Backward(old) {
			kept[entry.Text()] = entry
		}
		items := tree.Strings(lines).Items()
		for i, line := range lines {
			if kept[line] != nil {
				items[i] = kept[line]
			}
		}
		return items
	})), nil
}

func (m *MachineConfig) holdsExactly(lines []string) bool {
	var held []string
	for _, user := range m.root().Get(usersPath...).Items() {
		if !isCore(user) {
			continue
		}
		if user.Get(keysField).Kind() != tree.List {
			return false
		}
		for _, entry := range user.Get(keysField).Items() {
			found := authkeys.Lines(entry.Text())
			if len(found) == 0 {
				return false
			}
			for _, k := range found {
				held = append(held, k.Raw)
			}
		}
	}
	return slices.Equal(held, lines)
}

// unlessBare drops a user core that says nothing, which a running cluster refuses.
func unlessBare(user *tree.Node) *tree.Node {
	for _, m := range user.Members() {
		empty := m.Value.Kind() == tree.Null || m.Value.Kind() == tree.List && len(m.Value.Items()) == 0
		if !empty && !strings.EqualFold(m.Name, "name") {
			return user
		}
	}
	return nil
}

// RemoveKeys takes keys out of the config, whatever their comments and options,
// for every user and inside entries of several lines. Each argument is a public
// key, an authorized_keys file, a SHA256 fingerprint, or the text of a bad line
// that the config holds. A key that is absent changes nothing.
//
// A mistyped line whose key can be made out stands for that key, so correct lines
// with the same key go too. To correct a line, use [MachineConfig.ReplaceKeys].
//
// One config cannot tell whether its pool has other keys. [RotateKeys] can, and
// guards the last one. If the config also writes the key to a file that sshd
// reads, nothing changes and the error matches [ErrKeyInFile].
func (m *MachineConfig) RemoveKeys(keys ...string) (changed bool, err error) {
	if m.root() == nil {
		return false, errNoManifest
	}
	r, problems := readRevocation(keys, []*MachineConfig{m})
	if problems != nil {
		return false, asError(problems)
	}
	root, err := keyFilesOf(m).revoke(m, r, false)
	return err == nil && m.update(withoutKeys(root, r)), err
}

// readRevocation refuses what is neither a key nor in one of the configs: a
// mistyped key must not pass for one that is already gone.
func readRevocation(args []string, configs []*MachineConfig) (authkeys.Revocation, []Problem) {
	problems := checkKeysSize(args)
	if problems != nil {
		return nil, problems
	}
	held := map[string]bool{}
	for _, m := range configs {
		m.eachEntry(func(_ string, entry *tree.Node) {
			for _, k := range authkeys.Lines(entryText(entry)) {
				held[k.Raw] = true
			}
		})
	}
	r := authkeys.Revocation{}
	for i, arg := range args {
		for _, k := range authkeys.Lines(authkeys.Pasted(arg)) {
			if held[k.Raw] || k.NamesOneKey() {
				r[k.Identity()] = true
			} else {
				problems = append(problems, argProblem(i, k.Number, k.Problem))
			}
		}
	}
	if len(args) > 0 && len(r)+len(problems) == 0 {
		problems = append(problems, noKeys)
	}
	return r, problems[:min(len(problems), maxProblems)]
}

func withoutKeys(root *tree.Node, r authkeys.Revocation) *tree.Node {
	fromList := func(list *tree.Node) *tree.Node { return listWithout(list, r) }
	return mapUsers(root, func(user *tree.Node) *tree.Node {
		// The operator ignores Butane's spelling, until someone corrects it.
		edited := user.Map(fromList, keysField).Map(fromList, "ssh_authorized_keys")
		if edited != user && isCore(user) {
			return unlessBare(edited)
		}
		return edited
	})
}

func listWithout(list *tree.Node, r authkeys.Revocation) *tree.Node {
	var items []*tree.Node
	changed := false
	// Ignition refuses a repeated entry, which shortening one could make.
	present := map[string]bool{}
	for _, entry := range entries(list) {
		present[entry.Text()] = true
	}
	for _, entry := range entries(list) {
		rest, found := r.Strip(entryText(entry))
		switch {
		case !found:
			items = append(items, entry)
		case len(authkeys.Lines(rest)) > 0 && !present[rest]:
			present[rest] = true
			items = append(items, entry.WithText(rest))
		}
		changed = changed || found
	}
	if !changed {
		return list
	}
	return list.WithItems(items)
}
