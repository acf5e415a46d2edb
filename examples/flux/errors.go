package flux

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/fluxcd/pkg/git"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/latchkey/latchkey/gitclone"
)

// A translated error reads as gitclone's, and matches Flux's and go-git's as well.
type translated []error

func (t translated) Error() string   { return t[0].Error() }
func (t translated) Unwrap() []error { return t }

// noMatchingRef stands for go-git's error, which only go-git can make: its zero value panics when printed.
type noMatchingRef struct{}

func (noMatchingRef) Error() string        { return "couldn't find remote ref" }
func (noMatchingRef) Is(target error) bool { return target == gogit.NoMatchingRefSpecError{} }

// translate adds the kinds of error that callers of Flux's own client branch on.
func (c *client) translate(err error) error {
	if err == nil {
		return nil
	}

	notFound := git.ErrRepositoryNotFound{Message: err.Error(), URL: c.remote.String()}
	answer, answered := errors.AsType[*gitclone.ServerError](err)
	switch {
	case errors.Is(err, gitclone.ErrRepositoryNotFound):
		return translated{err, notFound, transport.ErrRepositoryNotFound}
	case errors.Is(err, gitclone.ErrEmptyRepository):
		return translated{err, notFound, transport.ErrEmptyRemoteRepository}
	case errors.Is(err, gitclone.ErrRefNotFound):
		return translated{err, notFound, noMatchingRef{}, plumbing.ErrObjectNotFound}
	case errors.Is(err, gitclone.ErrAuth) && answered && answer.StatusCode == http.StatusForbidden:
		return translated{err, transport.ErrAuthorizationFailed}
	case errors.Is(err, gitclone.ErrAuth):
		return translated{err, transport.ErrAuthenticationRequired}
	case errors.Is(err, gitclone.ErrConflict):
		// go-git has no value for this, so callers look for its message.
		return fmt.Errorf("non-fast-forward update: %w", err)
	}

	return err
}
