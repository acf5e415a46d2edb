package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

// Content goes in pieces of a known size, which grow so that a small file costs
// little memory and a large one few processes on the host.
const (
	firstPiece = 32 << 10
	lastPiece  = 1 << 20
)

// shell does the work through one sh on the host.
type shell struct {
	*script
	options Options
}

func (*shell) parallel() int { return 32 }

func (s *shell) put(_ context.Context, f File, content io.ReadCloser) (bool, error) {
	r := fileshell.Request{Op: fileshell.Folder, Mode: f.Mode, Owner: f.Owner, Skip: s.options.SkipUnchanged, Path: f.Path}
	if f.Mode.IsDir() {
		return changed(s.call(r, nil))
	}
	// A reader that blocks must not hide that the script has failed.
	defer context.AfterFunc(s.running, func() { content.Close() })()
	r.Op, r.Temp = fileshell.Begin, fileshell.TempName()
	var piece bytes.Buffer
	for size := firstPiece; ; size = min(4*size, lastPiece) {
		piece.Reset()
		_, err := piece.ReadFrom(io.LimitReader(content, int64(size)))
		if s.running.Err() != nil {
			return false, s.failure(f.Path)
		}
		if err != nil {
			return false, err
		}
		r.Size = piece.Len()
		s.send(r, piece.Bytes(), nil)
		if r.Op = fileshell.Append; r.Size < size {
			break
		}
	}
	// A broken connection looks like the end of the input, so only this makes the file whole.
	r.Op, r.Size = fileshell.Commit, 0
	return changed(s.call(r, nil))
}

func changed(reply fileshell.Reply, err error) (bool, error) {
	return reply.Status == fileshell.OK, err
}

func (s *shell) get(_ context.Context, path string, w io.Writer) (fs.FileMode, error) {
	reply, err := s.call(fileshell.Request{Op: fileshell.Get, Path: path}, w)
	if err != nil {
		return 0, err
	}
	return fileshell.ParseMode(reply.Detail)
}

func (s *shell) list(_ context.Context, root string) ([]entry, error) {
	var listing []byte
	_, err := s.call(fileshell.Request{Op: fileshell.List, Path: root}, writerFunc(func(p []byte) (int, error) {
		if len(listing)+len(p) > maxListing {
			return 0, errTooMany
		}
		listing = append(listing, p...)
		return len(p), nil
	}))
	if err != nil {
		return nil, err
	}
	var entries []entry
	err = fileshell.ReadListing(listing, func(path string, mode fs.FileMode) error {
		if len(entries) == maxEntries || depth(path) > maxDepth {
			return errTooMany
		}
		entries = append(entries, entry{path, mode})
		return nil
	})
	return entries, err
}

func (s *shell) remove(_ context.Context, path string) (bool, error) {
	return changed(s.call(fileshell.Request{Op: fileshell.Remove, Path: path}, nil))
}

func (s *shell) sweep(_ context.Context, dirs []string) {
	for _, dir := range dirs {
		s.send(fileshell.Request{Op: fileshell.Sweep, Path: dir}, nil, nil)
	}
}

// hasNoHome is false also where that cannot be found out.
func (s *shell) hasNoHome() bool {
	_, err := s.call(fileshell.Request{Op: fileshell.Owner, Path: "."}, nil)
	return errors.Is(err, errNoHome)
}
