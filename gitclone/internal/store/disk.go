package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// disk is the backend for a Git folder. go-git's own is too slow, and writes in place.
type disk struct {
	ctx     context.Context
	dir     string
	storer  *filesystem.Storage
	scratch *pack.Scratch

	objectsMu sync.RWMutex
	objects   objectDirs

	staging   sync.WaitGroup
	spools    []*os.File // of the packs that were staged
	promisor  bool       // mark the packs as those of a partial clone
	keepFiles []string   // protect the packs that we installed from git gc

	tempMu sync.Mutex
	temp   *tempDir // made when first needed, so that an idle call writes nothing

	packedRefs packedRefsCache
}

// gitDirOf returns the folder with a storer's objects and refs, or nothing if it is not on disk.
func gitDirOf(storer storage.Storer) string {
	s, ok := storer.(*filesystem.Storage)
	if !ok {
		return ""
	}

	dir := commonDirOf(s.Filesystem().Root())

	viaBilly, billyErr := s.Filesystem().Stat("objects")
	viaOS, osErr := os.Stat(filepath.Join(dir, "objects"))
	if billyErr != nil || osErr != nil {
		return ""
	}

	// billy wraps what os.SameFile needs, but only real files have the system's kind of details.
	if reflect.TypeOf(viaBilly.Sys()) != reflect.TypeOf(viaOS.Sys()) {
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

const tempPrefix = "latchkey-tmp-"

func openDisk(ctx context.Context, dir string, storer storage.Storer) (*disk, error) {
	d := &disk{ctx: ctx, dir: dir, storer: storer.(*filesystem.Storage)}
	d.scratch = pack.OnDisk(d.tempPath)

	if err := d.checkFormat(); err != nil {
		return nil, err
	}

	for _, abandoned := range abandonedTempDirs(dir, tempPrefix) {
		d.breakLocks(abandoned)
		abandoned.remove()
	}

	if err := d.scanObjects(true); err != nil {
		d.close()
		return nil, err
	}

	return d, nil
}

// Reload also notices a repository that git has converted to another format meanwhile.
func (d *disk) Reload() error {
	if err := d.checkFormat(); err != nil {
		return err
	}

	d.closeObjects()

	return d.scanObjects(false)
}

func (d *disk) close() {
	d.staging.Wait()
	for _, spool := range d.spools {
		spool.Close()
	}

	d.closeObjects()
	d.removeKeepFiles()
	if d.temp != nil {
		d.temp.remove()
	}

	d.storer.Reindex() // we, or git, may have changed the packs since go-git last looked
}

// path returns where a file of the Git folder is.
func (d *disk) path(name string) string {
	return filepath.Join(d.dir, filepath.FromSlash(name))
}

// tempPath returns this call's temporary folder, which it makes if need be.
func (d *disk) tempPath() (string, error) {
	d.tempMu.Lock()
	defer d.tempMu.Unlock()

	if d.temp == nil {
		temp, err := newTempDir(d.dir, tempPrefix)
		if err != nil {
			return "", err
		}
		d.temp = temp
	}

	return d.temp.path, nil
}

// writeTemp makes a file in the temporary folder, and returns its path. With sync it
// waits until the file would outlast a power cut.
func (d *disk) writeTemp(mode fs.FileMode, sync bool, fill func(io.Writer) error) (string, error) {
	dir, err := d.tempPath()
	if err != nil {
		return "", err
	}

	file, err := os.OpenFile(filepath.Join(dir, "file-"+randomName()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return "", err
	}

	err = fill(file)
	if err == nil && sync {
		err = file.Sync()
	}

	return file.Name(), cmp.Or(err, file.Close())
}

// replace swaps a file's content in one step. The caller holds its lock.
func (d *disk) replace(name string, content []byte) error {
	// Like git, we do not sync a loose ref. One that a power cut empties is fetched again.
	sync := !strings.HasPrefix(name, "refs/")

	temp, err := d.writeTemp(0o666, sync, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
	if err != nil {
		return err
	}

	return os.Rename(temp, d.path(name))
}

func (d *disk) Shallow() (Set, error) {
	data, err := readIfExists(d.path("shallow"))
	if err != nil {
		return nil, err
	}

	shallow := Set{}
	for line := range strings.FieldsSeq(string(data)) {
		if plumbing.IsHash(line) {
			shallow[plumbing.NewHash(line)] = true
		}
	}

	return shallow, nil
}

func (d *disk) editShallow(edit func(Set) (Set, error)) error {
	return d.withLock("shallow", func() error {
		current, err := d.Shallow()
		if err != nil {
			return err
		}

		edited, err := edit(current)
		if err != nil || maps.Equal(edited, current) {
			return err
		}

		if len(edited) == 0 {
			return removeIfExists(d.path("shallow")) // to git even an empty file means shallow
		}

		if err := d.removeCommitGraph(); err != nil {
			return err
		}

		var content []byte
		for _, hash := range edited.Sorted() {
			content = fmt.Appendln(content, hash)
		}

		return d.replace("shallow", content)
	})
}

// removeCommitGraph removes git's cache of each commit's parents. git neither uses nor
// updates it in a shallow clone, but git fsck fails on parents that were cut off.
func (d *disk) removeCommitGraph() error {
	if err := removeIfExists(d.path("objects/info/commit-graph")); err != nil {
		return err
	}

	return os.RemoveAll(d.path("objects/info/commit-graphs"))
}

// readIfExists takes a missing file for an empty one.
func readIfExists(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}

	return data, err
}

func removeIfExists(path string) error {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}

	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)

	return !errors.Is(err, fs.ErrNotExist)
}
