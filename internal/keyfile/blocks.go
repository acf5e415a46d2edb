// Package keyfile finds PEM blocks and private keys in what users paste. Its
// errors carry no package name and never repeat the input.
package keyfile

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
)

const maxSize = 1 << 20

var (
	begin = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]{1,40})-----`)
	// Base64 has no backslash, so an escape can only stand for white space.
	escape = regexp.MustCompile(`\\+[rnt]`)
	header = regexp.MustCompile(`(Proc-Type|DEK-Info):\s*(\S+)`)
)

// Blocks returns the PEM blocks in data, whatever became of its line breaks and
// whatever surrounds them, also when the whole file was encoded as base64.
// Finding none is not an error; a cut-off or damaged block is.
func Blocks(data []byte) ([]*pem.Block, error) {
	if len(data) > maxSize {
		return nil, errors.New("the input is larger than 1 MiB, which no key or certificate is")
	}

	rest := unwrap(data)
	var blocks []*pem.Block
	for {
		at := begin.FindStringSubmatchIndex(rest)
		if at == nil {
			return blocks, nil
		}

		label := rest[at[2]:at[3]]
		body, after, ok := strings.Cut(rest[at[1]:], "-----END "+label+"-----")
		if !ok {
			return nil, fmt.Errorf("the %s block is cut off before its END line; copy the whole file", label)
		}

		block := &pem.Block{Type: label, Headers: map[string]string{}}
		body = strings.Join(strings.Fields(escape.ReplaceAllString(body, " ")), " ")
		for _, h := range header.FindAllStringSubmatch(body, -1) {
			block.Headers[h[1]] = h[2]
		}

		block.Bytes, ok = decodeBase64(header.ReplaceAllString(body, ""))
		if !ok {
			return nil, fmt.Errorf("the %s block is damaged: its body is not base64; copy the file again", label)
		}

		blocks = append(blocks, block)
		rest = after
	}
}

// unwrap returns the file itself, when data is the file or base64 of it.
func unwrap(data []byte) string {
	s := string(text.Decode(data))
	if inner, ok := decodeBase64(escape.ReplaceAllString(trim(s), " ")); ok {
		return string(text.Decode(inner))
	}
	return s
}

func trim(s string) string { return strings.Trim(s, "\"' \t\r\n") }

func decodeBase64(s string) ([]byte, bool) {
	// Some JSON encoders escape the slash.
	s = strings.ReplaceAll(strings.Join(strings.Fields(s), ""), `\/`, "/")
	out, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "="))
	return out, err == nil && len(out) > 0
}
