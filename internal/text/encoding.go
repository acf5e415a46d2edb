// Package text turns what users and servers wrote into text that is safe to
// work on: files, as an editor or a shell saved them, and a server's messages.
package text

import (
	"bytes"
	"errors"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark and converts the UTF-16 that one announces.
// Input without a mark comes back unchanged, even if it is not UTF-8.
// Use [Open] for a file that will be written back.
func Decode(data []byte) []byte {
	// The decoders substitute U+FFFD for what they cannot read; they never fail.
	out, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return out
}

// An Encoding is the way a file was saved. The zero value is UTF-8 without a
// byte order mark.
type Encoding struct{ marked encoding.Encoding }

var byteOrderMarks = map[string]encoding.Encoding{
	"\xef\xbb\xbf": unicode.UTF8BOM,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

// Open decodes a file as [Decode] does, and returns its encoding too. It refuses
// a file that [Encoding.Restore] would not give back byte for byte.
func Open(data []byte) ([]byte, Encoding, error) {
	for mark, marked := range byteOrderMarks {
		if !bytes.HasPrefix(data, []byte(mark)) {
			continue
		}

		decoded := Decode(data)
		e := Encoding{marked}
		if !bytes.Equal(e.Restore(decoded), data) {
			return nil, Encoding{}, errors.New("its encoding is damaged; save it as UTF-8")
		}

		return decoded, e, nil
	}
	return data, Encoding{}, nil
}

// Restore returns UTF-8 text in the encoding e.
func (e Encoding) Restore(text []byte) []byte {
	if e.marked == nil {
		return text
	}
	out, _ := e.marked.NewEncoder().Bytes(text) // Unicode encoders never fail
	return out
}
