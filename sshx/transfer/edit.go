package transfer

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/sshx"
)

const (
	maxEditSize  = 64 << 20
	maxConflicts = 50
)

var (
	conflictBackoff = backoff.Policy{First: 10 * time.Millisecond, Max: 100 * time.Millisecond}

	errTooLargeToEdit = errors.New("it is larger than 64 MiB; use Read and Upload")
)

// A fileEdit is a change of content that may be made only to the file as it was read.
type fileEdit struct {
	path    string
	old     []byte // nil if the file was absent
	content []byte
	mode    fs.FileMode // the old file's, or that of a new one
	owner   string      // of a new file
	inPlace bool
}

// Edit changes a file's content and nothing else. The file keeps its mode, owner, ACL
// and extended attributes, or Edit refuses. Links in the path are followed, and stay.
//
// edit gets the content and returns the new one. If that is equal, nothing is written.
// For an absent file it gets nil. Unless it also returns nil, the file is then created
// as by [Upload], with mode 0600 and Options.Owner. An error from edit is returned, wrapped.
//
// The file is replaced atomically, and only if it still has the content that edit got.
// If another writer got in first, edit is called again, up to 50 times. Calls of Edit
// lock each other out. A program that keeps the old file open can still write to it later.
//
// A file with hard links needs Options.InPlace. So does, on a host that has only SFTP,
// a file whose group has more access than others, because SFTP cannot show whether that
// comes from an ACL. Extended attributes cannot be seen or kept there without InPlace.
//
// With an error, changed is true if the file may have been replaced.
func Edit(ctx context.Context, c *sshx.Client, path string, o Options, edit func(old []byte) ([]byte, error)) (changed bool, err error) {
	remote, err := remotePath(path)
	if err != nil {
		return false, pathError(opEdit, path, err)
	}
	if edit == nil {
		return false, pathError(opEdit, path, errors.New("the edit function is nil"))
	}
	if err := validateOwner(o.Owner); err != nil {
		return false, pathError(opEdit, path, err)
	}

	j := newJob(c, o, opEdit, []string{path})
	report, err := j.run(ctx, preferShell, func() error {
		result, err := j.editWithRetries(ctx, remote, edit)
		j.record(path, result, err)
		if err != nil {
			return pathError(opEdit, path, err)
		}
		return nil
	})
	return len(report.Changed) > 0, err
}

func (j *job) editWithRetries(ctx context.Context, path string, edit func([]byte) ([]byte, error)) (outcome, error) {
	for attempt := 1; ; attempt++ {
		result, err := j.editOnce(ctx, path, edit)
		if !errors.Is(err, errConflict) || attempt == maxConflicts {
			return result, err
		}

		if err := backoff.Sleep(ctx, conflictBackoff.Delay(attempt)); err != nil {
			return untouched, err
		}
	}
}

func (j *job) editOnce(ctx context.Context, path string, edit func([]byte) ([]byte, error)) (outcome, error) {
	old, mode, err := readWhole(ctx, j.host, path)
	if err != nil {
		return untouched, err
	}

	// The function may change its argument.
	content, err := edit(bytes.Clone(old))
	if err != nil {
		return untouched, err
	}

	createsEmptyFile := old == nil && content != nil
	if bytes.Equal(content, old) && !createsEmptyFile {
		return untouched, nil
	}

	e := fileEdit{path: path, old: old, content: content, mode: mode, inPlace: j.InPlace}
	if old == nil {
		e.mode = defaultFileMode
		e.owner = j.Owner
	}

	return j.host.commitEdit(ctx, e)
}

// readWhole returns nil for an absent file.
func readWhole(ctx context.Context, h host, path string) ([]byte, fs.FileMode, error) {
	content := []byte{}
	mode, exists, err := h.readForEdit(ctx, path, writerFunc(func(p []byte) (int, error) {
		if len(content)+len(p) > maxEditSize {
			return 0, errTooLargeToEdit
		}
		content = append(content, p...)
		return len(p), nil
	}))
	if err != nil || !exists {
		return nil, 0, err
	}

	return content, mode, nil
}

// checkUnchanged gives errConflict unless the file is as it was read for e.
func checkUnchanged(ctx context.Context, h host, e fileEdit) error {
	current, _, err := readWhole(ctx, h, e.path)
	if err != nil {
		return err
	}

	samePresence := (current == nil) == (e.old == nil)
	if !samePresence || !bytes.Equal(current, e.old) {
		return errConflict
	}

	return nil
}
