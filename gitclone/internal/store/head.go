package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
)

// worktreeFile returns the name, from the Git folder, of a file that each linked worktree
// has for itself, such as HEAD.
func (d *disk) worktreeFile(name string) string {
	own, err := filepath.Rel(d.dir, d.storer.Filesystem().Root())
	if err != nil {
		return name
	}

	return filepath.Join(own, name)
}

func (d *disk) Head() (*plumbing.Reference, error) {
	return d.storer.Reference(plumbing.HEAD)
}

func (d *disk) setHead(head *plumbing.Reference) error {
	name := d.worktreeFile("HEAD")

	return d.withLock(name, func() error {
		return d.replace(name, fmt.Appendln(nil, head.Strings()[1]))
	})
}

// checkNotInUse refuses, as git does, a branch that another worktree has checked out.
func (d *disk) checkNotInUse(move HeadMove) error {
	if move.Branch == "" {
		return nil
	}

	var heads []string
	linked, _ := os.ReadDir(d.path("worktrees")) // most clones have none
	for _, worktree := range linked {
		heads = append(heads, filepath.Join("worktrees", worktree.Name(), "HEAD"))
	}

	if isBare := filepath.Base(d.dir) != ".git"; !isBare {
		heads = append(heads, "HEAD")
	}

	for _, name := range heads {
		content, _ := os.ReadFile(d.path(name))
		inUse := strings.TrimSpace(string(content)) == "ref: "+move.Branch.String()

		if inUse && name != d.worktreeFile("HEAD") {
			return errs.Newf(fault.ErrConflict, "the branch %s is checked out in another worktree", move.Branch.Short())
		}
	}

	return nil
}
