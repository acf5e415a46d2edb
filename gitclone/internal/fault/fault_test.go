package fault

import (
	"errors"
	"fmt"
	"testing"
)

func TestKindsAreEqualByTheirText(t *testing.T) {
	err := fmt.Errorf("wrapped: %w", ErrConflict)
	if !errors.Is(err, Kind(ErrConflict.Error())) || errors.Is(err, ErrUnconfirmed) {
		t.Errorf("%v matches the wrong kind", err)
	}
}
