package attributes

import (
	"bytes"
	"strings"
)

// Filter returns the name of the filter driver, or nothing.
func (a Attributes) Filter() string {
	return a["filter"].Text
}

// Unsupported returns an attribute, other than a filter, that changes what git stores
// and that this package does not implement. It is empty if there is none.
func (a Attributes) Unsupported() string {
	if a["ident"].State == Set {
		return "ident"
	}

	encoding := a["working-tree-encoding"].Text
	isUTF8 := strings.EqualFold(encoding, "UTF-8") || strings.EqualFold(encoding, "UTF8")
	if encoding != "" && !isUTF8 {
		return "working-tree-encoding=" + encoding
	}

	return ""
}

// textMode says when line endings are normalised.
type textMode int

const (
	undecided textMode = iota
	never
	always
	auto // if the content looks like text
)

func modeOf(v Value) textMode {
	switch {
	case v.State == Set, v.Text == "input":
		return always
	case v.State == Unset:
		return never
	case v.Text == "auto":
		return auto
	}

	return undecided
}

func (a Attributes) textMode() textMode {
	for _, name := range []string{"text", "crlf"} { // the second is the older name
		if mode := modeOf(a[name]); mode != undecided {
			return mode
		}
	}

	if eol := a["eol"].Text; eol == "lf" || eol == "crlf" {
		return always
	}

	return never
}

var crlf = []byte("\r\n")

// NeedsStored reports whether [Attributes.Normalize] depends on the file's stored content.
func (a Attributes) NeedsStored(content []byte) bool {
	return a.textMode() == auto && isTextWithCRLF(content)
}

// Normalize returns content with the line endings that git add would store. stored is
// the file's content so far: with text=auto, a file that was stored with CRLF keeps them.
func (a Attributes) Normalize(content, stored []byte) []byte {
	mode := a.textMode()
	converts := mode == always || mode == auto && isTextWithCRLF(content) && !isTextWithCRLF(stored)
	if !converts || !bytes.Contains(content, crlf) {
		return content
	}

	return bytes.ReplaceAll(content, crlf, []byte("\n"))
}

func isTextWithCRLF(content []byte) bool {
	return bytes.Contains(content, crlf) && !isBinary(content)
}

// isBinary is git's guess: a NUL, a lone CR, or more than one control character in 128.
func isBinary(content []byte) bool {
	hasLoneCR := bytes.Count(content, []byte("\r")) != bytes.Count(content, crlf)
	if hasLoneCR || bytes.IndexByte(content, 0) >= 0 {
		return true
	}

	const endOfFile = "\x1a" // as DOS wrote it
	printable := 0
	control := 0
	for _, c := range bytes.TrimSuffix(content, []byte(endOfFile)) {
		switch {
		case c == '\r' || c == '\n':
		case c == 0x7f, c < ' ' && strings.IndexByte("\b\t\x1b\f", c) < 0:
			control++
		default:
			printable++
		}
	}

	return control > printable/128
}
