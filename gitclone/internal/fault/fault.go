// Package fault holds the causes that gitclone's layers report and branch on.
package fault

import (
	"errors"
	"fmt"
)

// Package gitclone exports these, and documents them.
var (
	ErrRepositoryNotFound = errors.New("gitclone: repository not found")
	ErrRefNotFound        = errors.New("gitclone: ref not found")
	ErrInvalidPath        = errors.New("gitclone: invalid path")
)

var (
	// ErrLimit marks input past a limit, which no second try can cure.
	ErrLimit = errors.New("past a limit")
	// ErrIncomplete marks a reply that lacks objects.
	ErrIncomplete = errors.New("incomplete")
)

// Because returns an error that matches kind, with a message of its own.
func Because(kind error, format string, args ...any) error {
	return Mark(kind, fmt.Errorf(format, args...))
}

// Mark makes err match kind too, and keeps its message.
func Mark(kind, err error) error { return &cause{kind, err} }

type cause struct{ kind, detail error }

func (c *cause) Error() string   { return c.detail.Error() }
func (c *cause) Unwrap() []error { return []error{c.kind, c.detail} }
