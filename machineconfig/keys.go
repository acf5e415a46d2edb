package machineconfig

import (
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
)

// A Key is one line of the nodes' authorized_keys files.
type Key struct {
	// Text is the whole line. It is empty for a bad line that might be a secret.
	Text string
	// Type and Fingerprint are as in "ssh-ed25519" and "SHA256:…". A bad line has
	// them too if its key can still be decoded.
	Type, Fingerprint string
	Comment           string
	// Problem says why the line is bad. It is empty for a good one.
	Problem string
	// User is "core", except in a config that adds users at install time or writes
	// another user's key file. It is "*" for a file that sshd reads for everyone.
	User string
	// Config names the config that holds the line.
	Config string
	// Path is the file that holds the line, if the config writes one where sshd
	// reads keys. It is empty for a line under passwd.users.
	Path string
}

// Usable reports whether a pool can count on the key to give user core a shell.
// It cannot count on a bad line, a key that has expired or forces a command, or a
// key in a file, since the nodes' daemon may delete such files.
func (k Key) Usable() bool { return keyset.Key(k).Usable() }

func publicKeys(keys []keyset.Key) []Key {
	var out []Key
	for _, k := range keys {
		out = append(out, Key(k))
	}
	return out
}

// Keys lists the config's key lines in order, bad ones too. An entry that holds
// several lines gives several keys.
//
// Keys in the files that the config writes come last, however their contents are
// encoded. These files count:
//   - .ssh/authorized_keys, .ssh/authorized_keys2 and .ssh/authorized_keys.d/ in any user's home
//   - each AuthorizedKeysFile in the sshd settings that the config writes, or that those include
//   - any file that a link of the config puts in one of those places
//
// The keys of an AuthorizedKeysCommand or of TrustedUserCAKeys are not listed.
func (m *MachineConfig) Keys() []Key { return publicKeys(keyset.List(m.root())) }

// AddKeys gives user core the keys that it lacks. Each argument is a public key
// or a whole authorized_keys file. The same key with another comment or other
// options is another line. If any line is bad, nothing changes.
func (m *MachineConfig) AddKeys(keys ...string) (changed bool, err error) {
	lines, problems := keyset.ParseKeys("keys", keys)
	if problems != nil {
		return false, validationError(problems)
	}
	if m.root() == nil {
		return false, errNoManifest
	}

	root, problems := keyset.Add(m.root(), lines)
	if problems != nil {
		return false, validationError(problems)
	}

	return m.update(root), nil
}

// ReplaceKeys makes keys the only keys of user core, which also clears out bad
// lines and repeats. It needs at least one. If the config writes another key for
// core to a file, nothing changes and the error matches [ErrKeyInFile].
func (m *MachineConfig) ReplaceKeys(keys ...string) (changed bool, err error) {
	if len(keys) == 0 {
		return false, validationError(keyset.NoKeys("keys"))
	}

	lines, problems := keyset.ParseKeys("keys", keys)
	if problems != nil {
		return false, validationError(problems)
	}
	if m.root() == nil {
		return false, errNoManifest
	}

	root, problems := keyset.Replace(m.root(), lines)
	if problems != nil {
		return false, validationError(problems)
	}
	if path := keyset.OtherKeyFile(m.root(), lines); path != "" {
		return false, keyInFileError(m.Name(), path, "revoke it first, with RotateKeys and AllowFileEdits")
	}

	return m.update(root), nil
}

// RemoveKeys takes keys out of the config, whatever their comments and options,
// for every user and inside entries of several lines. Each argument is a public
// key, an authorized_keys file, a SHA256 fingerprint, or the text of a bad line
// that the config holds. A key that is absent changes nothing. If user core has
// nothing left, its entry goes too, as the operator would refuse it.
//
// A mistyped line whose key can be decoded stands for that key, so correct lines
// with the same key go too. To correct a line, use [MachineConfig.ReplaceKeys].
//
// One config cannot tell whether its pool has other keys. [RotateKeys] can, and
// guards the last one. If the config also has the key in a file that sshd reads, or
// in a unit or script that names authorized_keys, nothing changes and the error
// matches [ErrKeyInFile].
func (m *MachineConfig) RemoveKeys(keys ...string) (changed bool, err error) {
	root := m.root()
	if root == nil {
		return false, errNoManifest
	}

	revoked, problems := keyset.ParseRevocation("keys", keys, manifest.Set{root})
	if problems != nil {
		return false, validationError(problems)
	}

	if _, leftovers := keyset.FindFiles(root).Revoke(root, revoked, false); leftovers != nil {
		return false, leftoversError(leftovers)
	}

	return m.update(keyset.Revoke(root, revoked)), nil
}
