package text

import (
	"strings"
	"unicode"
)

// Printable keeps a server's message from driving the terminal that shows it.
// Line feeds and tabs stay, and space at either end goes.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r == '\n' || r == '\t' || unicode.IsPrint(r):
			return r
		}
		return unicode.ReplacementChar
	}, strings.TrimSpace(s))
}
