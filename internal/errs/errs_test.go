package errs

import (
	"errors"
	"io"
	"io/fs"
	"testing"
)

func TestNewfMatchesKindAndCause(t *testing.T) {
	err := Newf(fs.ErrNotExist, "reading a: %w", io.EOF)

	if got := err.Error(); got != "reading a: EOF" {
		t.Errorf("message = %q", got)
	}
	if !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, io.EOF) {
		t.Error("the error must match both its kind and its cause")
	}
	if errors.Is(err, fs.ErrExist) {
		t.Error("the error matches another kind")
	}
}
