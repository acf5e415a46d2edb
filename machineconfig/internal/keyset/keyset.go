// Package keyset lists, adds and revokes the SSH keys of MachineConfigs, and
// decides whether a change takes a pool's last key.
//
// It reads manifests as they are written, valid or not, so that a key is found
// under a misspelt field too. An edit returns a new manifest, or the same
// pointer if there was nothing to do.
package keyset

import (
	"slices"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/rhcos"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// CoreUser is the nodes' one user.
const CoreUser = "core"

var usersPath = []string{"spec", "config", "passwd", "users"}

// A Key is one line of the nodes' authorized_keys files. machineconfig.Key
// documents its fields.
type Key struct {
	Text              string
	Type, Fingerprint string
	Comment           string
	Problem           string
	User              string
	Config            string
	Path              string
}

func newKey(line authkeys.Line, user, config string) Key {
	return Key{
		Text:        line.Text,
		Type:        line.Type,
		Fingerprint: line.Fingerprint,
		Comment:     line.Comment,
		Problem:     line.Problem,
		User:        user,
		Config:      config,
	}
}

// Usable reports whether a pool can count on the key to give its owner a shell now.
func (k Key) Usable() bool {
	return k.isCoreLine() && !authkeys.Expired(k.Text, time.Now()) && !authkeys.ForcesCommand(k.Text)
}

// isCoreLine reports whether k is a well-formed line under user core.
func (k Key) isCoreLine() bool { return k.Problem == "" && k.User == CoreUser && k.Path == "" }

// admitsCore reports whether sshd reads the line when core logs in.
func (k Key) admitsCore() bool {
	return k.User == CoreUser || k.Path != "" && k.User == rhcos.Everyone
}

// List returns a manifest's key lines in order, bad ones too. Keys in files come last.
func List(m *tree.Node) []Key {
	var keys []Key
	eachEntry(m, func(user string, entry *tree.Node) {
		for _, line := range authkeys.Lines(entryText(entry)) {
			if entry.Kind() == tree.Object && line.Problem == "" {
				line.Problem = ignition.KeyMapAdvice
			}
			keys = append(keys, newKey(line, user, manifest.Name(m)))
		}
	})
	return append(keys, FindFiles(m).Keys(m)...)
}

// OfUsers returns the keys in a decoded Ignition config, which came from the named manifest.
func OfUsers(config *tree.Node, name string) []Key {
	var keys []Key
	for _, user := range config.Get("passwd", "users").Items() {
		for _, entry := range user.Get(ignition.KeysField).Items() {
			for _, line := range authkeys.Lines(entry.Text()) {
				keys = append(keys, newKey(line, user.Get("name").Text(), name))
			}
		}
	}

	return keys
}

// effectiveKeys returns the keys that the operator reads from m. That leaves out
// those under a misspelt, shadowed or mistyped field.
func effectiveKeys(m *tree.Node) []Key {
	config := m.Get("spec", "config")
	passwd := slices.DeleteFunc(slices.Clone(config.Members()), func(field tree.Member) bool {
		return !strings.EqualFold(field.Name, "passwd")
	})

	decoded := ignition.Decode(config.WithMembers(passwd), nil)
	return OfUsers(decoded.Node, manifest.Name(m))
}

// IsCore reports whether an entry of passwd.users is user core.
func IsCore(user *tree.Node) bool { return user.Get("name").Text() == CoreUser }

// mapUsers edits each user, whatever the case of the field names.
func mapUsers(m *tree.Node, edit func(user *tree.Node) *tree.Node) *tree.Node {
	return m.Map(func(users *tree.Node) *tree.Node {
		if users.Kind() == tree.Object { // the dash was forgotten
			return edit(users)
		}
		return users.Map(edit, tree.Each)
	}, usersPath...)
}

func eachEntry(m *tree.Node, visit func(user string, entry *tree.Node)) {
	mapUsers(m, func(user *tree.Node) *tree.Node {
		for _, list := range user.All(ignition.KeysField) {
			for _, entry := range entries(list) {
				visit(user.Get("name").Text(), entry)
			}
		}
		return user
	})
}

// entries takes a lone value, where a list should be, for its one entry.
func entries(list *tree.Node) []*tree.Node {
	if list.Kind() == tree.List || list.Kind() == tree.Null {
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
