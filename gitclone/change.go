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
)

// A Change is what one commit should do.
type Change struct {
	// Branch is the default branch if empty. One that does not exist is created
	// from the default branch, or from nothing if there is none.
	Branch  string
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
	// starts it from nothing. [Remote.Edit] does the reading and retrying too,
	// and what it says of equal edits holds here as well.
	Parent *plumbing.Hash
	// Sign, if set, returns the armored signature of a commit. [SignSSH] makes
	// one, and the Sign method of a go-git Signer fits.
	Sign func(commit io.Reader) ([]byte, error) `json:"-"`
}

// checked returns c with its defaults filled in and Branch as a full name.
func (c Change) checked() (_ Change, err error) {
	if c.Branch, err = fullBranch(c.Branch); err != nil {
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

// fullBranch returns nothing for the default branch.
func fullBranch(name string) (string, error) {
	if isDefault(name) {
		return "", nil
	}
	short := strings.TrimPrefix(name, branchPrefix)
	if len(short) > maxPath || short == "HEAD" || strings.HasPrefix(short, "refs/") || plumbing.NewBranchReferenceName(short).Validate() != nil {
		return "", fmt.Errorf("%.200q is not a valid branch name", short)
	}
	return branchPrefix + short, nil
}

func (c Change) checkPaths() error {
	for _, path := range slices.Sorted(maps.Keys(c.Write)) {
		if err := checkPath(path); err != nil {
			return err
		}
	}
	for _, path := range c.Delete {
		if _, both := c.Write[path]; both {
			return because(ErrInvalidPath, "the path %q is in both Write and Delete", path)
		}
		if err := checkPath(strings.TrimSuffix(path, "/")); err != nil {
			return err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.Modes)) {
		if _, ok := c.Write[path]; !ok {
			return because(ErrInvalidPath, "the path %.200q is in Modes but not in Write", path)
		}
		if mode := c.Modes[path]; mode != mode.Perm() {
			return fmt.Errorf("the mode %v of %q is not that of a plain file; use 0o644 or 0o755", mode, path)
		}
	}
	return nil
}
