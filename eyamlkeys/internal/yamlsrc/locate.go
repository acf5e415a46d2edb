package yamlsrc

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A Locator finds nodes in the text that they were parsed from. The parser gives
// only the line and column where each starts. Nodes must come in document order.
type Locator struct {
	text                 string
	offset, line, column int // the last two count from 0
}

// Locate returns a Locator at the start of text.
func Locate(text string) *Locator { return &Locator{text: text} }

// Start is the offset of n, its anchor and tag included.
func (l *Locator) Start(n *yaml.Node) int {
	for l.offset < len(l.text) && l.isBefore(n) {
		r, size := utf8.DecodeRuneInString(l.text[l.offset:])
		if strings.HasPrefix(l.text[l.offset:], "\r\n") {
			size = 2
		}

		l.offset += size
		l.column++
		if IsBreak(r) {
			l.line++
			l.column = 0
		}
	}
	return l.offset
}

func (l *Locator) isBefore(n *yaml.Node) bool {
	return cmp.Or(l.line+1-n.Line, l.column+1-n.Column) < 0
}

// LineEnd returns the offset of the first line break from i on, or the length.
func LineEnd(text string, i int) int {
	if n := strings.IndexFunc(text[i:], IsBreak); n >= 0 {
		return i + n
	}
	return len(text)
}

// A Scalar is where a scalar or alias node stands in the text.
type Scalar struct {
	Node       *yaml.Node
	Style      Style
	tag        Edit   // removes the explicit tag, if there is one
	start, end int    // quotes and block header included; anchor and tag not
	content    int    // past the opening quote or the header's line
	comment    string // what follows a block's header on its line
}

// IsBlock reports whether n is written after a | or a >.
func IsBlock(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// Scalar finds a scalar or an alias. It reports false if the text does not match the node's value.
func (l *Locator) Scalar(n *yaml.Node) (*Scalar, bool) {
	s := &Scalar{Node: n, start: l.Start(n)}
	s.skipProperties(l.text)
	if s.start > len(l.text) {
		return nil, false
	}

	s.content = s.start
	quote := ""
	switch {
	case n.Kind == yaml.AliasNode:
		s.content++
	case n.Style&yaml.SingleQuotedStyle != 0:
		s.Style = singleQuoted
		quote = "'"
		s.content = s.start + 1
	case n.Style&yaml.DoubleQuotedStyle != 0:
		s.Style = doubleQuoted
		quote = `"`
		s.content = s.start + 1
	case IsBlock(n):
		s.content = LineEnd(l.text, s.start)
		s.comment = strings.TrimLeft(l.text[s.start:s.content], "|>+-0123456789")
	}

	if s.content > len(l.text) {
		return nil, false
	}

	a := s.Align(l.text)
	_, s.end = a.Span(0, len(n.Value))
	if quote != "" {
		s.end = a.skipBlanks() + 1
		a.diverged = a.diverged || !strings.HasPrefix(l.text[s.end-1:], quote)
	}

	return s, !a.diverged
}

// skipProperties moves s.start past the node's anchor and tag, and the comments between them.
func (s *Scalar) skipProperties(text string) {
	n := s.Node
	hasAnchor := n.Anchor != ""
	hasTag := n.Style&yaml.TaggedStyle != 0

	// An empty plain scalar has no text, so what follows its properties is not its own.
	hasText := n.Value != "" || n.Style&^yaml.TaggedStyle != 0

	for s.start < len(text) && (hasText || hasAnchor || hasTag) {
		rest := text[s.start:]
		r, size := utf8.DecodeRuneInString(rest)

		switch {
		case isBlank(r):
			s.start += size
		case r == '#':
			s.start = LineEnd(text, s.start)
		case r == '&' && hasAnchor:
			s.start += len("&") + len(n.Anchor)
			hasAnchor = false
		case r == '!':
			length := strings.IndexFunc(rest, isBlank)
			if length < 0 {
				length = len(rest)
			}
			s.tag = Edit{Start: s.start, End: s.start + length}
			s.start += length
			hasTag = false
		default:
			return
		}
	}
}

// Replace returns the edits that put value, which is one line, in place of s.
func (s *Scalar) Replace(value string) []Edit {
	if strings.HasPrefix(s.comment, "#") {
		value += " "
	}
	return []Edit{s.tag, {s.start, s.end, value + s.comment}}
}

// An Aligner walks a scalar's value and its source together.
type Aligner struct {
	value, text     string
	style           Style
	inValue, inText int
	diverged        bool // the two differed
}

// Align starts a walk through s, which stands in text.
func (s *Scalar) Align(text string) *Aligner {
	return &Aligner{value: s.Node.Value, text: text, style: s.Style, inText: s.content}
}

func (a *Aligner) skipBlanks() int {
	for a.inText < len(a.text) {
		_, size, blank := a.style.Next(a.text[a.inText:])
		if !blank {
			break
		}
		a.inText += size
	}
	return a.inText
}

// Span returns where value[from:to] stands in the text, blanks at its ends
// aside. Calls must move forward.
func (a *Aligner) Span(from, to int) (start, end int) {
	start = a.inText
	for a.inValue < to && !a.diverged {
		want, size := utf8.DecodeRuneInString(a.value[a.inValue:])
		if !isBlank(want) {
			a.skipBlanks()
			if a.inValue == from {
				start = a.inText
			}

			got, sizeInText, _ := a.style.Next(a.text[a.inText:])
			a.inText += sizeInText
			a.diverged = got != want || sizeInText == 0
		}

		a.inValue += size
	}

	return start, a.inText
}
