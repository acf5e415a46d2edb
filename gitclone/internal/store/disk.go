package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
	"github.com/latchkey/latchkey/internal/pause"
	"github.com/latchkey/latchkey/internal/text"
)

// disk is the backend for a Git folder. go-git's own is too slow, and writes in place.
type disk struct {
	layers
	ctx     context.Context
	dir     string
	storer  *filesystem.Storage
	room    *pack.Room
	packs   []*packFile
	files   []*os.File
	staging sync.WaitGroup

	mu      sync.Mutex
	scratch *claim // made when first needed, so that an idle call writes nothing

	loose, packed map[string]plumbing.Hash
	symbolic      map[string]string
}

// folderOf returns the folder with a storer's objects and refs, if it is on disk.
func folderOf(storer storage.Storer) string {
	s, ok := storer.(*filesystem.Storage)
	if !ok {
		return ""
	}
	dir := s.Filesystem().Root()
	if common, err := os.ReadFile(filepath.Join(dir, "commondir")); err == nil { // of a linked worktree
		dir = resolvePath(dir, strings.TrimSpace(string(common)))
	}
	theirs, err := s.Filesystem().Stat("objects")
	if err != nil {
		return ""
	}
	// billy wraps what os.SameFile needs, but only the system's own files have its kind of details.
	if ours, err := os.Stat(filepath.Join(dir, "objects")); err != nil || reflect.TypeOf(theirs.Sys()) != reflect.TypeOf(ours.Sys()) {
		return ""
	}
	return dir
}

func resolvePath(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}

const scratchPrefix = "latchkey-tmp-"

func openDisk(ctx context.Context, dir string, storer storage.Storer) (*disk, error) {
	d := &disk{ctx: ctx, dir: dir, storer: storer.(*filesystem.Storage)}
	d.room = pack.OnDisk(d.scratchDir)
	for _, dead := range deadClaims(dir, scratchPrefix) {
		d.breakLocks(dead)
		dead.release()
	}
	if err := d.openObjects(d.path("objects"), 0); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *disk) path(name string) string { return filepath.Join(d.dir, filepath.FromSlash(name)) }

func (d *disk) scratchDir() (_ string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.scratch == nil {
		if d.scratch, err = newClaim(d.dir, scratchPrefix); err != nil {
			return "", err
		}
	}
	return d.scratch.dir, nil
}

func (d *disk) closeFiles() {
	d.staging.Wait()
	for _, file := range d.files {
		file.Close()
	}
	d.files, d.layers, d.packs = nil, nil, nil
}

func (d *disk) close() {
	if d.closeFiles(); d.scratch != nil {
		d.scratch.release()
	}
	d.storer.Reindex() // we, or git, may have changed the packs since go-git last looked
}

// write makes a file in the scratch folder, and returns its path. With sync it waits
// until the file would outlast a power cut.
func (d *disk) write(mode fs.FileMode, sync bool, fill func(io.Writer) error) (string, error) {
	dir, err := d.scratchDir()
	if err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(dir, "file-"+randomName()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return "", err
	}
	if err = fill(file); err == nil && sync {
		err = file.Sync()
	}
	return file.Name(), cmp.Or(err, file.Close())
}

// replace swaps a file's content in one step. The caller holds its lock.
func (d *disk) replace(name string, content []byte) error {
	// Like git, we do not wait for a loose ref. One that a power cut empties is fetched again.
	written, err := d.write(0o666, !strings.HasPrefix(name, "refs/"), func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
	if err != nil {
		return err
	}
	return os.Rename(written, d.path(name))
}

// lockPatience is how long a lock of git's, or of another call, is waited for.
const lockPatience = 3 * time.Second

// locked runs f with git's lock on a file. The lock is a hard link to the scratch
// folder's owner file, which proves whose it was if this process dies.
func (d *disk) locked(name string, f func() error) error {
	if _, err := d.scratchDir(); err != nil {
		return err
	}
	lock := d.path(name) + ".lock"
	for waited := time.Duration(0); ; waited += lockPatience / 100 {
		err := os.MkdirAll(filepath.Dir(lock), 0o777)
		if err == nil {
			err = d.scratch.link(lock)
		}
		if err == nil {
			defer os.Remove(lock)
			return f()
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		} else if waited >= lockPatience {
			return fmt.Errorf("%s exists; if no git command is running there, remove it", lock)
		} else if err := pause.For(d.ctx, lockPatience/100); err != nil {
			return err
		}
	}
}

// breakLocks removes the locks that a dead process held. If one stays, locked names it.
func (d *disk) breakLocks(dead *claim) {
	unlock := func(path string) {
		if strings.HasSuffix(path, ".lock") && dead.owns(path) {
			_ = os.Remove(path)
		}
	}
	unlock(d.path("packed-refs.lock"))
	unlock(d.path("shallow.lock"))
	_ = filepath.WalkDir(d.path("refs"), func(path string, _ fs.DirEntry, _ error) error {
		unlock(path)
		return nil
	})
}

// readIfThere takes a missing file for an empty one.
func readIfThere(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d *disk) Shallow() (Set, error) {
	data, err := readIfThere(d.path("shallow"))
	shallow := Set{}
	for line := range strings.FieldsSeq(string(data)) {
		if plumbing.IsHash(line) {
			shallow[plumbing.NewHash(line)] = true
		}
	}
	return shallow, err
}

func (d *disk) SetShallow(shallow Set) error {
	return d.locked("shallow", func() error {
		if len(shallow) == 0 {
			return removeIfThere(d.path("shallow")) // to git even an empty file means shallow
		}
		var content []byte
		for _, hash := range shallow.Sorted() {
			content = fmt.Appendln(content, hash)
		}
		return d.replace("shallow", content)
	})
}

// Remote reads the file without go-git's checks, which refuse valid settings that are not ours to judge.
func (d *disk) Remote(name string) (urls, fetch []string, err error) {
	data, err := readIfThere(d.path("config"))
	if err != nil {
		return nil, nil, err
	}
	settings := config.New()
	if err := config.NewDecoder(bytes.NewReader(sectionsOf(text.Decode(data), "remote"))).Decode(settings); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", d.path("config"), err)
	}
	remote := settings.Section("remote").Subsection(name)
	return remote.OptionAll("url"), remote.OptionAll("fetch"), nil
}

// sectionsOf blanks the other sections of a config file, where git allows more than
// go-git's parser does. The lines keep their numbers.
func sectionsOf(file []byte, section string) (kept []byte) {
	inside, continued := false, false
	for line := range bytes.Lines(file) {
		trimmed := bytes.TrimSpace(line)
		if header, ok := bytes.CutPrefix(trimmed, []byte("[")); ok && !continued {
			name, _, _ := bytes.Cut(bytes.ReplaceAll(header, []byte("\t"), []byte(" ")), []byte(" "))
			inside = strings.EqualFold(string(name), section)
		}
		if continued = bytes.HasSuffix(trimmed, []byte(`\`)); !inside {
			line = []byte("\n")
		}
		kept = append(kept, line...)
	}
	return kept
}
