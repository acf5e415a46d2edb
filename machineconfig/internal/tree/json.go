package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// jsonReader does what the YAML library cannot: surrogate pairs, and several
// values in a row, as jq prints them.
type jsonReader struct {
	*Reader
	decoder       *json.Decoder
	data          []byte
	line, counted int // the line of the byte at counted
	base          int // where the current document starts in data
}

func (r *Reader) jsonValues(chunk []byte, skip, line int) ([]Document, *Error) {
	data := chunk[skip:]
	j := jsonReader{Reader: r, decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: line + 1}
	j.decoder.UseNumber()
	docs := []Document{{Text: chunk[:skip]}}
	for len(bytes.TrimLeft(data[j.base:], " \t\r\n")) > 0 {
		root, err := j.value(0)
		if err != nil {
			return nil, err
		}
		docs = append(docs, Document{Text: data[j.base:j.counted], Root: root, json: true})
		j.base = j.counted
	}

	return append(docs, Document{Text: data[j.base:]}), nil
}

func (j *jsonReader) token() (json.Token, *Error) {
	token, err := j.decoder.Token()
	at := int(j.decoder.InputOffset())
	j.line += bytes.Count(j.data[j.counted:at], newline)
	j.counted = at
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, &Error{Line: j.line, Message: "the JSON is cut short"}
	case err != nil:
		return nil, &Error{Line: j.line, Message: "bad JSON: " + strings.TrimPrefix(err.Error(), "json: ")}
	}

	return token, nil
}

func (j *jsonReader) value(depth int) (*Node, *Error) {
	token, err := j.token()
	if err != nil {
		return nil, err
	}
	if err := j.spend(j.line, depth, 0); err != nil {
		return nil, err
	}

	n := &Node{}
	switch t := token.(type) {
	case bool:
		n = Flag(t)
	case string:
		n = Str(t)
	case json.Number:
		n = &Node{kind: Number, text: t.String()}
	case json.Delim:
		return j.collection(t == '{', depth)
	}

	n.line = j.line
	return n, nil
}

func (j *jsonReader) collection(object bool, depth int) (*Node, *Error) {
	n := &Node{kind: List, line: j.line, start: j.counted - 1 - j.base}
	if object {
		n.kind = Object
	}

	for j.decoder.More() {
		var m Member
		if object {
			name, err := j.token()
			if err != nil {
				return nil, err
			}
			m.Name, _ = name.(string)
			m.Line = j.line
		}

		value, err := j.value(depth + 1)
		if err != nil {
			return nil, err
		}

		if object {
			m.Value = value
			n.members = append(n.members, m)
		} else {
			n.items = append(n.items, value)
		}
	}

	_, err := j.token()
	n.end = j.counted - j.base
	return n, err
}
