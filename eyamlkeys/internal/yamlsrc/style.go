package yamlsrc

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Style is the way that characters are written in one part of a file.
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
func (style Style) Next(s string) (r rune, size int, blank bool) {
	r, size = utf8.DecodeRuneInString(s)
	switch {
	case style == singleQuoted && strings.HasPrefix(s, "''"):
		size = 2
	case style == doubleQuoted && r == '\\':
		r, size = unescape(s)
	case style == Comment && IsBreak(r):
		// A token goes on only if the comment does.
		rest := strings.TrimLeftFunc(s, isBlank)
		return r, max(size, len(s)-len(strings.TrimLeft(rest, "#"))), strings.HasPrefix(rest, "#")
	}

	return r, size, isBlank(r)
}

var hexEscapeDigits = map[rune]int{'x': 2, 'u': 4, 'U': 8}

var namedEscapes = map[rune]rune{
	'0': 0, 'a': '\a', 'b': '\b', 't': '\t', 'n': '\n', 'v': '\v', 'f': '\f', 'r': '\r', 'e': '\x1b',
	'N': '\u0085', '_': '\u00a0', 'L': '\u2028', 'P': '\u2029',
}

// unescape reads an escape of a double-quoted scalar that YAML has accepted.
func unescape(s string) (r rune, size int) {
	letter, letterSize := utf8.DecodeRuneInString(s[1:])

	if digits, ok := hexEscapeDigits[letter]; ok {
		size = min(len(s), 2+digits)
		code, _ := strconv.ParseInt(s[2:size], 16, 32)
		return rune(code), size
	}

	if named, ok := namedEscapes[letter]; ok {
		return named, 2
	}

	return letter, 1 + letterSize
}
