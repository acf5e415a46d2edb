package transfer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

var errMayHaveACL = errors.New("the host has only SFTP, which cannot show whether the group's access comes from an ACL; " + useInPlace)

// isRefusal reports whether the server answered. After any other error, the request may have been done.
func isRefusal(err error) bool {
	_, isStatus := errors.AsType[*sftp.StatusError](err)
	return isStatus || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist)
}

// outcomeOf returns the outcome of a request that changes a path.
func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return changed
	case isRefusal(err):
		return untouched
	}
	return unconfirmed
}

// explainFailure adds the likely causes to the one status that OpenSSH gives for most errors.
func explainFailure(err error) error {
	status, isStatus := errors.AsType[*sftp.StatusError](err)
	if isStatus && status.FxCode() == sftp.ErrSSHFxFailure {
		return fmt.Errorf("%w; SFTP gives no reason, so check whether the disk is full, read-only or over its quota", err)
	}
	return err
}

func (h *sftpHost) put(ctx context.Context, w write) (outcome, error) {
	if w.old.isLink() {
		target, err := h.Stat(w.Path)
		if err == nil && target.IsDir() {
			return untouched, errNotFile
		}
	}

	if w.inPlace {
		return h.putInPlace(w)
	}

	// The old group bits may be an ACL's mask, which would become the group's own access.
	if w.old.isFile() && groupMatters(w.old.Mode) && groupMatters(w.Mode) {
		return untouched, errMayHaveACL
	}

	return h.putAtomically(ctx, w, false, nil)
}

// putAtomically writes a temporary file and renames it. beforeRename, which may be nil, has the last word.
func (h *sftpHost) putAtomically(ctx context.Context, w write, mustKeepOwner bool, beforeRename func() error) (outcome, error) {
	h.temporaries.Add(1)
	defer h.temporaries.Add(-1)

	if ctx.Err() != nil {
		return untouched, ctx.Err()
	}

	temp := parent(w.Path) + fileshell.TempName()
	file, err := h.create(temp)
	if isRefusal(err) {
		return untouched, fmt.Errorf("no temporary file can be created beside it: %w; %s", explainFailure(err), useInPlace)
	}
	if err != nil {
		return untouched, err
	}

	result := untouched
	defer func() {
		if result != changed {
			_ = h.Remove(temp) // the first failure is the one to report
		}
	}()

	err = errors.Join(h.fill(file, w, mustKeepOwner), file.Close())
	if err == nil && beforeRename != nil {
		err = beforeRename()
	}
	if err != nil {
		return untouched, err
	}
	if w.isSame != nil && w.isSame() {
		return untouched, nil
	}

	if w.old.isLink() && !h.openSSH {
		result, err = h.renameOverLink(temp, w)
	} else {
		err = h.rename(temp, w.Path)
		result = outcomeOf(err)
	}

	return result, err
}

// create makes a new file, with its parents if need be. requestWriter gives it mode 0600.
func (h *sftpHost) create(path string) (*sftp.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := h.OpenFile(path, flags)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}

	if err := h.makeFolder(parent(path)); err != nil {
		return nil, err
	}

	return h.OpenFile(path, flags)
}

func (h *sftpHost) makeFolder(dir string) error {
	_, err, _ := h.mkdirs.Do(dir, func() (any, error) { return nil, h.MkdirAll(dir) })
	return err
}

// fill gives a temporary file its content, owner and mode.
func (h *sftpHost) fill(file *sftp.File, w write, mustKeepOwner bool) error {
	// Asked for beside the content, to save a round trip where the mode is right already.
	created := make(chan fs.FileMode, 1)
	go func() {
		defer close(created)
		if info, err := h.Stat(file.Name()); err == nil {
			created <- info.Mode()
		}
	}()

	if _, err := file.ReadFromWithConcurrency(w.content, inFlight); err != nil {
		return explainFailure(err)
	}

	if w.old.isFile() {
		if err := keepOwner(file, w, mustKeepOwner); err != nil {
			return err
		}
	}

	var both errgroup.Group
	both.Go(func() error { return h.sync(file) })
	if mode, known := <-created; !known || mode != w.Mode {
		both.Go(func() error { return h.setMode(file.Name(), w.Mode) })
	}

	return both.Wait()
}

// keepOwner gives a temporary file the owner of the old one. Only root can give a file
// away, but others can still keep its group.
func keepOwner(file *sftp.File, w write, required bool) error {
	old := w.old.Owner
	if file.Chown(old.UID, old.GID) == nil {
		return nil
	}

	_ = file.Chown(-1, old.GID) // what came of it is read back

	info, err := file.Stat()
	if err != nil {
		return err
	}

	now := sftpOwner(info)
	groupLost := now.GID != old.GID && groupMatters(w.Mode)
	ownerLost := required && now != old
	if groupLost || ownerLost {
		return errNoOwner
	}

	return nil
}

