package keyset

import (
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Swap puts new keys wherever a revoked key stood. Its methods report a lockout
// if they edit a place and leave no usable key in it.
type Swap struct {
	Added   []string
	Revoked authkeys.Revocation
}

// replacements returns the lines to add to a place that held before, and now holds rest.
// A new key without options takes those of the revoked line, or a key that could only
// run a backup would be replaced by one that gets a shell.
func (s Swap) replacements(before, rest string) []string {
	held := map[string]bool{}
	for _, line := range authkeys.Lines(rest) {
		held[line.Raw] = true
	}

	newKeys := authkeys.Lines(strings.Join(s.Added, "\n"))

	var lines []string
	for _, old := range authkeys.Lines(before) {
		if _, revoked := s.Revoked.Strip(old.Raw); !revoked {
			continue
		}

		for _, added := range newKeys {
			line := added.Raw
			if added.Options() == nil && old.Options() != nil {
				line = strings.Join(old.Options(), ",") + " " + line
			}
			if !held[added.Raw] && !held[line] {
				lines = append(lines, line)
				held[line] = true
			}
		}
	}

	return lines
}

// locksOut is false for a place that held only keys with a forced command, and still holds a key.
func locksOut(before, after string) bool {
	if hasUsableLine(before) {
		return !hasUsableLine(after)
	}

	return len(authkeys.Lines(after)) == 0
}

func hasUsableLine(text string) bool {
	return slices.ContainsFunc(authkeys.Lines(text), func(line authkeys.Line) bool {
		return newKey(line, CoreUser, "").Usable()
	})
}

// InText edits the lines of an authorized_keys text.
func (s Swap) InText(text string) (edited string, lockout bool) {
	rest, found := s.Revoked.Strip(text)
	if !found {
		return text, false
	}

	if rest != "" && !strings.HasSuffix(rest, "\n") {
		rest += "\n"
	}

	for _, line := range s.replacements(text, rest) {
		rest += line + "\n"
	}

	if !strings.HasSuffix(text, "\n") {
		rest = strings.TrimSuffix(rest, "\n")
	}

	return rest, locksOut(text, rest)
}

// InUsers edits the key lists of each of the users, which may be Ignition's or Butane's.
func (s Swap) InUsers(users *tree.Node) (edited *tree.Node, lockout bool) {
	inList := func(list *tree.Node) *tree.Node {
		rest := listWithout(list, s.Revoked)
		if rest == list {
			return list
		}

		added := tree.Strings(s.replacements(entryText(list), entryText(rest)))
		rest = rest.WithItems(slices.Concat(rest.Items(), added.Items()))
		lockout = lockout || locksOut(strings.Join(list.Texts(), "\n"), strings.Join(rest.Texts(), "\n"))
		return rest
	}

	edited = users.Map(func(user *tree.Node) *tree.Node {
		swapped := user.Map(inList, ignition.KeysField).Map(inList, butaneKeysField)
		if swapped != user && IsCore(user) {
			return nilIfBare(swapped)
		}
		return swapped
	}, tree.Each)
	return edited, lockout
}

// InConfig edits a manifest's users and, if that is allowed, its key files.
func (s Swap) InConfig(m *tree.Node, files *Files, allowFileEdits bool) (edited *tree.Node, leftovers []Leftover, lockout bool) {
	m, leftovers = files.edit(m, s.Revoked, allowFileEdits, func(content string) string {
		swapped, emptied := s.InText(content)
		lockout = lockout || emptied
		return swapped
	})

	m = m.Map(func(users *tree.Node) *tree.Node {
		swapped, emptied := s.InUsers(users)
		lockout = lockout || emptied
		return swapped
	}, usersPath...)
	return m, leftovers, lockout
}
