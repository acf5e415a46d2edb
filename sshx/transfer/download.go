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

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

// Read streams one file to w and returns its mode. It follows a link. An absent
// file gives [fs.ErrNotExist].
func Read(ctx context.Context, c *sshx.Client, path string, w io.Writer, o Options) (mode fs.FileMode, err error) {
	remote, err := remotePath(path)
	if err != nil {
		return 0, pathError("read", path, err)
	}
	_, err = run(ctx, c, o, "read", []string{path}, func(j *job) error {
		if mode, err = j.host.get(ctx, remote, j.counted(path, w)); err != nil {
			return pathError("read", path, err)
		}
		return nil
	})
	return mode, err
}

// Download copies a file, or all that is in a folder, into the local folder dir,
// which it creates with mode 0700 if need be. Files and new folders get the
// host's permission bits. Links and special files in the tree are not copied.
// The report holds slash-separated paths relative to dir.
func Download(ctx context.Context, c *sshx.Client, path, dir string, o Options) (Report, error) {
	remote, err := remotePath(path)
	if err != nil {
		return Report{}, pathError("download", path, err)
	}
	return run(ctx, c, o, "download", []string{path}, func(j *job) error {
		entries, err := j.host.list(ctx, remote)
		if err != nil {
			return pathError("download", path, err)
		}
		return j.download(ctx, remote, entries, dir)
	})
}

func (j *job) download(ctx context.Context, remote string, entries []entry, dir string) error {
	if !entries[0].mode.IsDir() {
		entries, remote = []entry{{path.Base(remote), entries[0].mode}}, parent(remote)
	}
	for _, e := range entries {
		if !filepath.IsLocal(e.path) {
			return pathError("download", remote, fmt.Errorf("the host sent the name %q, which is not valid here or leads outside the destination", e.path))
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("transfer: %w", err)
	}
	// A Root also refuses to follow a link that is already in dir out of it.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("transfer: %w", err)
	}
	defer root.Close()

	var files []string
	for _, e := range entries {
		switch {
		case e.mode.IsRegular():
			files = append(files, e.path)
		case !e.mode.IsDir():
			j.report.Ignored = append(j.report.Ignored, e.path)
		default:
			err := root.Mkdir(e.path, 0o700)
			if err == nil {
				err = root.Chmod(e.path, e.mode.Perm()|0o700)
			}
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("transfer: %w", err)
			}
		}
	}
	for _, dir := range folders(files) {
		sweepLocal(root, dir)
	}
	return j.each(ctx, "download", files, func(i int) (bool, error) {
		return j.fetch(ctx, remote+"/"+files[i], root, files[i])
	})
}

func (j *job) fetch(ctx context.Context, remote string, root *os.Root, name string) (bool, error) {
	temp := path.Join(path.Dir(name), fileshell.TempName())
	file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, err
	}
	defer root.Remove(temp) //nolint:errcheck // it is gone once renamed
	defer file.Close()

	sum := sha256.New()
	mode, err := j.host.get(ctx, remote, j.counted(name, io.MultiWriter(file, sum)))
	if err != nil || j.SkipUnchanged && matches(root, name, mode.Perm(), sum.Sum(nil)) {
		return false, err
	}
	if err := errors.Join(file.Chmod(mode.Perm()), file.Sync(), file.Close()); err != nil {
		return false, err
	}
	return true, root.Rename(temp, name)
}

func matches(root *os.Root, name string, perm fs.FileMode, want []byte) bool {
	info, err := root.Lstat(name)
	// Windows keeps no permission bits to compare.
	if err != nil || !info.Mode().IsRegular() || info.Mode() != perm && runtime.GOOS != "windows" {
		return false
	}
	file, err := root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return err == nil && bytes.Equal(sum.Sum(nil), want)
}
