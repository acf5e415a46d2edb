package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

// Read streams one file to w and returns its mode. It follows a link. An absent
// file gives [fs.ErrNotExist].
func Read(ctx context.Context, c *sshx.Client, path string, w io.Writer, o Options) (mode fs.FileMode, err error) {
	remote, err := remotePath(path)
	if err != nil {
		return 0, pathError(opRead, path, err)
	}

	j := newJob(c, o, opRead, []string{path})
	_, err = j.run(ctx, preferSFTP, func() (err error) {
		mode, err = j.host.get(ctx, remote, j.withProgress(path, w))
		if err != nil {
			return pathError(opRead, path, err)
		}
		return nil
	})
	return mode, err
}

// Download copies a file, or all that is in a folder, into the local folder dir,
// which it creates with mode 0700 if need be. Files and new folders get the
// host's permission bits. Links and special files in the tree are not copied.
// The report holds slash-separated paths relative to dir.
//
// A link in dir at a file's path is an error, unless Options.ReplaceLinks is set.
func Download(ctx context.Context, c *sshx.Client, path, dir string, o Options) (Report, error) {
	remote, err := remotePath(path)
	if err != nil {
		return Report{}, pathError(opDownload, path, err)
	}

	d := &download{job: newJob(c, o, opDownload, []string{path}), remote: remote}
	return d.run(ctx, preferSFTP, func() error {
		entries, err := d.list(ctx)
		if err != nil {
			return pathError(opDownload, path, err)
		}

		d.root, err = openDestination(dir)
		if err != nil {
			return fmt.Errorf("transfer: %w", err)
		}
		defer d.root.Close()

		return d.fetchAll(ctx, entries)
	})
}

// A download is one call of Download.
type download struct {
	*job
	remote string // the folder on the host
	root   *os.Root
}

func (d *download) list(ctx context.Context) ([]entry, error) {
	entries, err := d.host.list(ctx, d.remote)
	if err != nil {
		return nil, err
	}

	if !entries[0].mode.IsDir() {
		entries = []entry{{path: path.Base(d.remote), mode: entries[0].mode}}
		d.remote = parent(d.remote)
	}

	for _, e := range entries {
		if !filepath.IsLocal(e.path) {
			return nil, fmt.Errorf("the host sent the name %q, which is not valid here or leads outside the destination", e.path)
		}
	}

	return entries, nil
}

// openDestination returns a Root, which also refuses to follow a link that is already in dir out of it.
func openDestination(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

func (d *download) fetchAll(ctx context.Context, entries []entry) error {
	var files []string
	existing := map[string]bool{}
	for _, e := range entries {
		if !e.mode.IsRegular() {
			continue
		}

		files = append(files, e.path)

		info, err := d.root.Lstat(e.path)
		existing[e.path] = err == nil
		if err == nil && info.Mode().Type() == fs.ModeSymlink && !d.ReplaceLinks {
			return pathError(opDownload, e.path, errors.New("the local file is a symbolic link; Options.ReplaceLinks replaces it"))
		}
	}

	if err := d.makeFolders(entries); err != nil {
		return fmt.Errorf("transfer: %w", err)
	}

	for _, dir := range folders(files) {
		sweepLocal(d.root, dir)
	}

	states, err := d.checksums(ctx, slices.DeleteFunc(slices.Clone(files), func(name string) bool { return !existing[name] }))
	if err != nil {
		return err
	}

	return d.each(ctx, files, func(i int) (outcome, error) {
		state := states[files[i]]
		if state.hasChecksum && d.hasLocally(files[i], state.Mode.Perm(), state.SHA256[:]) {
			return untouched, nil
		}
		return d.fetch(ctx, files[i])
	})
}

func (d *download) makeFolders(entries []entry) error {
	for _, e := range entries {
		if e.mode.IsRegular() {
			continue
		}

		if !e.mode.IsDir() {
			d.report.Ignored = append(d.report.Ignored, e.path)
			continue
		}

		err := d.root.Mkdir(e.path, 0o700)
		if err == nil {
			err = d.root.Chmod(e.path, e.mode.Perm()|0o700)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// checksums asks the host's shell, if it has one, about the files that SkipUnchanged may leave alone.
func (d *download) checksums(ctx context.Context, names []string) (map[string]fileState, error) {
	if !d.SkipUnchanged || len(names) == 0 {
		return nil, nil
	}

	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = d.remote + "/" + name
	}

	var states []fileState
	var err error
	if d.usesShell() {
		states, err = d.stat(paths, true)
	} else {
		states, err = d.statInShell(ctx, paths, func(int) bool { return true }, true)
	}

	byName := map[string]fileState{}
	for i, state := range states {
		byName[names[i]] = state
	}

	return byName, err
}

func (d *download) fetch(ctx context.Context, name string) (outcome, error) {
	temp := path.Join(path.Dir(name), fileshell.TempName())
	file, err := d.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return untouched, err
	}
	defer d.root.Remove(temp) //nolint:errcheck // it is gone once renamed
	defer file.Close()

	hash := sha256.New()
	mode, err := d.host.get(ctx, d.remote+"/"+name, d.withProgress(name, io.MultiWriter(file, hash)))
	if err != nil {
		return untouched, err
	}
	if d.SkipUnchanged && d.hasLocally(name, mode.Perm(), hash.Sum(nil)) {
		return untouched, nil
	}

	if err := errors.Join(file.Chmod(mode.Perm()), file.Sync(), file.Close()); err != nil {
		return untouched, err
	}
	if err := d.root.Rename(temp, name); err != nil {
		return untouched, err
	}

	return changed, nil
}

// hasLocally reports whether the local file has this mode and checksum.
func (d *download) hasLocally(name string, perm fs.FileMode, sum []byte) bool {
	info, err := d.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	// Windows keeps no permission bits to compare.
	if info.Mode() != perm && runtime.GOOS != "windows" {
		return false
	}

	file, err := d.root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()

	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return err == nil && bytes.Equal(hash.Sum(nil), sum)
}