func (h *sftpHost) sync(file *sftp.File) error {
	if _, ok := h.HasExtension("fsync@openssh.com"); !ok {
		return nil
	}
	return explainFailure(file.Sync())
}

// setMode reads the mode back, since a server may refuse it although it is right
// already, and one on Windows may take it and ignore it.
func (h *sftpHost) setMode(path string, mode fs.FileMode) error {
	chmodErr := h.Chmod(path, mode)
	if chmodErr != nil && !isRefusal(chmodErr) {
		return chmodErr
	}

	info, err := h.Stat(path)
	if err != nil {
		return fmt.Errorf("reading its mode back: %w", err)
	}

	actual := info.Mode() & modeBits
	wider := actual&^mode != 0
	switch {
	case actual == mode:
		return nil
	case chmodErr != nil && info.IsDir():
		return fmt.Errorf("the server refuses to change its mode from %04o to %04o: %w", actual.Perm(), mode.Perm(), chmodErr)
	case chmodErr != nil:
		return errs.Newf(errors.ErrUnsupported, "the SFTP server refuses to set the mode %04o; only the mode that it gives the file, %04o, can be had", mode.Perm(), actual.Perm())
	case wider:
		return errs.Newf(errors.ErrUnsupported, "the server took the mode %04o and gave the wider %04o, as one on Windows may; ask for that mode if it will do", mode.Perm(), actual.Perm())
	}

	return nil
}

func (h *sftpHost) rename(from, to string) error {
	var err error
	if _, ok := h.HasExtension("posix-rename@openssh.com"); ok {
		err = h.PosixRename(from, to)
	} else {
		err = h.Rename(from, to)
	}

	if isRefusal(err) {
		return fmt.Errorf("nothing can be renamed onto it (%w), as with a bind mount or an SFTP server that forbids renames; %s", err, useInPlace)
	}

	return err
}

// renameOverLink removes the link first, because ProFTPD would rename over the file that it leads to.
func (h *sftpHost) renameOverLink(temp string, w write) (outcome, error) {
	// A trial shows whether the server renames at all, while the link is still there.
	renamed := parent(w.Path) + fileshell.TempName()
	if err := h.rename(temp, renamed); err != nil {
		return untouched, err
	}

	err := h.Remove(w.Path)
	result := outcomeOf(err)
	if err == nil {
		err = h.rename(renamed, w.Path)
	}
	if err == nil {
		return changed, nil
	}

	_ = h.Remove(renamed) // the first failure is the one to report
	if result == changed && isRefusal(err) && h.Symlink(w.old.Link, w.Path) == nil {
		return untouched, err
	}
	if result == untouched {
		return untouched, err
	}

	return unconfirmed, err
}

func (h *sftpHost) putInPlace(w write) (outcome, error) {
	// Content that fails at once must not cost the old file.
	content, err := peek(w.content)
	if err != nil {
		return untouched, err
	}

	if w.old.isLink() {
		if err := h.Remove(w.Path); err != nil {
			return outcomeOf(err), err
		}
	}

	var file *sftp.File
	if w.old.isFile() {
		// A narrower mode must hold before the content is there.
		if w.old.Mode != w.Mode {
			if err := h.setMode(w.Path, w.Mode); err != nil {
				return unconfirmed, err
			}
		}
		file, err = h.OpenFile(w.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	} else {
		file, err = h.create(w.Path)
	}

	if err != nil {
		return unconfirmed, explainFailure(err)
	}

	_, err = file.ReadFromWithConcurrency(content, inFlight)
	if err == nil {
		err = h.sync(file)
	}
	if err := errors.Join(explainFailure(err), file.Close()); err != nil {
		return unconfirmed, err
	}

	// Writing clears the set-ID bits.
	return changed, h.setMode(w.Path, w.Mode)
}

// peek reads the start of content, and returns all of it again.
func peek(content io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(content)
	if _, err := buffered.Peek(1); err != nil && err != io.EOF {
		return nil, err
	}
	return buffered, nil
}

func (h *sftpHost) putFolder(f File) (outcome, error) {
	info, err := h.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := h.MkdirAll(f.Path); err != nil {
			return outcomeOf(err), explainFailure(err)
		}
		return changed, h.setMode(f.Path, f.Mode&modeBits)
	case err != nil:
		return untouched, err
	case !info.IsDir():
		return untouched, errNotFolder
	case info.Mode() == f.Mode || f.keepExisting:
		return untouched, nil
	}

	err = h.setMode(f.Path, f.Mode&modeBits)
	return outcomeOf(err), err
}

func (h *sftpHost) remove(path string) (outcome, error) {
	state := h.lstat(path)
	switch {
	case !state.exists:
		return untouched, state.err
	case state.Mode.IsDir():
		return untouched, errNotFile
	}

	err := h.Remove(path)
	return outcomeOf(err), explainFailure(err)
}
