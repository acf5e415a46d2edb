package sshxtest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/pkg/sftp"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

func (s *Server) serveSFTP(session *sshtest.Session) int {
	h := handlers{s.disk, s.options.User}
	server := sftp.NewRequestServer(struct {
		io.Reader
		io.Writer
		io.Closer
	}{session.Stdin, session.Stdout, io.NopCloser(nil)}, sftp.Handlers{FileGet: h, FilePut: h, FileCmd: h, FileList: h}, sftp.WithStartDirectory(s.disk.home))
	if err := server.Serve(); err != nil && !errors.Is(err, io.EOF) {
		return 1
	}
	return 0
}

// handlers serve what package transfer asks of SFTP.
type handlers struct {
	*disk
	user string
}

// on gives an error the status that OpenSSH would.
func (h handlers) on(p string, work func() error) error {
	switch err := h.do(h.user, p, work); {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		return sftp.ErrSSHFxPermissionDenied
	case errors.Is(err, fs.ErrNotExist):
		return sftp.ErrSSHFxNoSuchFile
	case errors.Is(err, errors.ErrUnsupported):
		return sftp.ErrSSHFxOpUnsupported
	}
	return sftp.ErrSSHFxFailure
}

func (h handlers) Fileread(r *sftp.Request) (content io.ReaderAt, _ error) {
	err := h.on(r.Filepath, func() error {
		f, err := h.find(r.Filepath)
		if err == nil {
			content = bytes.NewReader(bytes.Clone(f.Content))
		}
		return err
	})
	return content, err
}

func (h handlers) Filewrite(r *sftp.Request) (file io.WriterAt, _ error) {
	err := h.on(r.Filepath, func() error {
		if r.Pflags().Trunc && !r.Pflags().Excl {
			_ = h.remove(r.Filepath) // create says what is in the way
		}
		err := h.create(r.Filepath, 0o600, h.user)
		file = openFile{h, h.nodes[r.Filepath]}
		return err
	})
	return file, err
}

type openFile struct {
	handlers
	file *File
}

func (f openFile) WriteAt(data []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.write(f.file, data, offset) != nil {
		return 0, sftp.ErrSSHFxFailure
	}
	return len(data), nil
}

func (h handlers) PosixRename(r *sftp.Request) error { return h.Filecmd(r) }

func (h handlers) Filecmd(r *sftp.Request) error {
	return h.on(r.Filepath, func() error {
		switch r.Method {
		case "Mkdir":
			return h.create(r.Filepath, fs.ModeDir|0o755, h.user)
		case "Remove":
			return h.remove(r.Filepath)
		case "Rename", "PosixRename":
			if !h.reaches(h.user, r.Target) {
				return fs.ErrPermission
			}
			return h.rename(r.Filepath, r.Target)
		case "Setstat":
			return h.setAttributes(r)
		}
		return errors.ErrUnsupported
	})
}

func (h handlers) setAttributes(r *sftp.Request) error {
	f, err := h.find(r.Filepath)
	if err != nil {
		return err
	}
	if r.AttrFlags().Permissions {
		f.Mode = f.Mode&fs.ModeDir | fileshell.FileMode(r.Attributes().Mode)
	}
	if r.AttrFlags().UidGid {
		if h.user != root {
			return fs.ErrPermission
		}
		f.Owner = h.name(r.Attributes().UID) + ":" + h.name(r.Attributes().GID)
	}
	return nil
}

func (h handlers) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	var list listing
	err := h.on(r.Filepath, func() error {
		if _, err := h.find(r.Filepath); err != nil {
			return err
		}
		if r.Method == "Readlink" {
			return errors.ErrUnsupported
		}
		if r.Method != "List" {
			list = listing{h.stat(r.Filepath)}
			return nil
		}
		for _, p := range h.below(r.Filepath) {
			if path.Dir(p) == r.Filepath {
				list = append(list, h.stat(p))
			}
		}
		return nil
	})
	return list, err
}

type listing []fs.FileInfo

func (l listing) ListAt(into []fs.FileInfo, offset int64) (int, error) {
	if offset >= int64(len(l)) {
		return 0, io.EOF
	}
	return copy(into, l[offset:]), nil
}

func (h handlers) stat(p string) info {
	f := h.nodes[p]
	user, group, _ := strings.Cut(f.Owner, ":")
	return info{path.Base(p), int64(len(f.Content)), f.Mode, uint32(h.id(user)), uint32(h.id(group))}
}

type info struct {
	name     string
	size     int64
	mode     fs.FileMode
	uid, gid uint32
}

func (i info) Name() string      { return i.name }
func (i info) Size() int64       { return i.size }
func (i info) Mode() fs.FileMode { return i.mode }
func (i info) IsDir() bool       { return i.mode.IsDir() }
func (info) ModTime() time.Time  { return time.Now() }
func (info) Sys() any            { return nil }
func (i info) Uid() uint32       { return i.uid } //nolint:revive // pkg/sftp's spelling
func (i info) Gid() uint32       { return i.gid }
