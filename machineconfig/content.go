package machineconfig

import "github.com/latchkey/latchkey/machineconfig/internal/ignition"

// Content is data that may be secret. It never shows in fmt, slog or JSON.
type Content struct {
	get func() string // fmt cannot see into a func, even inside someone else's unexported field
}

// Text returns Content that holds s.
func Text(s string) Content { return Content{func() string { return s }} }

// Bytes returns Content that holds a copy of b.
func Bytes(b []byte) Content { return Text(string(b)) }

// String returns a placeholder.
func (Content) String() string { return "(hidden)" }

func (c Content) value() string {
	if c.get == nil {
		return ""
	}
	return c.get()
}

// text is the content as UTF-8 with LF line ends.
func (c Content) text() string { return ignition.NormalizeText(c.value()) }
