package machineconfig

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/rhcos"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// maxKeyFiles is what a config's key files may unpack to: as much as it could hold plainly.
const maxKeyFiles = maxManifest

// keyFiles finds the files that a set of configs writes where sshd reads keys.
// It goes by the manifests as they are written, valid or not.
type keyFiles struct {
	sshd rhcos.SSHD
	// links holds the paths of the links to each resolved target.
	links map[string][]string
}

func keyFilesOf(configs ...*MachineConfig) *keyFiles {
	k := &keyFiles{links: map[string][]string{}}
	for _, m := range configs {
		for _, user := range m.root().Get(usersPath...).Items() {
			if home := user.Get("homeDir").Text(); home != "" {
				k.sshd.AddHome(user.Get("name").Text(), home)
			}
		}
		for _, link := range m.root().Get("spec", "config", "storage", "links").Items() {
			p, target := link.Get("path").Text(), link.Get("target").Text()
			if !path.IsAbs(target) {
				target = path.Join(path.Dir(p), target)
			}
			k.links[rhcos.Resolve(target)] = append(k.links[rhcos.Resolve(target)], p)
		}
	}
	for range rhcos.MaxIncludeDepth + 1 {
		if !k.readSettings(configs) {
			break
		}
	}
	return k
}

// readSettings reports whether sshd's settings include files that it has yet to read.
func (k *keyFiles) readSettings(configs []*MachineConfig) (more bool) {
	for _, m := range configs {
		budget := int64(maxKeyFiles)
		mapResources(m.root(), k.sshd.Configures, func(_ string, resource *tree.Node) *tree.Node {
			settings, _ := contentOf(resource, &budget)
			more = k.sshd.Configure(settings) || more
			return resource
		})
	}
	return more
}

// userOf is the user whom the file p admits, under its own name or through links.
func (k *keyFiles) userOf(p string) string {
	const maxNames = 100 // links may form a loop
	names := []string{p}
	for i := 0; i < min(len(names), maxNames); i++ {
		if user := k.sshd.UserOf(names[i]); user != "" || len(k.links) == 0 {
			return user
		}
		resolved := rhcos.Resolve(names[i])
		for end := min(len(resolved), 4096); end > 0; end = strings.LastIndexByte(resolved[:end], '/') {
			for _, link := range k.links[resolved[:end]] {
				names = append(names, link+resolved[end:])
			}
			names = names[:min(len(names), maxNames)]
		}
	}
	return ""
}

func (k *keyFiles) holdsKeys(p string) bool { return k.userOf(p) != "" }

// mapResources edits the contents, and what is appended, of each wanted file.
func mapResources(root *tree.Node, wanted func(path string) bool, f func(path string, resource *tree.Node) *tree.Node) *tree.Node {
	return root.Map(func(file *tree.Node) *tree.Node {
		p := file.Get("path").Text()
		if !wanted(p) {
			return file
		}
		edit := func(resource *tree.Node) *tree.Node {
			if resource.Get("source").Text() == "" {
				return resource
			}
			return f(p, resource)
		}
		return file.Map(edit, "contents").Map(edit, "append", tree.Each)
	}, "spec", "config", "storage", "files", tree.Each)
}

// contentOf unpacks gzip data whatever the resource says, since another config
// may set the flag. It is not ok for content that cannot be seen.
func contentOf(resource *tree.Node, budget *int64) (content string, ok bool) {
	data, problem := ignition.DataURL(resource.Get("source").Text())
	var out strings.Builder
	err := ignition.Unpack(&out, data, isGzip(data), budget)
	return out.String(), problem == "" && err == nil
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte("\x1f\x8b")) }

// withContent keeps gzip data packed, since another config may repeat the flag.
// It writes a hash, or the merge could bring in an earlier config's.
func withContent(resource *tree.Node, content string) *tree.Node {
	old, _ := ignition.DataURL(resource.Get("source").Text())
	data := []byte(content)
	if isGzip(old) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(data) // a Buffer takes everything
		_ = w.Close()
		data, resource = packed.Bytes(), resource.Set(tree.Str("gzip"), "compression")
	}
	fresh := ignition.Inline(data, isGzip(old), new(int64(len(content))))
	return resource.Set(fresh.Get("source"), "source").Set(fresh.Get("verification", "hash"), "verification", "hash")
}

