package keyrepo

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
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
	// minWrapWidth is below the 60, 64 and 76 columns at which tools wrap base64.
	minWrapWidth = 40
)

// holdsKey reports whether data has a revoked key, as text or encoded. So it does for
// data that unpacks to more than the limit, which may hold any key.
func holdsKey(data []byte, revoked authkeys.Revocation) bool {
	s := searcher{revoked: revoked, unpackBudget: ignition.MaxUnpacked}
	if ignition.IsGzip(data) {
		return s.searchBytes(data, 0)
	}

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

	return slices.ContainsFunc(wrappedBase64(content), func(block string) bool { return s.searchBase64(block, depth) })
}

// wrappedBase64 joins each run of base64 lines that have one width, with the shorter line that ends it.
func wrappedBase64(content string) []string {
	var blocks, run []string
	for line := range strings.Lines(content + "\n\n") {
		line = strings.TrimSpace(line)

		if run != nil {
			word := line[:strings.IndexFunc(line+" ", notBase64)]
			if len(word) <= len(run[0]) {
				run = append(run, word)
			}
			if word == line && len(word) == len(run[0]) {
				continue
			}

			blocks = append(blocks, strings.Join(run, ""))
			run = nil
		}

		if lastWord := line[strings.LastIndexFunc(line, notBase64)+1:]; len(lastWord) >= minWrapWidth {
			run = []string{lastWord}
		}
	}

	return blocks
}

func (s *searcher) searchBase64(word string, depth int) bool {
	data, _ := base64.RawStdEncoding.DecodeString(word) // what comes before a stray last character is searched too
	return s.searchBytes(data, depth)
}

func (s *searcher) searchBytes(data []byte, depth int) bool {
	var content strings.Builder
	_ = ignition.Unpack(&content, data, ignition.IsGzip(data), &s.unpackBudget) // what a damaged stream gives is searched too
	return s.unpackBudget < 0 || s.search(content.String(), depth+1)
}

func notBase64(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && r != '+' && r != '/'
}

// unescape undoes the ways in which URLs, JSON and YAML may write a character of
// base64, or break its line. It leaves everything else as it is.
func unescape(content string) string {
	var out strings.Builder

	for {
		i := strings.IndexAny(content, `%\`)
		if i < 0 {
			return out.String() + content
		}

		decoded, length := readEscape(content[i:])
		out.WriteString(content[:i])
		out.WriteString(decoded)
		content = content[i+length:]
	}
}

// readEscape returns what the start of s stands for, and how many bytes that takes.
func readEscape(s string) (decoded string, length int) {
	for _, prefix := range []string{"%", `\u00`} {
		digits, found := strings.CutPrefix(s, prefix)
		if !found || len(digits) < 2 {
			continue
		}

		if code, err := hex.DecodeString(digits[:2]); err == nil {
			return string(code), len(prefix) + 2
		}
	}

	switch {
	case strings.HasPrefix(s, `\/`):
		return "/", 2
	case strings.HasPrefix(s, `\n`):
		return "\n", 2
	case strings.HasPrefix(s, "\\\n"), strings.HasPrefix(s, "\\\r\n"):
		return "", len(s) - len(strings.TrimLeft(s[1:], " \t\r\n"))
	}

	return s[:1], 1
}
