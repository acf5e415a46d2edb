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

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/internal/errs"
)

// A Change is what one commit should do.
type Change struct {
	// Branch is the default branch if empty. One that does not exist is created
	// from Base, else from the default branch, else from nothing. A server that speaks
	// only version 0 of Git's protocol names no default branch while it is empty.
	Branch string
	// Base is the branch that a missing Branch starts from, as for a pull request.
	// If the change leaves Base's files as they are, no branch is made or replaced.
	Base string
	// Replace starts from Base even if Branch exists, and makes Branch that plus
	// this one commit. If Branch is that already, nothing changes. If another
	// writer moves it meanwhile, the result is [ErrConflict]. Branch can be neither
	// Base nor the default branch.
	Replace bool
	Message string
	// Author needs a name and an email address. A zero time means now.
	Author object.Signature
	// Committer is like Author. The zero value means the author.
	Committer object.Signature
	// Write holds the new contents by path, with / between folders. A symbolic link
	// cannot be made, and is replaced only if Modes gives its path a mode.
	//
	// Contents are stored as git add stores them: the text, eol and binary attributes of
	// .gitattributes apply, also those that this change writes. With filter=lfs the content
	// is uploaded to Git LFS and its pointer is stored; a pointer is stored as it is, if
	// the server has its content. Any other filter, ident or working-tree-encoding gives
	// [errors.ErrUnsupported].
	Write map[string][]byte
	// Unfiltered stores the contents as given, whatever .gitattributes says.
	Unfiltered bool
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
	// Parent may be Base's commit.
	//
	// [Remote.Edit] does the reading and retrying too. As there, a lost answer to
	// the push gives [ErrUnconfirmed].
	Parent *plumbing.Hash
	// Sign, if set, returns the armored signature of a commit. [SignSSH] makes
	// one, and the Sign method of a go-git Signer fits.
	Sign func(commit io.Reader) ([]byte, error) `json:"-"`
}

// normalize checks c, fills in its defaults and gives its branches their full names.
func (c *Change) normalize() error {
	if err := c.expandBranches(); err != nil {
		return err
	}

	now := time.Now()
	if err := normalizeSignature(&c.Author, "Change.Author", now); err != nil {
		return err
	}

	if c.Committer.Name == "" && c.Committer.Email == "" && c.Committer.When.IsZero() {
		c.Committer = c.Author
	}
	if err := normalizeSignature(&c.Committer, "Change.Committer", now); err != nil {
		return err
	}

	if err := normalizeMessage(&c.Message, "Change.Message"); err != nil {
		return err
	}

	return c.checkPaths()
}

func normalizeSignature(s *object.Signature, field string, now time.Time) error {
	s.Name = strings.TrimSpace(s.Name)
	s.Email = strings.TrimSpace(s.Email)
	if s.When.IsZero() {
		s.When = now
	}

	if s.Name == "" || s.Email == "" {
		return fmt.Errorf("%s needs a Name and an Email", field)
	}
	if strings.ContainsAny(s.Name+s.Email, "<>\r\n\x00") {
		return fmt.Errorf("%s cannot hold <, > or a line break", field)
	}

	return nil
}

func normalizeMessage(message *string, field string) error {
	if strings.TrimSpace(*message) == "" || strings.Contains(*message, "\x00") {
		return fmt.Errorf("%s is empty or holds a NUL byte", field)
	}

	if !strings.HasSuffix(*message, "\n") {
		*message += "\n"
	}

	return nil
}

var errReplaceTarget = errors.New("Change.Replace needs a Branch that is neither Base nor the default branch")

// expandBranches leaves Branch empty, and Base "HEAD", for the default branch.
func (c *Change) expandBranches() error {
	var err error
	c.Branch, err = fullBranch(c.Branch)
	if err != nil {
		return err
	}

	if !isDefault(c.Base) {
		c.Base, err = fullBranch(c.Base)
		if err != nil {
			return fmt.Errorf("Change.Base: %w", err)
		}
	}

	if c.Replace && c.Base == "" {
		return errors.New("Change.Replace needs a Base")
	}
	if c.Replace && (c.Branch == "" || c.Branch == c.Base) {
		return errReplaceTarget
	}

	return nil
}

// fullBranch returns nothing for the default branch.
func fullBranch(name string) (string, error) {
	if isDefault(name) {
		return "", nil
	}

	short := shortBranch(name)
	if short == "HEAD" || strings.HasPrefix(short, "refs/") || !names.ValidRef(names.Branches+short) {
		return "", fmt.Errorf("%.200q is not a valid branch name", short)
	}

	return names.Branches + short, nil
}

func (c Change) touchesFiles() bool {
	return len(c.Write)+len(c.Delete)+len(c.Modes) > 0
}

func (c Change) checkPaths() error {
	for _, path := range slices.Sorted(maps.Keys(c.Write)) {
		if err := names.CheckPath(path); err != nil {
			return err
		}
	}

	for _, path := range c.Delete {
		if _, written := c.Write[path]; written {
			return errs.Newf(ErrInvalidPath, "the path %q is in both Write and Delete", path)
		}
		if err := names.CheckPath(strings.TrimSuffix(path, "/")); err != nil {
			return err
		}
	}

	for _, path := range slices.Sorted(maps.Keys(c.Modes)) {
		if _, written := c.Write[path]; !written {
			return errs.Newf(ErrInvalidPath, "the path %.200q is in Modes but not in Write", path)
		}
		if mode := c.Modes[path]; mode != mode.Perm() {
			return fmt.Errorf("the mode %v of %q is not that of a plain file; use 0o644 or 0o755", mode, path)
		}
	}

	return nil
}
