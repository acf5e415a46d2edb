package tree

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// The limits of one file.
const (
	MaxBytes  = 64 << 20
	maxValues = 1_000_000
	maxDepth  = 100
)

// An Error is text that cannot be read. It never quotes the text.
type Error struct {
	Line     int
	Message  string
	TooLarge bool
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// A Document is one stretch of a file. Together they hold all of its bytes.
type Document struct {
	Text []byte
	Root *Node // nil if there are only comments
	line int   // how many lines come before Text
	json bool
}

// A Reader reads one file, and holds it to the limits across all of its documents.
type Reader struct {
	values, bytes int
}

func (r *Reader) spend(line, depth, size int) *Error {
	r.values++
	r.bytes += size
	switch {
	case depth > maxDepth:
		return &Error{line, fmt.Sprintf("nested more than %d deep", maxDepth), true}
	case r.values > maxValues || r.bytes > MaxBytes:
		return &Error{line, "YAML aliases expand to more than a million values or 64 MiB", true}
	}

	return nil
}

// Read decodes UTF-8 text that holds YAML documents, JSON values, or both.
func (r *Reader) Read(data []byte) ([]Document, *Error) { return r.read(data, 0) }

// ReadString decodes the documents that a string of the file holds. Their lines
// count from the start of the file, which is exact for a YAML literal.
func (r *Reader) ReadString(s *Node) ([]Document, *Error) {
	return r.read([]byte(s.Text()), s.LineOf(0)-1)
}

// read takes the number of lines that come before data.
func (r *Reader) read(data []byte, line int) ([]Document, *Error) {
	if punctuation(data) > maxValues {
		return nil, &Error{0, "more than a million values", true}
	}

	var docs []Document
	for _, chunk := range split(data) {
		if err := checkEncoding(chunk, line); err != nil {
			return nil, err
		}

		read, err := r.chunk(chunk, line)
		if err != nil {
			return nil, err
		}

		docs = append(docs, read...)
		line += bytes.Count(chunk, newline)
	}

	return docs, nil
}

var newline = []byte("\n")

// punctuation bounds the number of values from above, before the YAML library
// spends a hundred times the input's size on them.
func punctuation(data []byte) int {
	count := 0
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			count++
		case ':', '-', '?':
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] >= utf8.RuneSelf {
				count++
			}
		}
	}

	return count
}

func checkEncoding(chunk []byte, line int) *Error {
	for text := range bytes.Lines(chunk) {
		line++
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return &Error{Line: line, Message: "not UTF-8 text; save the file as UTF-8"}
		}
	}
	return nil
}

func isMarker(line []byte, marker string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(marker))
	return ok && (len(rest) == 0 || rest[0] <= ' ')
}

func isContent(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) > 0 && line[0] != '#'
}

// split cuts before each "---", which YAML forbids inside any value. A directive
// stays with the document that it announces.
func split(data []byte) [][]byte {
	var chunks [][]byte
	start := 0
	at := 0
	directive := false
	for line := range bytes.Lines(data) {
		marker := isMarker(line, "---")
		opens := bytes.HasPrefix(line, []byte("%YAML ")) || bytes.HasPrefix(line, []byte("%TAG "))
		if (marker || opens) && !directive && at > start {
			chunks = append(chunks, data[start:at])
			start = at
		}

		directive = opens || directive && !marker
		at += len(line)
	}

	return append(chunks, data[start:])
}

func (r *Reader) chunk(chunk []byte, line int) ([]Document, *Error) {
	body := chunk
	if isMarker(body, "---") {
		body = body[3:]
	}

	var jsonErr *Error
	if trimmed := bytes.TrimSpace(body); len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '[') {
		before := *r
		docs, err := r.jsonValues(chunk, len(chunk)-len(body), line)
		if err == nil || err.TooLarge {
			return docs, err
		}

		// YAML's flow style starts the same way.
		*r = before
		jsonErr = err
	}

	root, err := r.yaml(chunk, line)
	if err != nil && jsonErr != nil && !err.TooLarge {
		err = jsonErr
	}

	return []Document{{Text: chunk, Root: root, line: line}}, err
}
