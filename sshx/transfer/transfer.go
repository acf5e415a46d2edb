// Package transfer copies files and trees over an [sshx.Client].
//
// Start with [Upload]. Each file is written under a temporary name that only its
// owner can read, and then renamed over its path, so the path always holds the
// whole old file or the whole new one. [Download] does the same locally, and
// never writes outside its destination.
//
// SFTP is used where the host has it. Without it, and for Options.Sudo and an
// owner, one sh and the usual POSIX utilities do the work, whatever the login shell.
//
// A path on the host is slash-separated. One that is relative, or starts with
// ~/, is under the user's home folder, also with Sudo. An error about one path holds
// an [fs.PathError] with that path as the report would give it.
//
// # Limits
//
// Files are streamed and may have any size. A downloaded tree may have 200,000
// entries, a listing of 64 MiB, and be 100 folders deep.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/sshx"
)

// Options apply to one call.
type Options struct {
	// Sudo works as root, as sshx.Command.Sudo does.
	Sudo bool
	// Owner is the user or user:group of uploaded files and listed folders. When
	// it is empty, a replaced file keeps its owner as far as the login may set it.
	Owner string
	// SkipUnchanged leaves a file alone that already has the content and mode.
	SkipUnchanged bool
	// Progress, if set, is called as bytes move, never concurrently.
	Progress func(Progress)
}

// Progress says how much of one file has been read.
type Progress struct {
	Path  string
	Bytes int64
}

// A Report says what a call did, also when it failed halfway. Each list is sorted.
type Report struct {
	Changed   []string // written, created or removed
	Unchanged []string // already as wanted
	Ignored   []string // links and special files in a downloaded tree
}

// A host does the work, by SFTP or by shell.
type host interface {
	// put stores content at f.Path, or makes the folder.
	put(ctx context.Context, f File, content io.ReadCloser) (changed bool, err error)
	get(ctx context.Context, path string, w io.Writer) (fs.FileMode, error)
	// list returns the entry at root, following a link, and all below it, following none.
	list(ctx context.Context, root string) ([]entry, error)
	remove(ctx context.Context, path string) (changed bool, err error)
	// sweep starts to remove what killed uploads left in dirs, and finish waits for that.
	sweep(ctx context.Context, dirs []string)
	// parallel is how many files to keep in flight.
	parallel() int
	// finish releases the host, and says why it went away if it did.
	finish() error
}

type entry struct {
	path string // relative to the root, which is "."
	mode fs.FileMode
}

const (
	maxEntries = 200_000
	maxDepth   = 100
	maxListing = 64 << 20
	modeBits   = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
)

var (
	errNotFile   = errors.New("it is a folder or a special file")
	errNotFolder = errors.New("it exists and is not a folder")
	errNoHome    = errors.New("the user's home folder is missing or cannot be entered; create it, or give an absolute path")
	errNoClient  = errors.New("the client is nil")
	errTooMany   = errors.New("the tree has more than 200,000 entries, 100 levels or 64 MiB of listing; download it in parts")
)

// A job is one call.
type job struct {
	Options
	host host

	mu     sync.Mutex
	report Report
}

// run gets the paths as the caller gave them.
func run(ctx context.Context, c *sshx.Client, o Options, verb string, paths []string, work func(*job) error) (Report, error) {
	if c == nil {
		return Report{}, fmt.Errorf("transfer: %w", errNoClient)
	}
	relative := slices.IndexFunc(paths, func(p string) bool { return !path.IsAbs(p) })
	h, err := openHost(ctx, c, o, relative >= 0)
	switch {
	case errors.Is(err, errNoHome):
		return Report{}, pathError(verb, paths[relative], err)
	case err != nil:
		return Report{}, fmt.Errorf("transfer: %w", err)
	}
	j := &job{Options: o, host: h}
	err = work(j)
	gone := j.host.finish()
	for _, cause := range []error{ctx.Err(), gone} {
		if err != nil && cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", err, cause)
			break
		}
	}
	slices.Sort(j.report.Changed)
	slices.Sort(j.report.Unchanged)
	slices.Sort(j.report.Ignored)
	return j.report, err
}

