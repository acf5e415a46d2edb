package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
)

// A preference says which kind of host a call opens.
type preference int

const (
	preferSFTP preference = iota
	preferShell
	onlyShell
)

// A job is one call. It has one session at a time, since some servers allow no more.
type job struct {
	Options
	client *sshx.Client
	op     operation
	paths  []string // as the caller gave them
	host   host

	noSFTP, noShell bool // the host turned out to lack it

	mu     sync.Mutex
	report Report
}

func newJob(c *sshx.Client, o Options, op operation, paths []string) *job {
	return &job{Options: o, client: c, op: op, paths: paths}
}

// run opens a host, does the work and closes the host.
func (j *job) run(ctx context.Context, prefer preference, work func() error) (Report, error) {
	if j.client == nil {
		return Report{}, errors.New("transfer: the client is nil")
	}
	if err := j.open(ctx, prefer); err != nil {
		return Report{}, err
	}

	err := work()
	hostErr := j.closeHost()
	if err != nil {
		err = withCause(err, ctx.Err(), hostErr)
	}

	for _, list := range [][]string{j.report.Changed, j.report.Unconfirmed, j.report.Unchanged, j.report.Ignored} {
		slices.Sort(list)
	}

	return j.report, err
}

// withCause adds the first of the causes that err lacks.
func withCause(err error, causes ...error) error {
	for _, cause := range causes {
		if cause != nil && !errors.Is(err, cause) {
			return fmt.Errorf("%w: %w", err, cause)
		}
	}
	return err
}

func (j *job) closeHost() error {
	if j.host == nil {
		return nil
	}

	err := j.host.close()
	j.host = nil
	return err
}

func (j *job) usesShell() bool {
	_, isShell := j.host.(*shellHost)
	return isShell
}

// needsShell reports whether SFTP cannot do what the options ask.
func (j *job) needsShell() bool {
	return j.Sudo || j.Owner != ""
}

// open replaces the job's host by one of the preferred kind, or else of the other.
func (j *job) open(ctx context.Context, prefer preference) error {
	_ = j.closeHost() // a lost connection shows again

	var err error
	switch {
	case prefer == onlyShell || j.needsShell():
		err = j.openShell(ctx)
	case prefer == preferShell:
		err = j.openShell(ctx)
		if j.noShell && j.openSFTP(ctx) == nil {
			err = nil
		}
	default:
		err = j.openSFTP(ctx)
		if j.noSFTP {
			err = j.openShell(ctx)
		}
	}

	if errors.Is(err, errNoHome) {
		return pathError(j.op, j.relativePath(), err)
	}
	if err != nil {
		return fmt.Errorf("transfer: %w", withCause(err, ctx.Err()))
	}

	return nil
}

func (j *job) openShell(ctx context.Context) error {
	h, err := startShell(ctx, j.client, j.Sudo)
	j.noShell = errors.Is(err, errors.ErrUnsupported)
	if err == nil {
		j.host = h
	}
	return err
}

func (j *job) openSFTP(ctx context.Context) error {
	h, err := startSFTP(ctx, j.client)
	j.noSFTP = err != nil && ctx.Err() == nil
	if err != nil {
		return err
	}

	// OpenSSH starts a user without a home at the root. A confined user starts there
	// too, and only a shell can tell the two apart.
	if j.relativePath() != "" && !j.noShell && h.startsAtRoot() {
		_ = h.close() // a lost connection shows again
		if j.hasNoHome(ctx) {
			return errNoHome
		}

		h, err = startSFTP(ctx, j.client)
		if err != nil {
			return err
		}
	}

	j.host = h
	return nil
}

// hasNoHome is false also where that cannot be found out.
func (j *job) hasNoHome(ctx context.Context) bool {
	if j.openShell(ctx) != nil {
		return false
	}
	defer j.closeHost() //nolint:errcheck // a lost connection shows again

	states, err := j.host.stat([]string{"."}, false)
	return err == nil && errors.Is(states[0].err, errNoHome)
}

// relativePath returns the first path that needs the home folder, if any does.
func (j *job) relativePath() string {
	for _, p := range j.paths {
		if !path.IsAbs(p) {
			return p
		}
	}
	return ""
}

// stat is the host's, with the package's name on its error.
func (j *job) stat(paths []string, checksums bool) ([]fileState, error) {
	states, err := j.host.stat(paths, checksums)
	if err != nil {
		return nil, fmt.Errorf("transfer: %w", err)
	}
	return states, nil
}

// statInShell changes from SFTP to the shell and describes the paths there. It goes back and
// returns nil if there is no shell, or if that lacks a file which SFTP showed: an SFTP
// server may have a root or a start folder of its own.
func (j *job) statInShell(ctx context.Context, paths []string, isFile func(i int) bool, checksums bool) ([]fileState, error) {
	if j.noShell {
		return nil, nil
	}
	if err := j.open(ctx, preferShell); err != nil || !j.usesShell() {
		return nil, err
	}

	states, err := j.stat(paths, checksums)
	if err != nil {
		return nil, err
	}

	for i, state := range states {
		if isFile(i) && !state.isFile() {
			return nil, j.open(ctx, preferSFTP)
		}
	}

	return states, nil
}

// each does work on many paths at once. After a failure it starts no more, but
// lets those under way end, so that the report is exact.
func (j *job) each(ctx context.Context, paths []string, work func(i int) (outcome, error)) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(j.host.parallel())

	var notReached atomic.Pointer[string]
	for i, p := range paths {
		group.Go(func() error {
			if err := failed.Err(); err != nil {
				return pathError(j.op, p, err)
			}

			result, err := work(i)
			j.record(p, result, err)
			if errors.Is(err, fileshell.ErrNotReached) {
				notReached.Store(&p)
				return nil // the path that held this one up gives the error
			}

			if err != nil {
				return pathError(j.op, p, err)
			}

			return nil
		})
	}

	err := group.Wait()
	if p := notReached.Load(); err == nil && p != nil {
		return pathError(j.op, *p, fileshell.ErrNotReached)
	}

	return err
}

func (j *job) record(path string, result outcome, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()

	switch {
	case result == unconfirmed:
		j.report.Unconfirmed = append(j.report.Unconfirmed, path)
		j.report.Changed = append(j.report.Changed, path)
	case result == changed:
		j.report.Changed = append(j.report.Changed, path)
	case err == nil:
		j.report.Unchanged = append(j.report.Unchanged, path)
	}
}

// withProgress reports the bytes that pass on their way to w.
func (j *job) withProgress(path string, w io.Writer) io.Writer {
	if j.Progress == nil {
		return w
	}

	var total int64
	return writerFunc(func(p []byte) (int, error) {
		n, err := w.Write(p)
		total += int64(n)

		j.mu.Lock()
		defer j.mu.Unlock()
		j.Progress(Progress{Path: path, Bytes: total})
		return n, err
	})
}
