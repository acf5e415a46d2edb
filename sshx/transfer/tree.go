package transfer

import (
	"fmt"
	"io/fs"
	"path"
)

// Tree lists the folders and files of fsys, with their modes, for an [Upload]
// into dir. A file is open only while it is uploaded. A link or special file is an error.
//
// A folder that exists on the host keeps its mode and owner, and so does dir itself.
// New folders get their mode from fsys, and stay writable by their owner.
func Tree(fsys fs.FS, dir string) ([]File, error) {
	var files []File
	err := fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}

		info, err := d.Info()
		if err != nil {
			return err
		}

		f := File{Path: path.Join(dir, name), Mode: info.Mode().Perm()}
		switch {
		case d.IsDir():
			f.Mode |= fs.ModeDir | 0o700
			f.keepExisting = true
		case d.Type().IsRegular():
			f.Content = &treeFile{fsys: fsys, name: name}
		default:
			return fmt.Errorf("%q is a link or a special file", name)
		}

		files = append(files, f)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("transfer: %w", err)
	}

	return files, nil
}

// A treeFile is opened at its first Read. An upload opens the file anew, and does not use Read.
type treeFile struct {
	fsys fs.FS
	name string
	file fs.File
}

func (t *treeFile) Read(p []byte) (int, error) {
	if t.file == nil {
		file, err := t.fsys.Open(t.name)
		if err != nil {
			return 0, err
		}
		t.file = file
	}
	return t.file.Read(p)
}