// openHost takes SFTP where it can.
func openHost(ctx context.Context, c *sshx.Client, o Options, needsHome bool) (host, error) {
	if o.Sudo || o.Owner != "" {
		return &shell{startScript(ctx, c, o.Sudo), o}, nil
	}
	h, err := openSFTP(ctx, c, o)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return &shell{startScript(ctx, c, false), o}, nil
	case !needsHome || !h.openSSH:
		return h, nil
	}
	if dir, _ := h.Getwd(); dir != "/" {
		return h, nil
	}
	// OpenSSH starts a user without a home there. A confined user starts there too,
	// and only a shell can tell the two apart.
	_ = h.finish() // a lost connection shows again
	s := &shell{startScript(ctx, c, false), o}
	noHome := s.hasNoHome()
	if _ = s.finish(); noHome {
		return nil, errNoHome
	}
	return openHost(ctx, c, o, false)
}

// each does work on many paths at once. After a failure it starts no more, but
// lets those under way end, so that the report is exact.
func (j *job) each(ctx context.Context, verb string, paths []string, work func(i int) (changed bool, err error)) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(j.host.parallel())
	var heldUp atomic.Pointer[string]
	for i, p := range paths {
		group.Go(func() error {
			changed, err := false, failed.Err()
			if err == nil {
				changed, err = work(i)
			}
			if errors.Is(err, errNotReached) {
				heldUp.Store(&p)
				return nil // the path that held this one up gives the error
			}
			if err != nil {
				return pathError(verb, p, err)
			}
			j.mu.Lock()
			defer j.mu.Unlock()
			if changed {
				j.report.Changed = append(j.report.Changed, p)
			} else {
				j.report.Unchanged = append(j.report.Unchanged, p)
			}
			return nil
		})
	}
	err := group.Wait()
	if p := heldUp.Load(); err == nil && p != nil {
		err = pathError(verb, *p, errNotReached)
	}
	return err
}

func pathError(verb, path string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; Options.Sudo works as root", err)
	}
	if verb != "read" && verb != "download" && isBareFailure(err) {
		err = fmt.Errorf("%w; SFTP gives no reason, so check whether the disk is full, read-only or over its quota", err)
	}
	return fmt.Errorf("transfer: %w", &fs.PathError{Op: verb, Path: path, Err: err})
}

// counted reports the bytes that pass on their way to w.
func (j *job) counted(path string, w io.Writer) io.Writer {
	if j.Progress == nil {
		return w
	}
	var total int64
	return writerFunc(func(p []byte) (int, error) {
		n, err := w.Write(p)
		total += int64(n)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.Progress(Progress{path, total})
		return n, err
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// remotePath leaves ".." to the host, where it may follow a link.
func remotePath(p string) (string, error) {
	if p == "" || strings.Contains(p, "\x00") {
		return "", errors.New("the path is empty or holds a NUL byte")
	}
	if p == "~" || strings.HasPrefix(p, "~/") {
		p = "." + p[1:]
	}
	if slices.Contains(strings.Split(p, "/"), "..") {
		return p, nil
	}
	return path.Clean(p), nil
}

func depth(p string) int { return strings.Count(p, "/") }

// parent is path.Dir without its cleaning of "..".
func parent(p string) string {
	dir, _ := path.Split(p)
	if dir == "" {
		return "./"
	}
	return dir
}

// Remove deletes files and links. One that is absent is reported as unchanged,
// and a folder is an error.
func Remove(ctx context.Context, c *sshx.Client, paths []string, o Options) (Report, error) {
	remote := make([]string, len(paths))
	for i, p := range paths {
		var err error
		if remote[i], err = remotePath(p); err != nil {
			return Report{}, pathError("remove", p, err)
		}
	}
	return run(ctx, c, o, "remove", paths, func(j *job) error {
		return j.each(ctx, "remove", paths, func(i int) (bool, error) { return j.host.remove(ctx, remote[i]) })
	})
}