const unseenAdvice = "is a file whose content cannot be read here, and it may hold any key"

// keys lists the keys in m's files. Lines with no key are left out, as a file's
// content may be secret.
func (k *keyFiles) keys(m *MachineConfig) []Key {
	var keys []Key
	budget := int64(maxKeyFiles)
	mapResources(m.root(), k.holdsKeys, func(p string, resource *tree.Node) *tree.Node {
		content, ok := contentOf(resource, &budget)
		lines := slices.DeleteFunc(authkeys.Lines(content), func(line authkeys.Line) bool { return line.Fingerprint == "" })
		if !ok {
			lines = []authkeys.Line{{Key: authkeys.Key{Problem: unseenAdvice}}}
		}
		user := k.userOf(p)
		for _, line := range lines {
			key := keyOf(line, user, m.Name())
			key.Path = p
			keys = append(keys, key)
		}
		return resource
	})
	return keys
}

// revoke is m's manifest without the keys in its files, if edits are allowed.
func (k *keyFiles) revoke(m *MachineConfig, r authkeys.Revocation, allowed bool) (*tree.Node, error) {
	var errs []error
	budget := int64(maxKeyFiles)
	root := mapResources(m.root(), k.holdsKeys, func(p string, resource *tree.Node) *tree.Node {
		content, ok := contentOf(resource, &budget)
		rest, found := r.Strip(content)
		switch {
		case !ok && len(r) > 0:
			errs = append(errs, keyInFile(m, p, "its content cannot be read here; give it a valid data: URL of at most 1.5 MiB, or remove it"))
		case found && !allowed:
			errs = append(errs, keyInFile(m, p, "RotateKeys with AllowFileEdits takes it out, which reboots the pool"))
		case found:
			return withContent(resource, rest)
		}
		return resource
	})
	return root, errors.Join(errs...)
}

func keyInFile(m *MachineConfig, p, advice string) error {
	return fmt.Errorf("machineconfig: %s: file %q: %w; %s", schema.Shown(m.Name()), p, ErrKeyInFile, advice)
}

// checkNoOtherKeysInFiles fails if a file of m admits core with a key that lines lack.
func (m *MachineConfig) checkNoOtherKeysInFiles(lines []string) error {
	wanted := map[string]bool{}
	for _, line := range authkeys.Lines(strings.Join(lines, "\n")) {
		wanted[line.Fingerprint] = true
	}
	for _, k := range keyFilesOf(m).keys(m) {
		if k.admitsCore() && !wanted[k.Fingerprint] {
			return keyInFile(m, k.Path, "revoke it first, with RotateKeys and AllowFileEdits")
		}
	}
	return nil
}

func (k Key) admitsCore() bool { return k.User == coreUser || k.Path != "" && k.User == rhcos.Everyone }

// keysInFiles is the keys in the files that reach a pool's nodes. A later config's
// contents replace an earlier one's, and what is appended adds up.
func keysInFiles(configs []*MachineConfig) []Key {
	k, lastWriter := keyFilesOf(configs...), map[string]*MachineConfig{}
	for _, m := range configs {
		for _, file := range m.root().Get("spec", "config", "storage", "files").Items() {
			if file.Get("contents", "source") != nil && !file.Get("append").True() {
				lastWriter[file.Get("path").Text()] = m
			}
		}
	}
	var keys []Key
	for _, m := range configs {
		keys = append(keys, k.keys(newConfig(m.root().Map(func(file *tree.Node) *tree.Node {
			if last := lastWriter[file.Get("path").Text()]; last == nil || last == m || file.Get("append").True() {
				return file
			}
			return file.Map(remove, "contents")
		}, "spec", "config", "storage", "files", tree.Each)))...)
	}
	return keys
}
