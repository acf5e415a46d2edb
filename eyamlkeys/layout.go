package eyamlkeys

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A style is the way that characters are spelled in one part of a file.
type style int

const (
	bare style = iota // plain and block scalars, and text already decoded
	singleQuoted
	doubleQuoted
	comment
)

func isBreak(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' || isBreak(r) }

// next reads the character that the non-empty s starts with. Blanks are what
// YAML may fold, add or drop; all other characters stand in a scalar's value in
// the same order as in its source.
func (in style) next(s string) (r rune, size int, blank bool) {
	r, size = utf8.DecodeRuneInString(s)
	switch {
	case in == singleQuoted && strings.HasPrefix(s, "''"):
		size = 2
	case in == doubleQuoted && r == '\\':
		r, size = unescape(s)
	case in == comment && isBreak(r):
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

// fold cuts a token as eyaml does, and starts each piece with newline.
func fold(token, newline string) string {
	const width = 60
	var out strings.Builder
	for ; token != ""; token = token[min(width, len(token)):] {
		out.WriteString(newline)
		out.WriteString(token[:min(width, len(token))])
	}
	return out.String()
}

// refill spells token with the blanks of old, the source of the token that it
// replaces, whose payload follows head characters. A longer token goes on in
// lines like the old one's.
func refill(old string, head int, in style, token string) string {
	var out strings.Builder
	out.Grow(len(old))
	out.WriteString(tokenHead)
	rest := token[len(tokenHead):] // the payload and its ]
	column, width, newline := len(tokenHead), 0, ""
	for gap, i := 0, 0; i < len(old) && rest != ""; {
		r, size, blank := in.next(old[i:])
		if i += size; blank {
			continue
		}
		blanks := old[gap : i-size]
		gap = i
		if head--; head >= 0 {
			continue
		}
		out.WriteString(blanks)
		if strings.ContainsFunc(blanks, isBreak) {
			column, width, newline = 0, max(width, column), blanks
		}
		if r != ']' {
			out.WriteByte(rest[0])
			rest, column = rest[1:], column+1
		}
	}
	if rest == "]" {
		newline = ""
	}
	for width = max(width, column); rest != ""; rest, column = rest[1:], column+1 {
		if newline != "" && column >= width {
			out.WriteString(newline)
			column = 0
		}
		out.WriteByte(rest[0])
	}
	return out.String()
}
