package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

// inFlight is both the files at a time and the requests for each. Round trips,
// not bytes, are what an SFTP transfer waits for.
const inFlight = 64

type sftpHost struct {
	*sftp.Client
	options  Options
	openSSH  bool // the server is OpenSSH's, which dropbear runs too
	end      func() error
	mkdirs   singleflight.Group
	sweeping sync.WaitGroup

	budget      atomic.Int64 // the bytes that the server may still send
	temporaries atomic.Int64 // files that a cancelled call has to remove
}

func (h *sftpHost) parallel() int { return inFlight }

func (h *sftpHost) finish() error {
	h.sweeping.Wait()
	return h.end()
}

// isBareFailure is true of the status that OpenSSH gives for most errors.
func isBareFailure(err error) bool {
	status, ok := errors.AsType[*sftp.StatusError](err)
	return ok && status.FxCode() == sftp.ErrSSHFxFailure
}

func (h *sftpHost) put(ctx context.Context, f File, source io.ReadCloser) (bool, error) {
	if f.Mode.IsDir() {
		return h.putFolder(f)
	}
	isLink := false
	// Asked for in the background, since the answer is needed only at the end.
	existing := sync.OnceValues(func() (fs.FileInfo, error) {
		info, err := h.Lstat(f.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, nil
		case err != nil:
			return nil, err
		case h.isLink(f.Path, info):
			if target, err := h.Stat(f.Path); err == nil && target.IsDir() {
				return nil, errNotFile
			}
			isLink = true
			return nil, nil
		case !info.Mode().IsRegular():
			return nil, errNotFile
		}
		return info, nil
	})
	go existing() //nolint:errcheck // write collects the result

	content := io.Reader(source)
	if h.options.SkipUnchanged {
		if info, _ := existing(); info != nil && info.Mode() == f.Mode {
			// A file that we may replace but not read simply counts as changed.
			if old, err := h.Open(f.Path); err == nil {
				defer old.Close()
				if content, err = difference(wholeReads{old}, content); content == nil {
					return false, err
				}
			}
		}
	}

	h.temporaries.Add(1)
	defer h.temporaries.Add(-1)
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	temp := parent(f.Path) + fileshell.TempName()
	file, err := h.create(temp)
	if err != nil {
		return false, err
	}
	if err = h.write(file, f.Mode, content, existing); err == nil && isLink && !h.openSSH {
		// ProFTPD would rename over the file that the link leads to.
		err = h.Remove(f.Path)
	}
	if err == nil {
		err = h.replace(file, f.Path)
	}
	if err != nil {
		file.Close()
		_ = h.Remove(temp) // the first failure is the one to report
	}
	return true, err
}

// isLink asks again where the server may be ProFTPD, whose Lstat follows links.
func (h *sftpHost) isLink(path string, info fs.FileInfo) bool {
	if link := info.Mode().Type() == fs.ModeSymlink; link || h.openSSH {
		return link
	}
	// Some servers answer for a plain file too, with its own name.
	target, err := h.ReadLink(path)
	return err == nil && target != info.Name() && target != path
}

// difference returns nil if content equals old. If not, it returns all of
// content again, the part that matched being read back from old.
func difference(old io.ReaderAt, content io.Reader) (io.Reader, error) {
	var matched int64
	var ours bytes.Buffer
	for size := int64(32 << 10); ; size = min(4*size, 512<<10) {
		ours.Reset()
		n, err := ours.ReadFrom(io.LimitReader(content, size))
		if err != nil {
			return nil, err
		}
		// At the end of content, one more byte shows whether old goes on.
		theirs := make([]byte, min(n+1, size))
		m, err := old.ReadAt(theirs, matched)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case !bytes.Equal(ours.Bytes(), theirs[:m]):
			return io.MultiReader(&exactReader{io.NewSectionReader(old, 0, matched), matched}, &ours, content), nil
		case n < size:
			return nil, nil
		}
		matched += n
	}
}

// exactReader fails if its reader ends early.
type exactReader struct {
	io.Reader
	left int64
}

func (r *exactReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.left -= int64(n); errors.Is(err, io.EOF) && r.left > 0 {
		err = errors.New("the file shrank on the host during the upload")
	}
	return n, err
}

func (h *sftpHost) create(temp string) (*sftp.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := h.OpenFile(temp, flags)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if _, err, _ := h.mkdirs.Do(parent(temp), func() (any, error) { return nil, h.MkdirAll(parent(temp)) }); err != nil {
		return nil, err
	}
	return h.OpenFile(temp, flags)
}

