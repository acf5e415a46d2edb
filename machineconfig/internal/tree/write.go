package tree

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// The writers are our own because their bytes must never change, and an importer
// chooses the version of Go and of the YAML library.

// JSON writes n on one line.
func JSON(n *Node) []byte { return appendJSON(nil, n, "", "") }

// IndentedJSON writes n with two spaces a level and a final newline.
func IndentedJSON(n *Node) []byte { return append(appendJSON(nil, n, "\n", "  "), '\n') }

// appendJSON starts each line with margin, which includes the line break.
func appendJSON(b []byte, n *Node, margin, step string) []byte {
	switch n.Kind() {
	case Null:
		return append(b, "null"...)
	case String:
		return appendQuoted(b, n.text)
	case Bool, Number:
		return append(b, n.text...)
	}

	brackets := "[]"
	inner := margin + step
	if n.kind == Object {
		brackets = "{}"
	}

	b = append(b, brackets[0])
	for i := range n.size() {
		if i > 0 {
			b = append(b, ',')
		}

		b = append(b, inner...)
		e := n.entry(i)
		if n.kind == Object {
			b = append(appendQuoted(b, e.Name), ':')
			if margin != "" {
				b = append(b, ' ')
			}
		}

		b = appendJSON(b, e.Value, inner, step)
	}

	if n.size() > 0 {
		b = append(b, margin...)
	}

	return append(b, brackets[1])
}

func (n *Node) size() int { return len(n.Items()) + len(n.Members()) }

// entry is a member, or an item as a member without a name.
func (n *Node) entry(i int) Member {
	if n.kind == Object {
		return n.members[i]
	}
	return Member{Value: n.items[i], Line: n.items[i].Line()}
}

// needsEscape lists fixed ranges, as Unicode's idea of printable changes with Go.
func needsEscape(r rune) bool {
	return r < ' ' || 0x7f <= r && r <= 0xa0 || r == 0x2028 || r == 0x2029 || r == 0xfeff || r == 0xfffe || r == 0xffff
}

// appendQuoted writes a string that JSON and YAML read alike.
func appendQuoted(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r == '\n':
			b = append(b, `\n`...)
		case r == '\t':
			b = append(b, `\t`...)
		case needsEscape(r):
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = utf8.AppendRune(b, r)
		}
	}

	return append(b, '"')
}

// YAML writes n in block style, as text that YAML 1.1 and 1.2 read alike.
func YAML(n *Node) []byte {
	if n.size() == 0 {
		return append(JSON(n), '\n')
	}
	return appendEntries(nil, n, 0, false)
}

// appendEntries writes a collection at a column. If inline, the first line is begun.
func appendEntries(b []byte, n *Node, column int, inline bool) []byte {
	for i := range n.size() {
		if i > 0 || !inline {
			b = appendSpaces(b, column)
		}
		b = appendEntry(b, n.kind, n.entry(i), column)
	}
	return b
}

func appendSpaces(b []byte, count int) []byte {
	for range count {
		b = append(b, ' ')
	}
	return b
}

func appendEntry(b []byte, parent Kind, e Member, column int) []byte {
	value := e.Value
	if parent == List {
		b = append(b, '-')
		if value.size() > 0 {
			return appendEntries(append(b, ' '), value, column+2, true)
		}
	} else {
		name := appendString(nil, e.Name)
		if len(name) > 1000 { // YAML looks only so far for the colon
			name = appendSpaces(fmt.Appendf(nil, "? %s\n", name), column)
		}

		b = append(append(b, name...), ':')
		if value.size() > 0 {
			if value.kind == Object {
				column += 2
			}
			return appendEntries(append(b, '\n'), value, column, false)
		}
	}

	b = append(b, ' ')
	switch i, _ := value.Int(); {
	case value.Octal():
		b = fmt.Appendf(b, "0%o", i)
	case value.Kind() != String:
		b = appendJSON(b, value, "", "")
	case fitsLiteral(value.text):
		return appendLiteral(b, value.text, column+2)
	default:
		b = appendString(b, value.text)
	}

	return append(b, '\n')
}

// Of what starts with a digit, these are no number or date in any YAML.
var plainDigits = regexp.MustCompile(`^(\d+\.\d+\.\d+$|\d{1,3}-[a-z])`)

func appendString(b []byte, s string) []byte {
	if isPlain(s) {
		return append(b, s...)
	}
	return appendQuoted(b, s)
}

// isPlain reports whether s reads as itself without quotes.
func isPlain(s string) bool {
	if s == "" {
		return false
	}

	_, isBool := yamlBools[s]
	isKeyword := isBool || strings.EqualFold(s, "null")
	isPrintableASCII := !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
	hasSyntax := strings.Contains(s, ": ") || strings.Contains(s, " #") || strings.ContainsAny(s[len(s)-1:], ": ")
	if isKeyword || !isPrintableASCII || hasSyntax {
		return false
	}

	first := s[0]
	startsWithLetter := 'a' <= first && first <= 'z' || 'A' <= first && first <= 'Z'
	return startsWithLetter || first == '/' || plainDigits.MatchString(s)
}

// fitsLiteral picks the text that survives as a block, even if an editor trims line ends.
func fitsLiteral(s string) bool {
	if !strings.Contains(s, "\n") {
		return false
	}

	hasOuterSpace := s[0] <= ' ' || strings.HasSuffix(s, "\n\n")
	hasTrailingSpace := strings.Contains(s+"\n", " \n") || strings.Contains(s+"\n", "\t\n")
	hasEscape := strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && r != '\t' && needsEscape(r) })
	return !hasOuterSpace && !hasTrailingSpace && !hasEscape
}

func appendLiteral(b []byte, s string, column int) []byte {
	s, ends := strings.CutSuffix(s, "\n")
	b = append(b, '|')
	if !ends {
		b = append(b, '-')
	}

	for line := range strings.SplitSeq(s, "\n") {
		b = append(b, '\n')
		if line != "" {
			b = append(appendSpaces(b, column), line...)
		}
	}

	return append(b, '\n')
}
