// Package keyrepo replaces SSH keys in the files of a repository: in MachineConfigs,
// Butane sources and the installer's config. It then searches each file for the
// revoked keys, so that it cannot miss one in a place that it does not know.
package keyrepo

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A File is one file of a repository, of any kind.
type File struct {
	path     string
	data     []byte
	encoding text.Encoding

	manifests *manifest.File  // nil unless it holds MachineConfigs
	documents []tree.Document // otherwise, if it may be a Butane source or an install-config

	// ParseErr says why a file that looks like a config could not be read, or is nil.
	ParseErr *tree.Error
}

// Read never fails. A file that cannot be parsed has no place to edit.
func Read(path string, data []byte) *File {
	f := &File{path: path, data: data}

	decoded, encoding, err := text.Open(data)
	if err != nil || len(data) > tree.MaxBytes {
		return f
	}

	f.encoding = encoding

	if bytes.Contains(decoded, []byte(manifest.Kind)) {
		parsed, err := manifest.ReadFile(decoded)
		if err == nil && len(parsed.Configs) > 0 {
			f.manifests = parsed
			return f
		}

		f.ParseErr = err
	}

	if bytes.Contains(decoded, []byte("variant")) || bytes.Contains(decoded, []byte("sshKey")) {
		f.documents, f.ParseErr = new(tree.Reader).Read(decoded)
	}

	return f
}

// Configs returns the file's MachineConfigs.
func (f *File) Configs() []*tree.Node {
	if f.manifests == nil {
		return nil
	}
	return f.manifests.Configs
}

// HasConfig reports whether the file is of a kind whose keys can be edited.
func (f *File) HasConfig() bool {
	return f.manifests != nil || slices.ContainsFunc(f.documents, func(d tree.Document) bool {
		return isButane(d.Root) || f.isInstallConfig(d.Root)
	})
}

func isButane(root *tree.Node) bool {
	return root.Get("kind") == nil && root.Get("variant") != nil && root.Get("version") != nil
}

func (f *File) isInstallConfig(root *tree.Node) bool {
	looksLikeOne := root.Get("baseDomain") != nil || strings.Contains(path.Base(f.path), "install-config")
	return looksLikeOne && root.Get("sshKey").Kind() == tree.String
}

// A Result is what a rotation does to one file.
type Result struct {
	Data      []byte // nil if the file stays as it is
	LockedOut bool   // an edited place has no usable key left
	// Leftovers are the files on the node in which a config keeps a revoked key, or may.
	Leftovers []keyset.Leftover
	// KeyRemains says that a revoked key is still somewhere in the file.
	KeyRemains bool
}

// Rotate makes the swap. keyFiles is what all the repository's configs tell about sshd.
func (f *File) Rotate(swap keyset.Swap, keyFiles *keyset.Files, allowFileEdits bool) Result {
	var r Result
	if f.manifests != nil {
		r = f.rotateManifests(swap, keyFiles, allowFileEdits)
	} else {
		r = f.rotateDocuments(swap)
	}

	final := f.data
	if r.Data != nil {
		r.Data = f.encoding.Restore(r.Data)
		final = r.Data
	}

	r.KeyRemains = holdsKey(final, swap.Revoked)
	return r
}

func (f *File) rotateManifests(swap keyset.Swap, keyFiles *keyset.Files, allowFileEdits bool) Result {
	var r Result
	configs := slices.Clone(f.manifests.Configs)

	for i, m := range configs {
		edited, leftovers, lockout := swap.InConfig(m, keyFiles, allowFileEdits)
		r.Leftovers = append(r.Leftovers, leftovers...)
		r.LockedOut = r.LockedOut || lockout

		if edited != m {
			configs[i] = manifest.WithAnnotation(edited, manifest.LastApplied, "")
		}
	}

	if !slices.Equal(configs, f.manifests.Configs) {
		r.Data = f.manifests.Rewrite(configs)
	}

	return r
}

func (f *File) rotateDocuments(swap keyset.Swap) Result {
	var r Result
	var rewritten []byte
	changed := false

	for _, d := range f.documents {
		root, lockout := f.rotateDocument(d.Root, swap)
		r.LockedOut = r.LockedOut || lockout

		changed = changed || root != d.Root
		rewritten = append(rewritten, d.With(root)...)
	}

	if changed {
		r.Data = rewritten
	}

	return r
}

func (f *File) rotateDocument(root *tree.Node, swap keyset.Swap) (edited *tree.Node, lockout bool) {
	switch {
	case isButane(root):
		users, lockout := swap.InUsers(root.Get("passwd", "users"))
		return root.Set(users, "passwd", "users"), lockout

	case f.isInstallConfig(root):
		old := root.Get("sshKey")
		keys, lockout := swap.InText(old.Text())
		if keys != old.Text() {
			return root.Set(old.WithText(keys), "sshKey"), lockout
		}
	}
	return root, false
}
