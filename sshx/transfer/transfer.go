// Package transfer copies and edits files over an [sshx.Client].
//
// Start with [Upload]. Each file is written under a temporary name that only its
// owner can read, and then renamed over its path, so the path always holds the
// whole old file or the whole new one. [Download] does the same locally, and
// never writes outside its destination. [Edit] changes a file that others also
// write, and [Stat] describes files.
//
// # Paths
//
// A path on the host is slash-separated. One that is relative, or starts with ~/, is
// under the user's home folder, also with Sudo. A missing home is an error. An error
// about one path holds an [io/fs.PathError] with that path as the caller gave it.
//
// With Sudo, no call follows a link that an ordinary user owns, in any part of a
// path, to something that this user does not own.
//
// # SFTP and the shell
//
// SFTP is used where it can do the job. One sh and the usual POSIX utilities do the
// rest: Sudo, owners, checksums, keeping the ACL of a replaced file, and hosts without
// SFTP. Names reach that sh as data, so the login shell and what its start-up files
// print do not matter. Each function says what differs on a host that has only SFTP.
//
// # Limits
//
// Files are streamed and may have any size, but one for Edit may be 64 MiB. A downloaded
// tree may have 200,000 entries, a listing of 64 MiB, and be 100 folders deep.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/sshx"
)

// Options apply to one call.
type Options struct {
	// Sudo works as root, as sshx.Command.Sudo does.
	Sudo bool
	// Owner is the user or user:group of uploaded files and listed folders. When
	// it is empty, a replaced file keeps its owner as far as the login may set it.
	Owner string
	// SkipUnchanged leaves a file alone that already has the content, mode and owner.
	// Where the host has a checksum program, such a file is not sent, unless it is over
	// 1 MiB and its Content can be read only once.
	SkipUnchanged bool
	// ReplaceLinks replaces a link at a file's path, which is otherwise an error.
	// The file that the link led to stays as it is. To write that one, use [Edit].
	ReplaceLinks bool
	// InPlace makes Upload and Edit write the file itself, where nothing can be renamed onto it: a bind mount,
	// or an SFTP server that forbids renames or temporary names. That is not atomic, so
	// readers can see a part of the content, and a failure can leave only a part.
	InPlace bool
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
	// Changed lists every path that was, or may have been, written, created or removed.
	Changed []string
	// Unconfirmed lists those of Changed whose state is unknown, because the call was
	// cut short. It is empty after a call that succeeded.
	Unconfirmed []string
	// Unchanged lists the paths that were already as wanted.
	Unchanged []string
	// Ignored lists the links and special files in a downloaded tree.
	Ignored []string
}

// Remove deletes files and links. One that is absent is reported as unchanged,
// and a folder is an error.
func Remove(ctx context.Context, c *sshx.Client, paths []string, o Options) (Report, error) {
	remote, err := remotePaths(opRemove, paths)
	if err != nil {
		return Report{}, err
	}

	j := newJob(c, o, opRemove, paths)
	return j.run(ctx, preferSFTP, func() error {
		return j.each(ctx, paths, func(i int) (outcome, error) { return j.host.remove(remote[i]) })
	})
}

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// remotePath returns a path as the host gets it. It leaves ".." to the host, where it may follow a link.
func remotePath(given string) (string, error) {
	if given == "" || strings.Contains(given, "\x00") {
		return "", errors.New("the path is empty or holds a NUL byte")
	}

	if given == "~" || strings.HasPrefix(given, "~/") {
		given = "." + given[1:]
	}
	if slices.Contains(strings.Split(given, "/"), "..") {
		return given, nil
	}

	return path.Clean(given), nil
}

func remotePaths(op operation, given []string) ([]string, error) {
	remote := make([]string, len(given))
	for i, p := range given {
		var err error
		remote[i], err = remotePath(p)
		if err != nil {
			return nil, pathError(op, p, err)
		}
	}

	return remote, nil
}

func depth(p string) int { return strings.Count(p, "/") }

// parent is path.Dir with a final slash, and without its cleaning of "..".
func parent(p string) string {
	dir, _ := path.Split(p)
	if dir == "" {
		return "./"
	}
	return dir
}

// An operation is the Op of a PathError.
type operation string

const (
	opUpload   operation = "upload"
	opDownload operation = "download"
	opRead     operation = "read"
	opEdit     operation = "edit"
	opStat     operation = "stat"
	opRemove   operation = "remove"
)

func pathError(op operation, path string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; Options.Sudo works as root", err)
	}
	return fmt.Errorf("transfer: %w", &fs.PathError{Op: string(op), Path: path, Err: err})
}