func (h *sftpHost) write(file *sftp.File, mode fs.FileMode, content io.Reader, existing func() (fs.FileInfo, error)) error {
	if _, err := file.ReadFromWithConcurrency(content, inFlight); err != nil {
		return err
	}
	old, err := existing()
	if err != nil {
		return err
	}
	if old != nil {
		// Only root can give a file away; others can still keep its group.
		if owner, ok := old.Sys().(*sftp.FileStat); ok && file.Chown(int(owner.UID), int(owner.GID)) != nil {
			_ = file.Chown(-1, int(owner.GID))
		}
	}
	var both errgroup.Group
	both.Go(func() error { return h.setMode(file.Name(), mode) })
	if _, ok := h.HasExtension("fsync@openssh.com"); ok {
		both.Go(file.Sync)
	}
	return both.Wait()
}

// setMode is content with a server that sets no modes, if the mode is right already.
func (h *sftpHost) setMode(path string, mode fs.FileMode) error {
	err := h.Chmod(path, mode)
	if _, refused := errors.AsType[*sftp.StatusError](err); !refused && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	info, statErr := h.Stat(path)
	switch {
	case statErr != nil:
		return err
	case info.Mode()&modeBits == mode:
		return nil
	case info.IsDir():
		return fmt.Errorf("the server refuses to change its mode from %04o to %04o: %w", info.Mode().Perm(), mode.Perm(), err)
	}
	// The file is our own, so this is no matter of permission.
	return fmt.Errorf("%w: the SFTP server refuses to set the mode %04o; only the mode that it gives new files, %04o, can be had", errors.ErrUnsupported, mode.Perm(), info.Mode().Perm())
}

func (h *sftpHost) replace(file *sftp.File, target string) error {
	if err := file.Close(); err != nil {
		return err
	}
	if _, ok := h.HasExtension("posix-rename@openssh.com"); ok {
		return h.PosixRename(file.Name(), target)
	}
	if err := h.Rename(file.Name(), target); err != nil {
		return fmt.Errorf("%w; this SFTP server has no posix-rename, so it may be unable to replace a file atomically", err)
	}
	return nil
}

func (h *sftpHost) putFolder(f File) (bool, error) {
	info, err := h.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = h.MkdirAll(f.Path)
	case err != nil:
	case !info.IsDir():
		err = errNotFolder
	case info.Mode() == f.Mode:
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, h.setMode(f.Path, f.Mode&modeBits)
}

func (h *sftpHost) get(ctx context.Context, path string, w io.Writer) (fs.FileMode, error) {
	// Opening a FIFO would block the server, so look first.
	info, err := h.Stat(path)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, errNotFile
	}
	file, err := h.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	_, err = io.CopyBuffer(writerFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return w.Write(p)
	}), io.NewSectionReader(wholeReads{file}, 0, math.MaxInt64), make([]byte, min(max(info.Size(), packetSize), 1<<20)))
	return info.Mode(), err
}

// wholeReads asks again after a short read, which a server may give anywhere.
// pkg/sftp's parallel reads take one for the end of the file, or skip the rest.
type wholeReads struct{ file *sftp.File }

func (r wholeReads) ReadAt(p []byte, offset int64) (total int, _ error) {
	for size := len(p); total < len(p); size = packetSize {
		n, err := r.file.ReadAt(p[total:min(total+size, len(p))], offset+int64(total))
		// A read of one packet is the kind whose EOF can be believed.
		if total += n; err != nil && (size <= packetSize || !errors.Is(err, io.EOF)) {
			return total, err
		}
	}
	return total, nil
}

func (h *sftpHost) list(ctx context.Context, root string) ([]entry, error) {
	info, err := h.Stat(root)
	if err != nil {
		return nil, err
	}
	// pkg/sftp collects a folder's entries for as long as the server sends them.
	h.budget.Store(maxListing)
	defer h.budget.Store(math.MaxInt64)
	entries := []entry{{".", info.Mode()}}
	for i := 0; i < len(entries); i++ {
		dir := entries[i]
		if !dir.mode.IsDir() {
			continue
		}
		children, err := h.ReadDirContext(ctx, root+"/"+dir.path)
		if err != nil {
			return nil, err
		}
		if len(entries)+len(children) > maxEntries || depth(dir.path) >= maxDepth {
			return nil, errTooMany
		}
		for _, child := range children {
			entries = append(entries, entry{strings.TrimPrefix(dir.path+"/"+child.Name(), "./"), child.Mode()})
		}
	}
	return entries, nil
}

func (h *sftpHost) remove(_ context.Context, path string) (bool, error) {
	info, err := h.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case info.IsDir() && !h.isLink(path, info):
		return false, errNotFile
	}
	return true, h.Remove(path)
}
