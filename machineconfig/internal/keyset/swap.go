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

// missingFrom returns the added lines that text lacks.
func (s Swap) missingFrom(text string) []string {
	held := map[string]bool{}
	for _, line := range authkeys.Lines(text) {
		held[line.Raw] = true
	}
	return slices.DeleteFunc(slices.Clone(s.Added), func(line string) bool { return held[line] })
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

	for _, line := range s.missingFrom(rest) {
		rest += line + "\n"
	}

	if !strings.HasSuffix(text, "\n") {
		rest = strings.TrimSuffix(rest, "\n")
	}

	return rest, !hasUsableLine(rest)
}

// InUsers edits the key lists of each of the users, which may be Ignition's or Butane's.
func (s Swap) InUsers(users *tree.Node) (edited *tree.Node, lockout bool) {
	inList := func(list *tree.Node) *tree.Node {
		rest := listWithout(list, s.Revoked)
		if rest == list {
			return list
		}

		added := tree.Strings(s.missingFrom(entryText(rest)))
		rest = rest.WithItems(slices.Concat(rest.Items(), added.Items()))
		lockout = lockout || !hasUsableLine(strings.Join(rest.Texts(), "\n"))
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
