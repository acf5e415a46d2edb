package gitclone

import (
	"errors"
	"fmt"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/push"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx"
)

// The causes that callers branch on, with [errors.Is]. Those of package sshx,
// such as [sshx.ErrSHA1Only], come through as well.
var (
	// ErrAuth means that the server refused the login, or refused it this
	// repository. It is [sshx.ErrAuth], also over HTTPS.
	//
	// SSH has no status codes, so there the server's message decides between ErrAuth
	// and [ErrRepositoryNotFound]. An unfamiliar message gives only a [*ServerError].
	ErrAuth = sshx.ErrAuth
	// ErrRepositoryNotFound means that the server has no such repository. Hosted
	// servers say the same of one that the login may not see.
	ErrRepositoryNotFound error = fault.Kind("gitclone: repository not found")
	// ErrEmptyRepository means that the repository has no commit yet. Such an
	// error also matches [ErrRefNotFound].
	ErrEmptyRepository = errors.New("gitclone: the repository is empty")
	// ErrRefNotFound means that the branch, tag or commit does not exist.
	ErrRefNotFound error = fault.Kind("gitclone: ref not found")
	// ErrInvalidPath means that a path is malformed, or collides with a file, a
	// link or a submodule that the branch holds.
	ErrInvalidPath error = fault.Kind("gitclone: invalid path")
	// ErrConflict means that a ref was left alone because another writer had moved it, or
	// because moving it would drop commits or local changes. Nothing was written to that ref.
	ErrConflict error = fault.Kind("gitclone: the branch has moved")
	// ErrUnconfirmed means that a push was sent, and may or may not have landed.
	// Read the branch before you work out the change again.
	ErrUnconfirmed error = fault.Kind("gitclone: the commit is not confirmed")
)

// A ServerError is a failure that the server explained.
type ServerError struct {
	StatusCode int    // of HTTP, or 0
	Message    string // every line that the server sent
	// RetryAfter is how long an HTTP server asks to be left alone, or 0. gitclone
	// does not wait for a rate limit itself.
	RetryAfter time.Duration
}

func (e *ServerError) Error() string {
	return (*wire.ServerMessageError)(e).Error()
}

// A RejectedError is a push that a hook or a branch rule refused.
type RejectedError struct {
	Branch  string // or the full name of another ref
	Reason  string // such as "pre-receive hook declined"
	Message string // what the hook printed
}

func (e *RejectedError) Error() string {
	return (*push.RejectedError)(e).Error()
}

// exportError lets [errors.As] find this package's types in an error of an internal one.
func exportError(err error) error {
	if serverErr, ok := errors.AsType[*wire.ServerMessageError](err); ok {
		err = errs.Mark((*ServerError)(serverErr), err)
	}
	if rejected, ok := errors.AsType[*push.RejectedError](err); ok {
		err = errs.Mark((*RejectedError)(rejected), err)
	}

	return err
}

// wrapError names the package and the repository. It returns nil for nil.
func wrapError(url wire.URL, err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("gitclone: %s: %w", url, exportError(err))
}
