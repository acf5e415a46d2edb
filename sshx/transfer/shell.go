package transfer

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

// Content goes in pieces of a known size, which grow so that a small file costs
// little memory and a large one few processes on the host.
const (
	firstPiece = 32 << 10
	lastPiece  = 1 << 20
)

// A shellHost does the work through one sh on the host.
type shellHost struct {
	script *fileshell.Client
}

// startShell gives errors.ErrUnsupported on a host that runs no shell for the user.
func startShell(ctx context.Context, c *sshx.Client, sudo bool) (*shellHost, error) {
	marker := rand.Text()
	cmd := sshx.Command{Line: fileshell.Script(), Sudo: sudo}
	process, err := c.Start(ctx, cmd.WithEnv(fileshell.Env(marker, sudo)))
	if err == nil {
		return &shellHost{script: fileshell.NewClient(process, marker)}, nil
	}

	if errors.Is(err, errors.ErrUnsupported) {
		err = fmt.Errorf("the host runs no shell for this user, which Sudo, Owner and a host without SFTP need (%w)", err)
	}
	if banner := c.Negotiated().Banner; banner != "" {
		err = fmt.Errorf("%w; its banner says: %s", err, banner)
	}

	return nil, err
}

func (*shellHost) parallel() int { return 32 }

func (h *shellHost) close() error {
	h.script.Close()
	return nil
}

// scriptError explains a refusal of the script, and returns any other error as it is.
func scriptError(err error) error {
	reply, refused := errors.AsType[fileshell.Reply](err)
	if !refused {
		return err
	}

	detail := text.Printable(reply.Detail)
	switch reply.Status {
	case fileshell.Absent:
		return fs.ErrNotExist
	case fileshell.Denied:
		return fs.ErrPermission
	case fileshell.NotFile:
		return errNotFile
	case fileshell.NotFolder:
		return errNotFolder
	case fileshell.NoHome:
		return errNoHome
	case fileshell.IsLink:
		return linkError("")
	case fileshell.LinkLoop:
		return errLinkLoop
	case fileshell.UnsafeLink:
		return fmt.Errorf("the link %s belongs to an ordinary user and leads to something that this user does not own, so Sudo does not follow it; give the real path", detail)
	case fileshell.HardLink:
		return errors.New("it has hard links, which would keep the old content; " + useInPlace)
	case fileshell.NoMode:
		return errs.Newf(errors.ErrUnsupported, "the host's file system does not keep the mode that was set")
	case fileshell.NoOwner:
		return errNoOwner
	case fileshell.NoACL:
		return errors.New("it has an ACL, a security label or extended attributes, which cannot be copied to a new file here; " + useInPlace)
	case fileshell.NoTemp:
		return fmt.Errorf("no temporary file can be created beside it: %w; %s", utilityError(detail), useInPlace)
	case fileshell.NoRename:
		return fmt.Errorf("nothing can be renamed onto it, as with a bind mount: %w; %s", utilityError(detail), useInPlace)
	}

	return utilityError(detail)
}

// utilityError reads a utility's message, which the script keeps in English.
func utilityError(message string) error {
	switch {
	case strings.HasSuffix(message, "Permission denied"):
		return fs.ErrPermission
	case strings.HasSuffix(message, "No space left on device"):
		return fmt.Errorf("the disk is full; the host says: %s", message)
	}
	return fmt.Errorf("the host says: %s", message)
}

func (h *shellHost) call(r fileshell.Request, w io.Writer) (fileshell.Reply, error) {
	reply, err := h.script.Send(r, nil, w).Wait()
	return reply, scriptError(err)
}

// change makes a request that may change its path.
func (h *shellHost) change(r fileshell.Request) (outcome, error) {
	call := h.script.Send(r, nil, nil)
	reply, err := call.Wait()
	switch {
	case err != nil && call.MayHaveRun():
		return unconfirmed, err
	case err != nil:
		return untouched, scriptError(err)
	case reply.Status == fileshell.Conflict:
		return untouched, errConflict
	case reply.Status == fileshell.Same:
		return untouched, nil
	}

	return changed, nil
}

func (h *shellHost) stat(paths []string, checksums bool) ([]fileState, error) {
	if checksums {
		return h.statWith(paths, fileshell.Sum)
	}
	return h.statWith(paths)
}

func (h *shellHost) statWith(paths []string, flags ...fileshell.Flag) ([]fileState, error) {
	entries, err := h.script.Stat(paths, flags...)
	if err != nil {
		return nil, scriptError(err)
	}

	states := make([]fileState, len(entries))
	for i, e := range entries {
		switch e.Problem.Status {
		case fileshell.OK:
			states[i] = stateOf(e)
		case fileshell.Absent:
		default:
			states[i].err = scriptError(e.Problem)
		}
	}

	return states, nil
}

func stateOf(e fileshell.Entry) fileState {
	owner := Owner{User: text.Printable(e.User), Group: text.Printable(e.Group), UID: e.UID, GID: e.GID}
	state := fileState{Info: Info{Mode: e.Mode, Size: e.Size, Owner: owner, Link: e.Link}, exists: true, unreadable: e.Unreadable}
	if e.SHA256 != nil {
		state.SHA256 = [sha256.Size]byte(e.SHA256)
		state.hasChecksum = true
	}
	return state
}

func (h *shellHost) get(_ context.Context, path string, w io.Writer) (fs.FileMode, error) {
	reply, err := h.call(fileshell.Request{Op: fileshell.Get, Flags: []fileshell.Flag{fileshell.Follow}, Path: path}, w)
	if err != nil {
		return 0, err
	}
	return fileshell.ParseMode(reply.Detail)
}

