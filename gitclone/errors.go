package gitclone

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/sshx"
)

// The causes that callers branch on, with [errors.Is]. Those of package sshx,
// such as [sshx.ErrSHA1Only], come through as well.
var (
	// ErrAuth means that the server refused the login, or refused it this
	// repository. It is [sshx.ErrAuth], also over HTTPS.
	ErrAuth = sshx.ErrAuth
	// ErrRepositoryNotFound means that the server has no such repository. Hosted
	// servers say the same of one that the login may not see.
	ErrRepositoryNotFound = fault.ErrRepositoryNotFound
	// ErrEmptyRepository means that the repository has no commit yet. Such an
	// error matches [ErrRefNotFound] too.
	ErrEmptyRepository = errors.New("gitclone: the repository is empty")
	// ErrRefNotFound means that the branch, tag or commit does not exist.
	ErrRefNotFound = fault.ErrRefNotFound
	// ErrInvalidPath means that a path is malformed, or collides with what the
	// branch holds.
	ErrInvalidPath = fault.ErrInvalidPath
	// ErrConflict means that another writer moved the branch first: it is not at
	// [Change.Parent] or at a lease, a push would drop its commits, or others won
	// every attempt. Nothing was written to that branch.
	ErrConflict = errors.New("gitclone: the branch has moved")
	// ErrUnconfirmed means that a commit was sent but not seen on the branch. It
	// may have landed, so read the branch before working out the change again.
	ErrUnconfirmed = errors.New("gitclone: the commit is not confirmed")
)

// A ServerError is a failure that the server explained.
type ServerError struct {
	StatusCode int    // of HTTP, or 0
	Message    string // every line that the server sent
	// RetryAfter is how long an HTTP server asks to be left alone, or 0.
	RetryAfter time.Duration
}

func (e *ServerError) Error() string { return (*wire.SaidError)(e).Error() }

// A RejectedError is a push that a hook or a branch rule refused.
type RejectedError struct {
	Branch  string // or the full name of another ref
	Reason  string // such as "pre-receive hook declined"
	Message string // what the hook printed
}

func (e *RejectedError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the server refused the push to %s (%s): %s", e.Branch, e.Reason, e.Message), ": ")
}

// public lets [errors.As] find a ServerError in what package wire returned.
func public(err error) error {
	if said, ok := errors.AsType[*wire.SaidError](err); ok {
		return fault.Mark((*ServerError)(said), err)
	}
	return err
}
