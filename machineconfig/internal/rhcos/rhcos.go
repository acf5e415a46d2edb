// Package rhcos knows the file system of an OpenShift node: which paths can be
// written, which name the same place, and where sshd reads keys.
//
// A node is an OSTree system. Its root directory is immutable, /usr, /boot and
// /sysroot are mounted read-only, and the traditional writable directories are
// links into /var.
package rhcos

import (
	"iter"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

var links = map[string]string{
	"/bin": "/usr/bin", "/sbin": "/usr/sbin", "/lib": "/usr/lib", "/lib64": "/usr/lib64", "/ostree": "/sysroot/ostree",
	"/home": "/var/home", "/mnt": "/var/mnt", "/opt": "/var/opt", "/root": "/var/roothome", "/srv": "/var/srv",
	"/usr/local": "/var/usrlocal", "/usr/tmp": "/var/tmp", "/media": "/run/media", "/var/run": "/run",
}

// Resolve cleans an absolute path, and follows the node's own links in it.
func Resolve(p string) string {
	p = path.Clean(p)
	for link, target := range links {
		if within(p, link) {
			return target + p[len(link):]
		}
	}
	return p
}

func within(p, dir string) bool {
	return strings.HasPrefix(p, dir) && (len(p) == len(dir) || p[len(dir)] == '/')
}

// A Kind is what a config puts at a path.
type Kind string

// The kinds.
const (
	Directory Kind = "directory"
	File      Kind = "file"
	Link      Kind = "link"
	Mount     Kind = "mount" // a file system, which makes its path writable
)

const maxPath, maxName = 4095, 255

// A Layout holds what configs put on a node.
type Layout struct {
	kinds  map[string]Kind // of files and links, by resolved path
	paths  map[string]string
	mounts map[string]bool
}

// Add records an entry.
func (l *Layout) Add(kind Kind, p string) {
	if l.kinds == nil {
		*l = Layout{map[string]Kind{}, map[string]string{}, map[string]bool{}}
	}
	switch resolved := Resolve(p); kind {
	case Mount:
		l.mounts[resolved] = true
	case File, Link:
		l.kinds[resolved] = kind
		l.paths[resolved] = p
	}
}

// parents yields the directories above a resolved path, less the root.
func parents(p string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 1; i < min(len(p), maxPath); i++ {
			if p[i] == '/' && !yield(p[:i]) {
				return
			}
		}
	}
}

// Above finds a file or link in the place of one of p's directories.
func (l *Layout) Above(p string) (other string, kind Kind, found bool) {
	for dir := range parents(Resolve(p)) {
		kind, found = l.kinds[dir]
		if found {
			return l.paths[dir], kind, true
		}
	}
	return "", "", false
}

var (
	writableDirs = []string{"/etc", "/var", "/run", "/tmp", "/dev"}
	readOnlyDirs = []string{"/usr", "/boot", "/sysroot", "/proc", "/sys"}
)

// Unwritable says why a node cannot make an entry at an absolute path, or is empty.
// If readOnly, the reason holds only for a stock node: its owner can lift it, with
// a unit that makes or mounts the directory.
func (l *Layout) Unwritable(kind Kind, p string) (reason string, readOnly bool) {
	const advice = "; use /etc, /var, /opt or /usr/local"

	resolved := Resolve(p)
	contains := func(dir string) bool { return within(resolved, dir) }
	tooLong := func(name string) bool { return len(name) > maxName }
	isStockDirectory := slices.Contains(writableDirs, resolved) || slices.Contains(slices.Collect(maps.Values(links)), resolved)

	mounted := l.mounts[resolved] && kind == Directory
	for dir := range parents(resolved) {
		mounted = mounted || l.mounts[dir]
	}

	switch {
	case len(p) > maxPath || slices.ContainsFunc(strings.Split(p, "/"), tooLong):
		return "is longer than Linux allows: 255 bytes for a name, and 4,095 in all", false
	case kind != Directory && isStockDirectory:
		return "is a directory on a node", false
	case mounted || slices.ContainsFunc(writableDirs, contains):
		return "", false
	case slices.ContainsFunc(readOnlyDirs, contains):
		return "is read-only on a node" + advice, true
	}

	return "is read-only on a node, whose root directory takes no new entry" + advice, true
}

// MountPoint is the path that a unit mounts, or empty.
func MountPoint(unit string) string {
	name, ok := strings.CutSuffix(unit, ".mount")
	p, err := strconv.Unquote(`"/` + strings.ReplaceAll(name, "-", "/") + `"`) // systemd escapes as \x2d
	if !ok || err != nil {
		return ""
	}
	return p
}
