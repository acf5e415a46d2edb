package sshxtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

const (
	root     = "root"
	maxLinks = 40
)

var (
	errIsFolder  = errors.New("is a directory")
	errNotFolder = errors.New("not a directory")
	errFull      = errors.New("no space left on device")
	errBusy      = errors.New("device or resource busy")
)

// A disk is the server's file system. Its paths are absolute and clean. The
// methods that take no lock are called with mu held.
type disk struct {
	home     string
	rootOnly []string
	mounts   []string

	mu    sync.Mutex
	nodes map[string]*File
	free  int64
	ids   map[string]int // of users and groups
}

func newDisk(o Options) (*disk, error) {
	d := &disk{
		home: path.Join("/home", o.User), free: cmp.Or(o.DiskSize, 1<<30), ids: map[string]int{o.User: 1000, root: 0},
		nodes: map[string]*File{"/": {Mode: fs.ModeDir | 0o755, Owner: own(root)}},
	}
	if o.User == root {
		d.home = "/root"
	}

	for _, p := range o.RootOnly {
		d.rootOnly = append(d.rootOnly, d.abs(p))
	}

	for _, p := range o.BindMounts {
		d.mounts = append(d.mounts, d.abs(p))
	}

	err := errors.Join(d.makeAll("/home", root), d.makeAll("/tmp", root), d.makeAll(d.home, o.User))
	for _, name := range slices.Sorted(maps.Keys(o.Files)) {
		if seedErr := d.seed(d.abs(name), o.Files[name], o.User); seedErr != nil {
			err = errors.Join(err, fmt.Errorf("Options.Files: %q: %w", name, seedErr))
		}
	}

	return d, err
}

func (d *disk) seed(p string, f File, user string) error {
	switch {
	case f.Link != "":
		f.Mode = fs.ModeSymlink | 0o777
	case f.Mode.IsDir():
		f.Mode = fs.ModeDir | cmp.Or(f.Mode&^fs.ModeDir, 0o755)
	default:
		f.Mode = cmp.Or(f.Mode, 0o644)
	}

	var err error
	if f.Mode.IsDir() {
		err = d.makeAll(p, user)
	} else {
		err = errors.Join(d.makeAll(path.Dir(p), user), d.create(p, f.Mode, user))
	}

	if err != nil {
		return err
	}

	node := d.nodes[p]
	node.Mode = f.Mode
	node.Owner = chown(own(user), f.Owner)
	node.Link = f.Link
	return d.write(node, f.Content, 0)
}

func (f *File) clone() File {
	copied := *f
	copied.Content = bytes.Clone(f.Content)
	return copied
}

func userOf(owner string) string {
	user, _, _ := strings.Cut(owner, ":")
	return user
}

func own(user string) string { return user + ":" + user }

// chown returns the owner after a change to user or user:group.
func chown(owner, change string) string {
	oldUser, oldGroup, _ := strings.Cut(owner, ":")
	user, group, _ := strings.Cut(change, ":")
	return cmp.Or(user, oldUser) + ":" + cmp.Or(group, oldGroup)
}

func (d *disk) abs(p string) string {
	if p == "~" || strings.HasPrefix(p, "~/") {
		p = "." + p[1:]
	}
	if path.IsAbs(p) {
		return path.Clean(p)
	}
	return path.Join(d.home, p)
}

func within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

// resolve returns p without links. With asSudo it refuses a user's link to what that user does not own.
func (d *disk) resolve(p string, followLast, asSudo bool) (string, error) {
	resolved := "/"
	rest := strings.Split(p, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		f := d.nodes[next]
		isLink := f != nil && f.Link != ""
		follows := len(rest) > 0 || followLast
		if !isLink || !follows {
			resolved = next
			continue
		}

		links++
		if links > maxLinks {
			return "", fileshell.Reply{Status: fileshell.LinkLoop}
		}
		if asSudo && !d.isTrusted(next) {
			return "", fileshell.Reply{Status: fileshell.UnsafeLink, Detail: next}
		}

		if path.IsAbs(f.Link) {
			resolved = "/"
		}

		rest = append(strings.Split(f.Link, "/"), rest...)
	}

	return resolved, nil
}

