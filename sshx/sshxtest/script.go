package sshxtest

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/fileshell"
	"github.com/latchkey/latchkey/sshx/internal/launch"
)

var (
	replyOK   = fileshell.Reply{Status: fileshell.OK}
	replySame = fileshell.Reply{Status: fileshell.Same}
)

// A script does on the disk what [fileshell.Script] does on a host.
type script struct {
	*disk
	user  string
	sudo  bool
	temps map[string]bool
}

// A request has a [fileshell.Request]'s data, and its path resolved.
type request struct {
	fileshell.Request
	data   []byte
	answer bytes.Buffer
}

func (r *request) has(flag fileshell.Flag) bool { return slices.Contains(r.Flags, flag) }

func (s *Server) serveScript(spec launch.Spec, stdin *bufio.Reader, stdout io.Writer) int {
	sh := &script{disk: s.disk, user: s.options.User, sudo: spec.Mode != launch.AsLogin, temps: map[string]bool{}}
	if sh.sudo {
		sh.user = root
	}
	defer sh.removeTemps()

	marker := spec.Env[fileshell.MarkerVariable]
	for {
		r, err := readRequest(stdin, marker)
		if err != nil {
			return 0
		}

		sh.mu.Lock()
		reply, err := sh.serve(r)
		sh.mu.Unlock()
		if err != nil {
			reply = replyFor(err)
		}

		fmt.Fprintf(&r.answer, "%s:%s %s\n", marker, reply.Status, strings.ReplaceAll(reply.Detail, "\n", " "))
		_, _ = r.answer.WriteTo(stdout) // a failure ends the input too
		if err != nil {
			return 1
		}
	}
}

func (s *script) removeTemps() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for temp := range s.temps {
		_ = s.remove(temp) // most have been renamed
	}
}

func replyFor(err error) fileshell.Reply {
	if reply, ok := errors.AsType[fileshell.Reply](err); ok {
		return reply
	}

	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fileshell.Reply{Status: fileshell.Absent}
	case errors.Is(err, fs.ErrPermission):
		return fileshell.Reply{Status: fileshell.Denied}
	case errors.Is(err, errIsFolder):
		return fileshell.Reply{Status: fileshell.NotFile}
	case errors.Is(err, errNotFolder):
		return fileshell.Reply{Status: fileshell.NotFolder}
	}

	// As the C library words it.
	message := strings.ToUpper(err.Error()[:1]) + err.Error()[1:]
	if errors.Is(err, errBusy) {
		return fileshell.Reply{Status: fileshell.NoRename, Detail: message}
	}

	return fileshell.Reply{Status: fileshell.Failed, Detail: message}
}

func (s *script) serve(r *request) (fileshell.Reply, error) {
	switch r.Op {
	case fileshell.Load, fileshell.Sweep: // nothing here lives for an hour
		return replyOK, nil
	case fileshell.Stat:
		s.stat(r)
		return replyOK, nil
	}

	var err error
	r.Path, err = s.locate(r.Path, r.has(fileshell.Follow))
	if err != nil {
		return replyOK, err
	}

	switch r.Op {
	case fileshell.Get:
		return s.get(r)
	case fileshell.List:
		return replyOK, s.list(r)
	case fileshell.Begin:
		return replyOK, s.begin(r)
	case fileshell.Append:
		return replyOK, s.appendData(r)
	case fileshell.Commit:
		return s.commit(r)
	case fileshell.Discard:
		return replySame, s.remove(r.written())
	case fileshell.Folder:
		return s.folder(r)
	case fileshell.Remove:
		if s.nodes[r.Path] == nil {
			return replySame, nil
		}
		return replyOK, s.remove(r.Path)
	}

	return replyOK, errors.ErrUnsupported
}

func (s *script) locate(p string, followLast bool) (string, error) {
	resolved, err := s.resolve(s.abs(p), followLast, s.sudo)
	if err == nil && !s.reaches(s.user, resolved) {
		err = fs.ErrPermission
	}
	return resolved, err
}

func (s *script) stat(r *request) {
	var lines bytes.Buffer
	for line := range strings.Lines(string(r.data)) {
		p, err := s.locate(fromOctal(strings.TrimSuffix(line, "\n")), r.has(fileshell.Follow))
		var f *File
		if err == nil {
			f, err = s.find(p)
		}

		switch {
		case err != nil:
			reply := replyFor(err)
			fmt.Fprintf(&r.answer, "%s %s\x00", reply.Status, reply.Detail)
			continue
		case f.Link != "":
			fmt.Fprintf(&r.answer, "link %s\x00", f.Link)
		case f.Mode.IsRegular() && r.has(fileshell.Sum):
			fmt.Fprintf(&r.answer, "sum %x\x00", sha256.Sum256(f.Content))
		default:
			r.answer.WriteString("ok \x00")
		}

		user, group, _ := strings.Cut(f.Owner, ":")
		fmt.Fprintln(&lines, formatMode(f.Mode), s.id(user), s.id(group), len(f.Content), f.Owner)
	}

	r.answer.Write(lines.Bytes())
}

