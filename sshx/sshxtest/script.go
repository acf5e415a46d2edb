package sshxtest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/fileshell"
	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// A script does on the disk what [fileshell.Script] does on a host.
type script struct {
	*disk
	user  string
	temps map[string]bool
}

func (s *Server) serveScript(spec launch.Spec, stdin *bufio.Reader, stdout io.Writer) int {
	sh, marker := &script{s.disk, s.options.User, map[string]bool{}}, spec.Env[fileshell.MarkerVariable]
	if spec.Mode != launch.AsLogin {
		sh.user = root
	}
	defer func() {
		for temp := range sh.temps {
			_ = sh.do(root, temp, func() error { return sh.remove(temp) })
		}
	}()
	fmt.Fprint(stdout, fileshell.Reply{Status: fileshell.OK}.Line(marker))
	for {
		r, err := fileshell.ReadRequest(stdin, marker)
		var in, out bytes.Buffer
		if err == nil {
			_, err = io.CopyN(&in, stdin, int64(r.Size))
		}
		if err != nil {
			return 0
		}
		r.Path = sh.abs(fromOctal(r.Path))
		var reply fileshell.Reply
		err = sh.do(sh.user, r.Path, func() (err error) {
			reply, err = sh.serve(r, in.Bytes(), &out)
			return err
		})
		if err != nil && r.Op != fileshell.Sweep {
			fmt.Fprint(stdout, failure(err).Line(marker))
			return 1
		} else if err != nil {
			reply.Status = fileshell.OK
		}
		out.WriteString(reply.Line(marker))
		_, _ = out.WriteTo(stdout) // a failure ends the input too
	}
}

func failure(err error) fileshell.Reply {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fileshell.Reply{Status: fileshell.Absent}
	case errors.Is(err, errIsFolder):
		return fileshell.Reply{Status: fileshell.NotFile}
	case errors.Is(err, errNotFolder):
		return fileshell.Reply{Status: fileshell.NotFolder}
	}
	// As the C library words it.
	return fileshell.Reply{Status: fileshell.Failed, Detail: strings.ToUpper(err.Error()[:1]) + err.Error()[1:]}
}

var ok, same = fileshell.Reply{Status: fileshell.OK}, fileshell.Reply{Status: fileshell.Same}

func (s *script) serve(r fileshell.Request, data []byte, out *bytes.Buffer) (fileshell.Reply, error) {
	temp, old := path.Join(path.Dir(r.Path), r.Temp), s.nodes[r.Path]
	switch r.Op {
	case fileshell.Begin:
		if old != nil && old.Mode.IsDir() {
			return ok, errIsFolder
		}
		if err := errors.Join(s.makeAll(path.Dir(temp), s.user), s.create(temp, 0o600, s.user)); err != nil {
			return ok, errNotFolder
		}
		s.temps[temp] = true
		fallthrough
	case fileshell.Append:
		f, err := s.find(temp)
		if err != nil {
			return ok, err
		}
		return ok, s.write(f, data, int64(len(f.Content)))
	case fileshell.Commit:
		return s.commit(r, temp, old)
	case fileshell.Folder:
		if r.Mode |= fs.ModeDir; asWanted(old, r) {
			return same, nil
		}
		if err := s.makeAll(r.Path, s.user); err != nil {
			return ok, err
		}
		return ok, s.set(s.nodes[r.Path], r)
	case fileshell.Remove:
		if old == nil {
			return same, nil
		}
		return ok, s.remove(r.Path)
	case fileshell.Sweep:
		return ok, nil // nothing here lives for an hour
	}
	if old == nil {
		return ok, fs.ErrNotExist
	}
	return s.read(r, old, out)
}

func asWanted(f *File, r fileshell.Request) bool {
	return f != nil && f.Mode == r.Mode && f.Owner == chown(f.Owner, r.Owner)
}

func (s *script) set(f *File, r fileshell.Request) error {
	owner := chown(f.Owner, r.Owner)
	if owner != f.Owner && s.user != root {
		return errors.New("operation not permitted")
	}
	f.Mode, f.Owner = r.Mode, owner
	return nil
}

func (s *script) commit(r fileshell.Request, temp string, old *File) (fileshell.Reply, error) {
	f, err := s.find(temp)
	if err != nil {
		return ok, err
	}
	if r.Skip && asWanted(old, r) && bytes.Equal(old.Content, f.Content) {
		return same, s.remove(temp)
	}
	if old != nil && r.Owner == "" && s.user == root {
		f.Owner = old.Owner
	}
	if err := s.set(f, r); err != nil {
		return ok, err
	}
	return ok, s.rename(temp, r.Path)
}

func (s *script) read(r fileshell.Request, f *File, out *bytes.Buffer) (fileshell.Reply, error) {
	reply := ok
	switch r.Op {
	case fileshell.Get:
		if f.Mode.IsDir() {
			return ok, errIsFolder
		}
		out.Write(f.Content)
		reply.Detail = fileshell.FormatMode(f.Mode)
	case fileshell.List:
		out.WriteString(fileshell.FormatMode(f.Mode) + ".\x00")
		for _, p := range s.below(r.Path) {
			out.WriteString(fileshell.FormatMode(s.nodes[p].Mode) + "./" + strings.TrimPrefix(p[len(r.Path):], "/") + "\x00")
		}
	case fileshell.Owner:
		user, group, _ := strings.Cut(f.Owner, ":")
		reply.Detail = fmt.Sprintf("%d:%d:%s", s.id(user), s.id(group), f.Owner)
	default:
		return ok, errors.ErrUnsupported
	}
	return reply, nil
}
