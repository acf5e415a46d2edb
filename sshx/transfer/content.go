package transfer

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
)

// unspent returns a reader of its own for content that can be read again: a
// retry with a drained one would replace a file with nothing. It goes by concrete
// type, since a wrapper may read differently from what it embeds.
func unspent(content io.Reader) io.Reader {
	switch r := content.(type) {
	case *bytes.Reader:
		return new(*r)
	case *strings.Reader:
		return new(*r)
	case *bytes.Buffer:
		return bytes.NewReader(r.Bytes())
	case *treeFile:
		return &treeFile{fsys: r.fsys, name: r.name}
	case *os.File:
		if info, err := r.Stat(); err == nil && info.Mode().IsRegular() {
			if at, err := r.Seek(0, io.SeekCurrent); err == nil {
				return io.NewSectionReader(r, at, math.MaxInt64-at)
			}
		}
	}
	return content
}

// Tree lists the folders and files of fsys, with their modes, for an [Upload]
// into dir. A file is open only while it is uploaded. Folders stay writable by
// their owner, and dir itself keeps its mode. A link or special file is an error.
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

type treeFile struct {
	fsys fs.FS
	name string
	file fs.File
}

func (t *treeFile) Read(p []byte) (n int, err error) {
	if t.file == nil {
		if t.file, err = t.fsys.Open(t.name); err != nil {
			t.file = nil
			return 0, err
		}
	}
	return t.file.Read(p)
}

func (t *treeFile) close() {
	if t.file != nil {
		t.file.Close()
	}
}
