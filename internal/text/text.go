// Package text turns a file, as an editor or a shell saved it, into UTF-8.
package text

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark and converts the UTF-16 that one announces.
// Input without a mark comes back unchanged, even if it is not UTF-8.
func Decode(data []byte) []byte {
	// The decoders substitute U+FFFD for what they cannot read; they never fail.
	out, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return out
}
