package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/latchkey/latchkey/internal/text"
)

// A host does the work, by SFTP or by shell. Its paths come from remotePath.
type host interface {
	// stat describes the paths, in their order. It does not follow a link at a path's end.
	// With checksums it adds those that it can get without moving content.
	stat(paths []string, checksums bool) ([]fileState, error)
	// get sends a file to w, following a link.
	get(ctx context.Context, path string, w io.Writer) (fs.FileMode, error)
	// list returns the entry at root, following a link, and all below it, following none.
	list(ctx context.Context, root string) ([]entry, error)

	put(ctx context.Context, w write) (outcome, error)
	putFolder(f File) (outcome, error)
	remove(path string) (outcome, error)
	// readForEdit is get, except that an absent file is no error and has the mode 0.
	readForEdit(ctx context.Context, path string, w io.Writer) (mode fs.FileMode, exists bool, err error)
	// commitEdit gives errConflict if the file is no longer as it was read.
	commitEdit(ctx context.Context, e fileEdit) (outcome, error)
	// sweep starts to remove what killed uploads left in dirs, and close waits for that.
	sweep(ctx context.Context, dirs []string)

	// parallel is how many files to keep in flight.
	parallel() int
	// close releases the host, and says why it went away if it did.
	close() error
}

// An outcome is what became of one path. It also holds beside an error.
type outcome int

const (
	untouched outcome = iota // as it was: either as wanted already, or the step failed
	changed
	unconfirmed // it may have changed
)

// A fileState is what a host has at a path.
type fileState struct {
	Info
	exists      bool
	hasChecksum bool
	unreadable  bool
	err         error // why nothing is known of it
}

func (s fileState) isLink() bool { return s.exists && s.Mode.Type() == fs.ModeSymlink }
func (s fileState) isFile() bool { return s.exists && s.Mode.IsRegular() }

// A write is one file to store.
type write struct {
	File
	content     io.ReadCloser
	old         fileState
	inPlace     bool
	replaceLink bool
	// isSame, if set, reports after the end of content whether the old file has that content already.
	isSame func() bool
}

// groupMatters reports whether a mode gives the group access that others lack.
func groupMatters(mode fs.FileMode) bool {
	group := mode >> 3 & 0o7
	others := mode & 0o7
	return group&^others != 0
}

// An entry is one name in a listing.
type entry struct {
	path string // relative to the root, which is "."
	mode fs.FileMode
}

const (
	maxEntries = 200_000
	maxDepth   = 100
	maxListing = 64 << 20
)

const useInPlace = "Options.InPlace writes the file itself, though not atomically"

var (
	errNotFile   = errors.New("it is a folder or a special file")
	errNotFolder = errors.New("it exists and is not a folder")
	errNoHome    = errors.New("the user's home folder is missing or cannot be entered; create it, or give an absolute path")
	errLinkLoop  = errors.New("its links form a loop")
	errTooMany   = errors.New("the tree has more than 200,000 entries, 100 levels or 64 MiB of listing; download it in parts")
	errConflict  = errors.New("other writers keep changing it")
	errNoOwner   = errors.New("the login may not give a new file the owner and group of the old one; Options.Sudo may, and " + useInPlace)
)

func linkError(target string) error {
	const remedy = "use Edit to change the file that it leads to, or Options.ReplaceLinks to replace the link"
	if target == "" {
		return errors.New("it is a symbolic link; " + remedy)
	}
	return fmt.Errorf("it is a symbolic link to %s; %s", text.Printable(target), remedy)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
