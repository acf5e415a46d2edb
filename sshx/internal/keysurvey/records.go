package keysurvey

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

// maxOutput limits all that the script sends.
const maxOutput = 256 << 20

var (
	// ErrCutShort means that the script's output ended early. Its exit status may say why.
	ErrCutShort = errors.New("the host's answer ended early, or is larger than 256 MiB")
	errGarbled  = errors.New("the host's answer is garbled")
)

// A record is a line of MARKER KIND VALUE. That of a file is followed by its content.
type record struct {
	kind  string
	value string
	body  string
}

type reader struct {
	lines  *bufio.Reader
	prefix string
	// header is the next record's line, if reading a body has come upon it.
	header string
}

func newReader(r io.Reader, marker string) *reader {
	return &reader{lines: bufio.NewReader(io.LimitReader(r, maxOutput)), prefix: marker + " "}
}

func (r *reader) next() (record, error) {
	if r.header == "" {
		if _, err := r.readToHeader(); err != nil {
			return record{}, err
		}
	}

	var rec record
	rec.kind, rec.value, _ = strings.Cut(strings.TrimSuffix(r.header[len(r.prefix):], "\n"), " ")
	r.header = ""
	if rec.kind != "file" {
		return rec, nil
	}

	body, err := r.readToHeader()
	rec.body = strings.TrimSuffix(body, "\n") // the script starts each header with one

	return rec, err
}

func (r *reader) readToHeader() (string, error) {
	var before strings.Builder
	for {
		line, err := r.lines.ReadString('\n')
		if err != nil {
			return "", ErrCutShort
		}

		if strings.HasPrefix(line, r.prefix) {
			r.header = line
			return before.String(), nil
		}
		before.WriteString(line)
	}
}
