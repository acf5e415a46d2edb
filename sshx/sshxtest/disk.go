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
)

const root = "root"

var (
	errIsFolder  = errors.New("is a directory")
	errNotFolder = errors.New("not a directory")
	errFull      = errors.New("no space left on device")
)

// A disk is the server's file system. Its paths are absolute and clean. The
// methods that take no lock are called within do.
type disk struct {
	home     string
	rootOnly []string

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
	err := errors.Join(d.makeAll("/home", root), d.makeAll("/tmp", root), d.makeAll(d.home, o.User))
	for _, name := range slices.Sorted(maps.Keys(o.Files)) {
		if seedErr := d.seed(d.abs(name), o.Files[name], o.User); seedErr != nil {
			err = errors.Join(err, fmt.Errorf("Options.Files: %q: %w", name, seedErr))
		}
	}
	return d, err
}

func (d *disk) seed(p string, f File, user string) (err error) {
	mode := cmp.Or(f.Mode, 0o644)
	if f.Mode.IsDir() {
		mode, err = fs.ModeDir|cmp.Or(f.Mode&^fs.ModeDir, 0o755), d.makeAll(p, user)
	} else if err = d.makeAll(path.Dir(p), user); err == nil {
		if err = d.create(p, mode, user); err == nil {
			err = d.write(d.nodes[p], f.Content, 0)
		}
	}
	if err == nil {
		d.nodes[p].Mode, d.nodes[p].Owner = mode, chown(own(user), f.Owner)
	}
	return err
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

// do runs work on p, if user may reach it.
func (d *disk) do(user, p string, work func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.reaches(user, p) {
		return fs.ErrPermission
	}
	return work()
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
	return File{bytes.Clone(f.Content), f.Mode, f.Owner}, true
}

func (d *disk) files() map[string]File {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := map[string]File{}
	for p, f := range d.nodes {
		if !f.Mode.IsDir() {
			all[p] = File{bytes.Clone(f.Content), f.Mode, f.Owner}
		}
	}
	return all
}