func (h *shellHost) readForEdit(_ context.Context, path string, w io.Writer) (fs.FileMode, bool, error) {
	reply, err := h.call(fileshell.Request{Op: fileshell.Get, Flags: []fileshell.Flag{fileshell.Follow, fileshell.Optional}, Path: path}, w)
	if err != nil || reply.Status == fileshell.Same {
		return 0, false, err
	}

	mode, err := fileshell.ParseMode(reply.Detail)
	return mode, true, err
}

func (h *shellHost) list(_ context.Context, root string) ([]entry, error) {
	var listing []byte
	collect := writerFunc(func(p []byte) (int, error) {
		if len(listing)+len(p) > maxListing {
			return 0, errTooMany
		}
		listing = append(listing, p...)
		return len(p), nil
	})
	if _, err := h.call(fileshell.Request{Op: fileshell.List, Flags: []fileshell.Flag{fileshell.Follow}, Path: root}, collect); err != nil {
		return nil, err
	}

	var entries []entry
	err := fileshell.ReadListing(listing, func(path string, mode fs.FileMode) error {
		if len(entries) == maxEntries || depth(path) > maxDepth {
			return errTooMany
		}
		entries = append(entries, entry{path: path, mode: mode})
		return nil
	})
	return entries, err
}

func (h *shellHost) putFolder(f File) (outcome, error) {
	r := fileshell.Request{Op: fileshell.Folder, Mode: f.Mode, Owner: f.Owner, Flags: []fileshell.Flag{fileshell.Follow}, Path: f.Path}
	if f.keepExisting {
		r.Flags = append(r.Flags, fileshell.Keep)
	}
	return h.change(r)
}

func (h *shellHost) put(_ context.Context, w write) (outcome, error) {
	r := fileshell.Request{Mode: w.Mode, Owner: w.Owner, Temp: fileshell.TempName(), Path: w.Path}
	if w.replaceLink {
		r.Flags = append(r.Flags, fileshell.ReplaceLink)
	}
	if w.inPlace {
		r.Flags = append(r.Flags, fileshell.InPlace)
	}
	if groupMatters(w.Mode) && !strings.Contains(w.Owner, ":") {
		r.Flags = append(r.Flags, fileshell.KeepGroup)
	}

	// A reader that blocks must not hide that the script has failed.
	stop := context.AfterFunc(h.script.Running(), func() { w.content.Close() })
	defer stop()

	return h.store(r, w.content, w.isSame)
}

// store sends content and commits it, unless isSame says that there is no need.
func (h *shellHost) store(r fileshell.Request, content io.Reader, isSame func() bool) (outcome, error) {
	result := untouched
	size, err := h.sendContent(r, content)
	if err == nil {
		// A broken connection looks like the end of the input, so only this makes the file whole.
		r.Op = fileshell.Commit
		r.Size = size
		if isSame != nil && isSame() {
			r.Op = fileshell.Discard
		}
		result, err = h.change(r)
	}

	begun := size > 0 || r.Op == fileshell.Commit
	if err != nil && begun && slices.Contains(r.Flags, fileshell.InPlace) {
		return unconfirmed, err
	}

	return result, err
}

// sendContent returns how many bytes it sent, also with an error.
func (h *shellHost) sendContent(r fileshell.Request, content io.Reader) (sent int64, err error) {
	r.Op = fileshell.Begin
	var piece bytes.Buffer
	for size := firstPiece; ; size = min(4*size, lastPiece) {
		piece.Reset()
		_, err := piece.ReadFrom(io.LimitReader(content, int64(size)))
		if h.script.Running().Err() != nil {
			return sent, scriptError(h.script.Err(r.Path))
		}
		if err != nil {
			return sent, err
		}

		r.Size = int64(piece.Len())
		sent += r.Size
		h.script.Send(r, piece.Bytes(), nil)
		if piece.Len() < size {
			return sent, nil
		}

		r.Op = fileshell.Append
	}
}

func (h *shellHost) commitEdit(ctx context.Context, e fileEdit) (outcome, error) {
	r := fileshell.Request{Mode: e.mode, Owner: e.owner, Temp: fileshell.TempName(), Path: e.path}
	switch {
	case e.inPlace:
		if err := checkUnchanged(ctx, h, e); err != nil {
			return untouched, err
		}
		r.Flags = []fileshell.Flag{fileshell.Follow, fileshell.InPlace}
	case e.old == nil:
		r.Flags = []fileshell.Flag{fileshell.Follow, fileshell.Edit, fileshell.WasAbsent}
	default:
		// The host compares the file with this copy, under its lock.
		r.Flags = []fileshell.Flag{fileshell.Follow, fileshell.Old}
		if _, err := h.sendContent(r, bytes.NewReader(e.old)); err != nil {
			return untouched, err
		}
		r.Flags = []fileshell.Flag{fileshell.Follow, fileshell.Edit}
	}

	return h.store(r, bytes.NewReader(e.content), nil)
}

func (h *shellHost) remove(path string) (outcome, error) {
	return h.change(fileshell.Request{Op: fileshell.Remove, Path: path})
}

func (h *shellHost) sweep(_ context.Context, dirs []string) {
	for _, dir := range dirs {
		h.script.Send(fileshell.Request{Op: fileshell.Sweep, Flags: []fileshell.Flag{fileshell.Follow}, Path: dir}, nil, nil)
	}
}
