// Package savedforms rewrites a clean text file the ways that people save it,
// for tests that expect a reader to give the same result for each.
package savedforms

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// Of returns the forms of clean, by name.
func Of(clean string) map[string][]byte {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string][]byte{
		"clean":            []byte(clean),
		"CRLF":             []byte(crlf),
		"UTF-8 BOM":        []byte("\ufeff" + clean),
		"UTF-16LE":         wide(binary.LittleEndian, crlf),
		"UTF-16BE":         wide(binary.BigEndian, clean),
		"no final newline": []byte(strings.TrimRight(clean, "\n")),
		"trailing spaces":  []byte(strings.ReplaceAll(clean, "\n", "  \n")),
	}
}

func wide(order binary.AppendByteOrder, s string) []byte {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
		out = order.AppendUint16(out, unit)
	}
	return out
}
