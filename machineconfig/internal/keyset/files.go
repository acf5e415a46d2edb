package keyset

import (
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/rhcos"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// maxKeyFiles is what a config's key files may unpack to: as much as it could hold uncompressed.
const maxKeyFiles = manifest.MaxSize

var filesPath = []string{"spec", "config", "storage", "files", tree.Each}

// Files knows which of the files that a set of configs writes are read by sshd for keys.
type Files struct {
	sshd  rhcos.SSHD
	links map[string][]string // the paths of the links to each resolved target
}

// FindFiles reads the configs' home directories, links and sshd settings.
func FindFiles(configs ...*tree.Node) *Files {
	f := &Files{links: map[string][]string{}}

	for _, m := range configs {
		for _, user := range m.Get(usersPath...).Items() {
			if home := user.Get("homeDir").Text(); home != "" {
				f.sshd.AddHome(user.Get("name").Text(), home)
			}
		}
		for _, link := range m.Get("spec", "config", "storage", "links").Items() {
			f.addLink(link.Get("path").Text(), link.Get("target").Text())
		}
	}

	for range rhcos.MaxIncludeDepth + 1 {
		if !f.readSSHDConfig(configs) {
			break
		}
	}

	return f
}

func (f *Files) addLink(link, target string) {
	if !path.IsAbs(target) {
		target = path.Join(path.Dir(link), target)
	}
	target = rhcos.Resolve(target)
	f.links[target] = append(f.links[target], link)
}

// readSSHDConfig reports whether sshd's settings include files that it has yet to read.
func (f *Files) readSSHDConfig(configs []*tree.Node) (more bool) {
	for _, m := range configs {
		budget := int64(maxKeyFiles)
		mapResources(m, f.sshd.Configures, func(_ string, resource *tree.Node) *tree.Node {
			settings, _ := ignition.Content(resource, &budget)
			more = f.sshd.Configure(settings) || more
			return resource
		})
	}
	return more
}

// userOf is the user whom a file admits, under its own name or through links.
func (f *Files) userOf(file string) string {
	const (
		maxNames = 100 // links may form a loop
		maxPath  = 4096
	)

	names := []string{file}
	for i := 0; i < len(names); i++ {
		user := f.sshd.UserOf(names[i])
		if user != "" || len(f.links) == 0 {
			return user
		}

		// A link may point at the file, or at any directory above it.
		resolved := rhcos.Resolve(names[i])
		for end := min(len(resolved), maxPath); end > 0; end = strings.LastIndexByte(resolved[:end], '/') {
			for _, link := range f.links[resolved[:end]] {
				names = append(names, link+resolved[end:])
			}
			names = names[:min(len(names), maxNames)]
		}
	}

	return ""
}

func (f *Files) holdsKeys(file string) bool { return f.userOf(file) != "" }

// mapResources edits the contents, and what is appended, of each wanted file.
func mapResources(m *tree.Node, wanted func(path string) bool, edit func(path string, resource *tree.Node) *tree.Node) *tree.Node {
	return m.Map(func(file *tree.Node) *tree.Node {
		filePath := file.Get("path").Text()
		if !wanted(filePath) {
			return file
		}

		editSourced := func(resource *tree.Node) *tree.Node {
			if resource.Get("source").Text() == "" {
				return resource
			}
			return edit(filePath, resource)
		}

		return file.Map(editSourced, "contents").Map(editSourced, "append", tree.Each)
	}, filesPath...)
}

const unreadableAdvice = "is a file whose content cannot be read here, and it may hold any key"

// Keys lists the keys in m's files. Lines with no key are left out, as a file's
// content may be secret.
func (f *Files) Keys(m *tree.Node) []Key {
	var keys []Key
	budget := int64(maxKeyFiles)

	mapResources(m, f.holdsKeys, func(file string, resource *tree.Node) *tree.Node {
		lines := []authkeys.Line{{Key: authkeys.Key{Problem: unreadableAdvice}}}
		if content, ok := ignition.Content(resource, &budget); ok {
			lines = slices.DeleteFunc(authkeys.Lines(content), func(line authkeys.Line) bool { return line.Fingerprint == "" })
		}

		user := f.userOf(file)
		for _, line := range lines {
			key := newKey(line, user, manifest.Name(m))
			key.Path = file
			keys = append(keys, key)
		}

		return resource
	})
	return keys
}

// An Obstacle is why a key cannot be taken out of a file.
type Obstacle int

// The obstacles.
const (
	EditNotAllowed Obstacle = iota // the caller has not agreed to a reboot
	Unreadable                     // the content is remote, damaged or too large
	Script                         // it is a script or unit that may install the key
)

// A Leftover is a file or unit in which a revoked key stays, or may.
type Leftover struct {
	Config, Path string
	Obstacle     Obstacle
}

// Revoke takes keys out of m's key files, if edits are allowed, and lists where keys stay.
func (f *Files) Revoke(m *tree.Node, revoked authkeys.Revocation, allowEdits bool) (*tree.Node, []Leftover) {
	return f.edit(m, revoked, allowEdits, func(content string) string {
		rest, _ := revoked.Strip(content)
		return rest
	})
}

// edit rewrites each key file that holds a revoked key.
func (f *Files) edit(m *tree.Node, revoked authkeys.Revocation, allowEdits bool, rewrite func(content string) string) (*tree.Node, []Leftover) {
	if len(revoked) == 0 {
		return m, nil
	}

	leftovers := f.inScripts(m, revoked)
	budget := int64(maxKeyFiles)

	edited := mapResources(m, f.holdsKeys, func(file string, resource *tree.Node) *tree.Node {
		content, readable := ignition.Content(resource, &budget)
		_, found := revoked.Strip(content)

		switch {
		case !readable:
			leftovers = append(leftovers, Leftover{manifest.Name(m), file, Unreadable})
		case found && !allowEdits:
			leftovers = append(leftovers, Leftover{manifest.Name(m), file, EditNotAllowed})
		case found:
			return ignition.WithContent(resource, rewrite(content))
		}

		return resource
	})
	return edited, leftovers
}

// inScripts finds the units and other files that name both an authorized_keys
// file and a revoked key, as one that installs the key at boot does.
func (f *Files) inScripts(m *tree.Node, revoked authkeys.Revocation) []Leftover {
	var leftovers []Leftover
	check := func(path, content string) {
		if strings.Contains(content, "authorized_keys") && revoked.AppearsIn(content) {
			leftovers = append(leftovers, Leftover{manifest.Name(m), path, Script})
		}
	}

	budget := int64(ignition.MaxUnpacked)
	isOtherFile := func(file string) bool { return !f.holdsKeys(file) }
	mapResources(m, isOtherFile, func(file string, resource *tree.Node) *tree.Node {
		content, _ := ignition.Content(resource, &budget)
		check(file, content)
		return resource
	})

	for file, entry := range ignition.UnitFiles(m.Get("spec", "config")) {
		check(file, entry.Get("contents").Text())
	}

	return leftovers
}

// OtherKeyFile returns a file of m that admits core with a key that lines lack, or "".
func OtherKeyFile(m *tree.Node, lines []string) string {
	wanted := map[string]bool{}
	for _, line := range authkeys.Lines(strings.Join(lines, "\n")) {
		wanted[line.Fingerprint] = true
	}

	for _, k := range FindFiles(m).Keys(m) {
		if k.admitsCore() && !wanted[k.Fingerprint] {
			return k.Path
		}
	}

	return ""
}

// InMergedFiles returns the keys in the files that reach a pool's nodes. A later
// config's contents replace an earlier one's, and what is appended adds up.
func InMergedFiles(configs manifest.Set) []Key {
	lastWriter := map[string]*tree.Node{}
	for _, m := range configs {
		for _, file := range m.Get("spec", "config", "storage", "files").Items() {
			if file.Get("contents", "source") != nil && !file.Get("append").True() {
				lastWriter[file.Get("path").Text()] = m
			}
		}
	}

	files := FindFiles(configs...)
	var keys []Key
	for _, m := range configs {
		effective := m.Map(func(file *tree.Node) *tree.Node {
			last := lastWriter[file.Get("path").Text()]
			if last == nil || last == m || file.Get("append").True() {
				return file
			}
			return file.Without("contents")
		}, filesPath...)

		keys = append(keys, files.Keys(effective)...)
	}

	return keys
}
