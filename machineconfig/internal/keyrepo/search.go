package keyrepo

import (
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
)

const (
	// maxEncodings is how many encodings a key may be wrapped in, and still be found.
	maxEncodings = 6
	// minBase64 is shorter than the smallest key, when its line is encoded.
	minBase64 = 80
)

// holdsKey reports whether data has a revoked key, as text or encoded. So it does for
// data that unpacks to more than the limit, which may hold any key.
func holdsKey(data []byte, revoked authkeys.Revocation) bool {
	s := searcher{revoked: revoked, unpackBudget: ignition.MaxUnpacked}
	return s.search(string(text.Decode(data)), 0)
}

type searcher struct {
	revoked      authkeys.Revocation
	unpackBudget int64
}

func (s *searcher) search(content string, depth int) bool {
	if s.revoked.AppearsIn(content) {
		return true
	}
	if depth == maxEncodings {
		return false
	}

	// The last round is kept for base64.
	unescaped := unescape(content)
	if unescaped != content && depth < maxEncodings-1 {
		return s.search(unescaped, depth+1)
	}

	for word := range strings.FieldsFuncSeq(content, notBase64) {
		if len(word) >= minBase64 && s.searchBase64(word, depth) {
			return true
		}
	}

	return false
}

func (s *searcher) searchBase64(word string, depth int) bool {
	data, err := base64.RawStdEncoding.DecodeString(word)
	if err != nil {
		return false
	}

	var content strings.Builder
	_ = ignition.Unpack(&content, data, ignition.IsGzip(data), &s.unpackBudget) // what a damaged stream gives is searched too
	return s.unpackBudget < 0 || s.search(content.String(), depth+1)
}

func notBase64(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && r != '+' && r != '/'
}

// escape matches how URLs, JSON and YAML may write a character of base64, or break its line.
var escape = regexp.MustCompile(`%[[:xdigit:]]{2}|\\u00[[:xdigit:]]{2}|\\/|\\n|\\\r?\n[ \t]*`)

func unescape(content string) string {
	if !strings.ContainsAny(content, `%\`) {
		return content
	}

	return escape.ReplaceAllStringFunc(content, func(match string) string {
		switch {
		case match == `\/`:
			return "/"
		case match == `\n`:
			return "\n"
		case match[0] == '%' || match[1] == 'u':
			code, _ := strconv.ParseUint(match[len(match)-2:], 16, 8) // the pattern allows only hex digits
			return string([]byte{byte(code)})
		}
		return ""
	})
}
