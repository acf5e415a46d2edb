package gitclone

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
)

// A Change is what one commit should do.
type Change struct {
	// Branch is the default branch if empty. One that does not exist is created
	// from Base, else from the default branch, else from nothing.
	Branch string
	// Base is the branch that a missing Branch starts from, as for a pull request.
	// If the change leaves Base's files as they are, no branch is made.
	Base string
	// Replace starts from Base even if Branch exists, and makes Branch that plus
	// this one commit. If Branch is that already, nothing changes. If another
	// writer moves it meanwhile, the result is [ErrConflict]. Branch can be neither
	// Base nor the default branch.
	Replace bool
	Message string
	// Author is the committer too. It needs a name and an email address; a zero
	// time means now.
	Author object.Signature
	// Write holds the new contents by path, with / between folders.
	Write map[string][]byte
	// Delete lists files, and with a final slash whole folders. It applies
	// before Write, and what does not exist is no error.
	Delete []string
	// Modes sets the mode of paths in Write. Git keeps only whether the owner
	// may execute. Other files keep their mode, and new ones get 0o644.
	Modes map[string]fs.FileMode
	// Parent, if not nil, is the commit that the change was worked out from,
	// usually [Snapshot.Commit]. If the branch is elsewhere or gone, the result
	// is [ErrConflict]. A zero hash means that the branch must not exist, and
	// starts it from Base or from nothing. For a change that starts from Base,
	// Parent may be Base's commit. [Remote.Edit] does the reading and retrying
	// too, and what it says of equal edits holds here as well.
	Parent *plumbing.Hash
	// Sign, if set, returns the armored signature of a commit. [SignSSH] makes
	// one, and the Sign method of a go-git Signer fits.
	Sign func(commit io.Reader) ([]byte, error) `json:"-"`
}

// checked returns c with its defaults filled in and its branches as full names.
func (c Change) checked() (_ Change, err error) {
	if c, err = c.withFullNames(); err != nil {
		return c, err
	}
	c.Author.Name, c.Author.Email = strings.TrimSpace(c.Author.Name), strings.TrimSpace(c.Author.Email)
	switch {
	case c.Author.Name == "" || c.Author.Email == "":
		return c, errors.New("Change.Author needs a Name and an Email")
	case strings.ContainsAny(c.Author.Name+c.Author.Email, "<>\r\n\x00"):
		return c, errors.New("Change.Author cannot hold <, > or a line break")
	case strings.TrimSpace(c.Message) == "" || strings.Contains(c.Message, "\x00"):
		return c, errors.New("Change.Message is empty or holds a NUL byte")
	}
	if c.Author.When.IsZero() {
		c.Author.When = time.Now()
	}
	if !strings.HasSuffix(c.Message, "\n") {
		c.Message += "\n"
	}
	return c, c.checkPaths()
}

// withFullNames leaves Branch empty, and Base "HEAD", for the default branch.
func (c Change) withFullNames() (_ Change, err error) {
	if c.Branch, err = fullBranch(c.Branch); err != nil {
		return c, err
	}
	if !isDefault(c.Base) {
		if c.Base, err = fullBranch(c.Base); err != nil {
			return c, fmt.Errorf("Change.Base: %w", err)
		}
	}
	switch {
	case c.Replace && c.Base == "":
		return c, errors.New("Change.Replace needs a Base")
	case c.Replace && (c.Branch == "" || c.Branch == c.Base):
		return c, errReplaceTarget
	}
	return c, nil
}

var errReplaceTarget = errors.New("Change.Replace needs a Branch that is neither Base nor the default branch")

func (c Change) touchesFiles() bool { return len(c.Write)+len(c.Delete)+len(c.Modes) > 0 }

// fullBranch returns nothing for the default branch.
func fullBranch(name string) (string, error) {
	if isDefault(name) {
		return "", nil
	}
	short := strings.TrimPrefix(name, names.Branches)
	if short == "HEAD" || strings.HasPrefix(short, "refs/") || !names.ValidRef(names.Branches+short) {
		return "", fmt.Errorf("%.200q is not a valid branch name", short)
	}
	return names.Branches + short, nil
}

func (c Change) checkPaths() error {
	for _, path := range slices.Sorted(maps.Keys(c.Write)) {
		if err := names.CheckPath(path); err != nil {
			return err
		}
	}
	for _, path := range c.Delete {
		if _, both := c.Write[path]; both {
			return fault.Because(ErrInvalidPath, "the path %q is in both Write and Delete", path)
		}
		if err := names.CheckPath(strings.TrimSuffix(path, "/")); err != nil {
			return err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.Modes)) {
		if _, ok := c.Write[path]; !ok {
			return fault.Because(ErrInvalidPath, "the path %.200q is in Modes but not in Write", path)
		}
		if mode := c.Modes[path]; mode != mode.Perm() {
			return fmt.Errorf("the mode %v of %q is not that of a plain file; use 0o644 or 0o755", mode, path)
		}
	}
	return nil
}
