package machineconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
)

// Tree returns the files of fsys, in sorted order, to be written below dir on each
// node. Use [fs.Sub] for a part of fsys. It refuses links and other special files.
//
// A file gets the default mode, or 0755 if it is executable. One that only its owner
// may read gets 0600 or 0700. No other detail of the local mode counts, so that each
// checkout gives the same config. An embed.FS has no modes: set them on the result.
func Tree(fsys fs.FS, dir string) ([]NodeFile, error) {
	if fsys == nil || !path.IsAbs(dir) {
		return nil, errors.New("machineconfig: Tree needs a file system, and an absolute directory on the node")
	}

	var files []NodeFile
	budget := int64(ignition.MaxUnpacked)

	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}

		info, err := entry.Info()
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%q is a link or a special file; describe a link in Builder.Links", name)
		}

		data, err := readAtMost(fsys, name, budget)
		if err != nil {
			return err
		}

		budget -= int64(len(data))

		files = append(files, NodeFile{Path: path.Join(dir, name), Contents: Bytes(data), Mode: treeMode(info.Mode())})
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("machineconfig: reading the tree for %s: %w", dir, err)
	}

	return files, nil
}

func readAtMost(fsys fs.FS, name string, limit int64) ([]byte, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, errs.Newf(ErrTooLarge, "its files hold more than 64 MiB")
	}

	return data, err
}

func treeMode(local fs.FileMode) fs.FileMode {
	executable := local&0o111 != 0
	private := local&0o444 == 0o400

	switch {
	case private && executable:
		return 0o700
	case private:
		return 0o600
	case executable:
		return 0o755
	}

	return 0
}