func (s *script) get(r *request) (fileshell.Reply, error) {
	f, err := s.find(r.Path)
	switch {
	case err != nil && r.has(fileshell.Optional):
		return replySame, nil
	case err != nil:
		return replyOK, err
	case f.Mode.IsDir():
		return replyOK, errIsFolder
	}

	r.answer.Write(f.Content)
	return fileshell.Reply{Status: fileshell.OK, Detail: formatMode(f.Mode)}, nil
}

func (s *script) list(r *request) error {
	f, err := s.find(r.Path)
	if err != nil {
		return err
	}

	r.answer.WriteString(formatMode(f.Mode) + ".\x00")
	for _, p := range s.below(r.Path) {
		relative := strings.TrimPrefix(p[len(r.Path):], "/")
		r.answer.WriteString(formatMode(s.nodes[p].Mode) + "./" + relative + "\x00")
	}

	return nil
}

// written returns the file that the request's data goes to.
func (r *request) written() string {
	temp := path.Join(path.Dir(r.Path), r.Temp)
	switch {
	case r.has(fileshell.InPlace):
		return r.Path
	case r.has(fileshell.Old):
		return temp + ".old"
	}

	return temp
}

// makeParents gives a new folder to owner if it is inside one of that user's own.
func (s *script) makeParents(p, owner string) error {
	dir := path.Dir(p)
	if s.nodes[dir] != nil {
		return s.makeAll(dir, s.user)
	}
	if err := s.makeParents(dir, owner); err != nil {
		return err
	}
	if err := s.makeAll(dir, s.user); err != nil {
		return err
	}

	around := s.nodes[path.Dir(dir)].Owner
	if owner != "" && userOf(around) == userOf(owner) {
		s.nodes[dir].Owner = chown(around, owner)
	}

	return nil
}

func (s *script) checkTarget(r *request) error {
	old := s.nodes[r.Path]
	if old != nil && old.Link != "" && !r.has(fileshell.ReplaceLink) {
		return fileshell.Reply{Status: fileshell.IsLink}
	}

	target, _ := s.resolve(r.Path, true, false) // a loop is no folder
	if f := s.nodes[target]; f != nil && f.Mode.IsDir() {
		return errIsFolder
	}

	return nil
}

func (s *script) begin(r *request) error {
	if err := errors.Join(s.checkTarget(r), s.makeParents(r.Path, r.Owner)); err != nil {
		return err
	}

	if r.has(fileshell.InPlace) {
		if err := s.truncate(r.Path, s.user); err != nil {
			return err
		}
		return s.appendData(r)
	}

	s.temps[r.written()] = true
	if err := s.create(r.written(), 0o600, s.user); err != nil {
		return err
	}

	return s.appendData(r)
}

func (s *script) appendData(r *request) error {
	f, err := s.find(r.written())
	if err != nil {
		return err
	}
	return s.write(f, r.data, int64(len(f.Content)))
}

func (s *script) commit(r *request) (fileshell.Reply, error) {
	f, err := s.find(r.written())
	if err != nil {
		return replyOK, err
	}
	if r.has(fileshell.InPlace) {
		return replyOK, s.set(f, r)
	}
	if err := s.checkTarget(r); err != nil {
		return replyOK, err
	}

	old := s.nodes[r.Path]
	if r.has(fileshell.Edit) && s.conflicts(r, old) {
		return fileshell.Reply{Status: fileshell.Conflict}, s.remove(r.written())
	}

	keepsOwner := old != nil && old.Link == "" && (s.user == root || r.has(fileshell.Edit))
	if keepsOwner {
		f.Owner = old.Owner
	}
	if err := s.set(f, r); err != nil {
		return replyOK, err
	}

	return replyOK, s.rename(r.written(), r.Path)
}

// conflicts reports whether the file differs from what an edit expects, and drops that copy.
func (s *script) conflicts(r *request, current *File) bool {
	expected := s.nodes[r.written()+".old"]
	_ = s.remove(r.written() + ".old") // there is none for a file that was absent
	if expected == nil || current == nil {
		return expected != current
	}
	return !bytes.Equal(expected.Content, current.Content)
}

func (s *script) folder(r *request) (fileshell.Reply, error) {
	r.Mode |= fs.ModeDir
	if old := s.nodes[r.Path]; old != nil && old.Mode.IsDir() {
		asWanted := old.Mode == r.Mode && old.Owner == chown(old.Owner, r.Owner)
		if asWanted || r.has(fileshell.Keep) {
			return replySame, nil
		}
	}

	if err := errors.Join(s.makeParents(r.Path, r.Owner), s.makeAll(r.Path, s.user)); err != nil {
		return replyOK, err
	}

	return replyOK, s.set(s.nodes[r.Path], r)
}

// set gives f the request's mode and owner.
func (s *script) set(f *File, r *request) error {
	owner := chown(f.Owner, r.Owner)
	if owner != f.Owner && s.user != root {
		return errors.New("operation not permitted")
	}

	f.Mode = r.Mode
	f.Owner = owner
	return nil
}
