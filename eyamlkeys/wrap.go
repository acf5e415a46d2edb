package eyamlkeys

import (
	"strings"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// wrapToken cuts a token into lines as eyaml does.
func wrapToken(token string) []string {
	const width = 60

	var lines []string
	for len(token) > width {
		lines = append(lines, token[:width])
		token = token[width:]
	}

	return append(lines, token)
}

// A tokenWriter writes a token in the layout of another.
type tokenWriter struct {
	out       strings.Builder
	rest      string // what is left of the payload, and the ]
	column    int
	width     int    // of the old token's longest line so far
	lineBreak string // its last one, with the indentation after it
}

// wrapLike returns token with the white space of old, which is the source text of the
// token that it replaces. A longer token goes on in lines like the old one's.
func wrapLike(old string, headLength int, style yamlsrc.Style, token string) string {
	w := tokenWriter{rest: token[len(tokenHead):], column: len(tokenHead)}
	w.out.Grow(len(old))
	w.out.WriteString(tokenHead)

	characters := 0
	spaceStart := 0
	for i := 0; i < len(old) && w.rest != ""; {
		r, size, blank := style.Next(old[i:])
		space := old[spaceStart:i]
		i += size
		if blank {
			continue
		}

		spaceStart = i
		characters++
		if characters <= headLength {
			continue
		}

		w.writeSpace(space)
		if r != ']' {
			w.writeNext()
		}
	}

	w.writeRest()
	return w.out.String()
}

func (w *tokenWriter) writeSpace(space string) {
	w.out.WriteString(space)

	if strings.ContainsFunc(space, yamlsrc.IsBreak) {
		w.width = max(w.width, w.column)
		w.column = 0
		w.lineBreak = space
	}
}

func (w *tokenWriter) writeNext() {
	w.out.WriteByte(w.rest[0])
	w.rest = w.rest[1:]
	w.column++
}

func (w *tokenWriter) writeRest() {
	wraps := w.lineBreak != "" && w.rest != "]"
	w.width = max(w.width, w.column)

	for w.rest != "" {
		if wraps && w.column >= w.width {
			w.writeSpace(w.lineBreak)
		}
		w.writeNext()
	}
}
