// Package errs makes errors that match a sentinel but have a message of their own.
package errs

import "fmt"

// Newf formats an error as fmt.Errorf does. The error also matches kind, whose
// text is not part of the message.
func Newf(kind error, format string, args ...any) error {
	return Mark(kind, fmt.Errorf(format, args...))
}

// Mark returns an error with the message of err that matches both err and kind.
func Mark(kind, err error) error {
	return &marked{kind: kind, err: err}
}

type marked struct {
	kind error
	err  error
}

func (m *marked) Error() string {
	return m.err.Error()
}

func (m *marked) Unwrap() []error {
	return []error{m.kind, m.err}
}
