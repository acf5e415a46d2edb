package yamlsrc

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Style is the way that characters are spelled in one part of a file.
type Style int

// The styles. A [Scalar] knows its own.
const (
	Bare Style = iota // plain and block scalars, and text already decoded
	singleQuoted
	doubleQuoted
	Comment
)

// IsBreak reports whether r ends a line.
func IsBreak(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' || IsBreak(r) }

// Next reads the character that the non-empty s starts with. Blanks are what
// YAML may fold, add or drop; all other characters stand in a scalar's value in
// the same order as in its source.
func (in Style) Next(s string) (r rune, size int, blank bool) {
	r, size = utf8.DecodeRuneInString(s)
	switch {
	case in == singleQuoted && strings.HasPrefix(s, "''"):
		size = 2
	case in == doubleQuoted && r == '\\':
		r, size = unescape(s)
	case in == Comment && IsBreak(r):
		// A token goes on only if the comment does.
		rest := strings.TrimLeftFunc(s, isBlank)
		return r, max(size, len(s)-len(strings.TrimLeft(rest, "#"))), strings.HasPrefix(rest, "#")
	}

	return r, size, isBlank(r)
}

// unescape reads an escape of a double-quoted scalar that YAML has accepted.
func unescape(s string) (rune, int) {
	r, size := utf8.DecodeRuneInString(s[1:])
	if kind := strings.IndexRune("xuU", r); kind >= 0 {
		end := min(len(s), 2+2<<kind)
		code, _ := strconv.ParseInt(s[2:end], 16, 32)
		return rune(code), end
	}

	if i := strings.IndexRune("0abtnvfreN_LP", r); i >= 0 {
		r = []rune("\x00\a\b\t\n\v\f\r\x1b\u0085\u00a0\u2028\u2029")[i]
	}

	return r, 1 + size
}
