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

// on runs work on the path that p leads to, and gives an error the status that OpenSSH would.
func (h handlers) on(p string, followLast bool, work func(p string) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()

	p, err := h.locate(p, followLast)
	if err == nil {
		err = work(p)
	}

	switch {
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

func (h handlers) locate(p string, followLast bool) (string, error) {
	p, err := h.resolve(p, followLast, false)
	if err == nil && !h.reaches(h.user, p) {
		err = fs.ErrPermission
	}
	return p, err
}

func (h handlers) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	var content []byte
	err := h.on(r.Filepath, true, func(p string) error {
		f, err := h.find(p)
		if err == nil {
			content = bytes.Clone(f.Content)
		}
		return err
	})
	return bytes.NewReader(content), err
}

func (h handlers) Filewrite(r *sftp.Request) (io.WriterAt, error) {
	file := openFile{handlers: h}
	err := h.on(r.Filepath, !r.Pflags().Excl, func(p string) (err error) {
		if r.Pflags().Trunc && !r.Pflags().Excl {
			err = h.truncate(p, h.user)
		} else {
			err = h.create(p, 0o600, h.user)
		}
		file.file = h.nodes[p]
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
	return h.on(r.Filepath, r.Method == "Setstat", func(p string) error {
		switch r.Method {
		case "Mkdir":
			return h.create(p, fs.ModeDir|0o755, h.user)
		case "Remove":
			return h.remove(p)
		case "Rename", "PosixRename":
			target, err := h.locate(r.Target, false)
			if err != nil {
				return err
			}
			return h.rename(p, target)
		case "Setstat":
			return h.setAttributes(p, r)
		}
		return errors.ErrUnsupported
	})
}

func (h handlers) setAttributes(p string, r *sftp.Request) error {
	f, err := h.find(p)
	if err != nil {
		return err
	}

	if r.AttrFlags().Permissions {
		f.Mode = f.Mode&fs.ModeDir | fromChmodBits(r.Attributes().Mode)
	}

	if r.AttrFlags().UidGid {
		if h.user != root {
			return fs.ErrPermission
		}
		f.Owner = h.name(r.Attributes().UID) + ":" + h.name(r.Attributes().GID)
	}

	return nil
}

func (h handlers) Readlink(link string) (target string, err error) {
	err = h.on(link, false, func(p string) error {
		f, err := h.find(p)
		if err != nil {
			return err
		}
		if f.Link == "" {
			return fs.ErrInvalid
		}

		target = f.Link
		return nil
	})
	return target, err
}

func (h handlers) Lstat(r *sftp.Request) (sftp.ListerAt, error) { return h.describe(r, false) }

func (h handlers) Filelist(r *sftp.Request) (sftp.ListerAt, error) { return h.describe(r, true) }

func (h handlers) describe(r *sftp.Request, followLast bool) (sftp.ListerAt, error) {
	var list listing
	err := h.on(r.Filepath, followLast, func(p string) error {
		if _, err := h.find(p); err != nil {
			return err
		}

		if r.Method != "List" {
			list = listing{h.stat(p)}
			return nil
		}

		for _, child := range h.below(p) {
			if path.Dir(child) == p {
				list = append(list, h.stat(child))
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
