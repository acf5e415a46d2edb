package fault

import (
	"errors"
	"io"
	"testing"
)

func TestACauseKeepsItsOwnWords(t *testing.T) {
	err := Because(ErrLimit, "reading %q: %w", "a", io.EOF)
	if err.Error() != `reading "a": EOF` || !errors.Is(err, ErrLimit) || !errors.Is(err, io.EOF) || errors.Is(err, ErrIncomplete) {
		t.Errorf("got %v, which should match only ErrLimit and io.EOF", err)
	}
}