func (d *disk) isTrusted(link string) bool {
	owner := userOf(d.nodes[link].Owner)
	target, _ := d.resolve(link, true, false) // a loop leads to nothing
	return owner == root || d.nodes[target] != nil && userOf(d.nodes[target].Owner) == owner
}

// truncate leaves an empty file at p, which is the old one if that is a file.
func (d *disk) truncate(p, user string) error {
	f := d.nodes[p]
	if f != nil && f.Mode.IsRegular() {
		d.free += int64(len(f.Content))
		f.Content = nil
		return nil
	}

	_ = d.remove(p) // create says what is in the way
	return d.create(p, 0o600, user)
}

func (d *disk) reaches(user, p string) bool {
	return user == root || !slices.ContainsFunc(d.rootOnly, func(dir string) bool { return within(p, dir) })
}

func (d *disk) find(p string) (*File, error) {
	if f := d.nodes[p]; f != nil {
		return f, nil
	}
	return nil, fs.ErrNotExist
}

func (d *disk) create(p string, mode fs.FileMode, user string) error {
	dir, err := d.find(path.Dir(p))
	switch {
	case err != nil:
		return err
	case !dir.Mode.IsDir():
		return errNotFolder
	case d.nodes[p] != nil:
		return fs.ErrExist
	}

	d.nodes[p] = &File{Mode: mode, Owner: own(user)}
	return nil
}

func (d *disk) makeAll(p, user string) error {
	if f := d.nodes[p]; f != nil && f.Mode.IsDir() {
		return nil
	} else if f != nil {
		return errNotFolder
	}

	if err := d.makeAll(path.Dir(p), user); err != nil {
		return err
	}

	return d.create(p, fs.ModeDir|0o755, user)
}

func (d *disk) write(f *File, data []byte, offset int64) error {
	if offset < 0 || offset-int64(len(f.Content)) > d.free-int64(len(data)) {
		return errFull
	}

	if more := offset + int64(len(data)) - int64(len(f.Content)); more > 0 {
		d.free -= more
		f.Content = append(f.Content, make([]byte, more)...)
	}

	copy(f.Content[offset:], data)
	return nil
}

func (d *disk) remove(p string) error {
	f, err := d.find(p)
	switch {
	case err != nil:
		return err
	case f.Mode.IsDir():
		return errIsFolder
	}

	d.free += int64(len(f.Content))
	delete(d.nodes, p)
	return nil
}

func (d *disk) rename(from, to string) error {
	f, err := d.find(from)
	switch dir := d.nodes[path.Dir(to)]; {
	case err != nil || from == to:
		return err
	case f.Mode.IsDir():
		return errIsFolder
	case dir == nil || !dir.Mode.IsDir():
		return fs.ErrNotExist
	case slices.Contains(d.mounts, to):
		return errBusy
	}

	if err := d.remove(to); errors.Is(err, errIsFolder) {
		return err
	}

	delete(d.nodes, from)
	d.nodes[to] = f
	return nil
}

// below returns the paths under dir, each after its folder.
func (d *disk) below(dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.nodes)), func(p string) bool { return p == dir || !within(p, dir) })
}

// id gives a user or group a number when it is first asked for.
func (d *disk) id(name string) int {
	if n, err := strconv.Atoi(name); err == nil {
		return n
	}
	if _, ok := d.ids[name]; !ok {
		d.ids[name] = 1000 + len(d.ids)
	}
	return d.ids[name]
}

func (d *disk) name(id uint32) string {
	for name, known := range d.ids {
		if known == int(id) {
			return name
		}
	}
	return fmt.Sprint(id)
}

func (d *disk) file(p string) (File, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, ok := d.nodes[p]
	if !ok {
		return File{}, false
	}
	return f.clone(), true
}

func (d *disk) files() map[string]File {
	d.mu.Lock()
	defer d.mu.Unlock()

	all := map[string]File{}
	for p, f := range d.nodes {
		if !f.Mode.IsDir() {
			all[p] = f.clone()
		}
	}

	return all
}

func (d *disk) writeFile(p string, content []byte, user string) error {
	d.mu.Lock()
	defer d.mu.Unlock()

	p, err := d.resolve(p, true, false)
	if err != nil {
		return err
	}

	if d.nodes[p] == nil {
		return d.seed(p, File{Content: content}, user)
	}
	if err := d.truncate(p, user); err != nil {
		return err
	}

	return d.write(d.nodes[p], content, 0)
}
