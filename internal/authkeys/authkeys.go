// Package authkeys reads the text of an authorized_keys file as the nodes' sshd
// does, says what is wrong with a line, and takes keys out.
//
// [Lines] reads a text, and a [Revocation] edits one. A key is found even in a
// mistyped line, so that it can be revoked.
package authkeys

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/latchkey/latchkey/internal/text"
)

// A Key is what may be shown of a line.
type Key struct {
	// Text is the whole line. It is empty for a bad line that might be a secret.
	Text string
	// Type and Fingerprint are set if the key can be made out, even in a bad line.
	Type, Fingerprint string
	Comment           string
	// Problem says why the line is bad. It is empty for a good one.
	Problem string
}

// A Line is a Key with what must not be shown.
type Line struct {
	Key
	Raw    string // the line without the space around it
	Number int    // within its text, from 0
	span   int    // how many lines it takes; more than one for an armoured block
}

// Identity is the same for lines that hold one key: its fingerprint, or else the line.
func (l Line) Identity() string { return cmp.Or(l.Fingerprint, l.Raw) }

const (
	maxKeyLine       = 16 << 10
	privateKeyAdvice = "is a private key; use its .pub file"
	wrappedAdvice    = "is a key that is cut short or wrapped; put all of it on one line"
	keyTypes         = `ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp(?:256|384|521)`
)

var (
	// keyStart finds a key even where it is glued to the text before it.
	keyStart   = regexp.MustCompile(`(?:(?:sk-)?(?:` + keyTypes + `)(?:-cert-v01)?(?:@openssh\.com)?)[ \t]+(AAAA[A-Za-z0-9+/]{28,}=*)`)
	base64Line = regexp.MustCompile(`^[A-Za-z0-9+/]+=*( |$)`)
)

// Lines reads each line of s that sshd would not skip.
func Lines(s string) []Line {
	var out []Line
	inBlock := false
	putty := false
	number := -1
	for line := range strings.SplitSeq(s, "\n") {
		number++
		line = strings.Trim(line, " \t\r")
		if inBlock && !holdsKey(line) {
			last := &out[len(out)-1]
			last.span = number - last.Number + 1
			inBlock = putty && !strings.HasPrefix(line, "Private-MAC:") || !putty && !strings.Contains(line, "END ")
			continue
		}

		inBlock = false
		if line == "" || line[0] == '#' {
			continue
		}

		k := Line{Key: parseKey(line), Raw: line, Number: number, span: 1}
		if k.Problem != "" && k.Fingerprint == "" {
			putty = strings.HasPrefix(line, "PuTTY-User-Key-File")
			inBlock = putty || strings.HasPrefix(line, "----") && !strings.Contains(line, "END ")
			if n := len(out) - 1; n >= 0 && out[n].Problem == wrappedAdvice && out[n].Number+out[n].span == number &&
				k.Text == "" && base64Line.MatchString(line) {
				out[n].span++
				continue
			}
		}

		out = append(out, k)
	}

	return out
}

func holdsKey(line string) bool {
	return strings.ContainsAny(line, " \t") && parseKey(line).Fingerprint != ""
}

func parseKey(line string) Key {
	var k Key
	options, rest := cutOptions(line)
	if len(line) > maxKeyLine {
		// sshd has no such limit, so the key must still be found, also behind long options.
		k = parseKey(rest[:min(len(rest), maxKeyLine)])
		if k.Fingerprint == "" {
			k = parseKey(line[:maxKeyLine])
		}
		return Key{Type: k.Type, Fingerprint: k.Fingerprint, Problem: "is longer than 16 KiB"}
	}

	declared, rest := cutWord(rest)
	blob, comment := cutWord(rest)
	public := decodeKey(blob)
	inPlace := public != nil
	if !inPlace {
		public = firstKey(line)
	}

	if public != nil {
		k.Type = public.kind
		k.Fingerprint = public.fingerprint
	}

	if inPlace {
		k.Comment = comment
	}
	if public != nil || looksLikeKeyType(line) {
		k.Text = line
	}

	switch {
	case strings.Contains(line, "PRIVATE KEY-") || strings.Contains(line, "PRIVATE KEY -") || strings.HasPrefix(line, "PuTTY-User-Key-File"):
		k.Text = ""
		k.Comment = ""
		k.Problem = privateKeyAdvice
	case strings.HasPrefix(line, "----"):
		k.Problem = "is not in authorized_keys form; convert it with ssh-keygen -i"
	case !utf8.ValidString(line):
		k.Problem = "is not UTF-8 text"
	case strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		k.Problem = "holds a control character"
	case runTogether(line) != nil:
		k.Problem = "holds two keys run together; put each on its own line"
	case public == nil && looksLikeKeyType(declared) && strings.HasPrefix(blob, "AAAA"):
		k.Problem = wrappedAdvice
	case public == nil:
		k.Problem = `is not a public key; expected "ssh-ed25519 AAAA… comment", the content of a .pub file`
	case !inPlace && strings.ContainsFunc(line, func(r rune) bool { return r == 0xa0 || r == 0x200b }):
		k.Problem = "holds an invisible or non-breaking space; type a plain one"
	case !inPlace || declared != k.Type:
		k.Problem = fmt.Sprintf("must have %q, then one space, before the key's data", k.Type)
	default:
		k.Problem = public.problem
		if k.Problem == "" {
			k.Problem = checkOptions(options)
		}
	}

	return k
}

func looksLikeKeyType(s string) bool {
	return strings.HasPrefix(s, "ssh") || strings.HasPrefix(s, "ecdsa-") || strings.HasPrefix(s, "sk-e") || strings.HasPrefix(s, "sk-ssh")
}

// cutOptions splits a line before its key type.
func cutOptions(line string) (options, rest string) {
	if looksLikeKeyType(line) {
		return "", line
	}
	return cutWord(line)
}

// cutWord cuts at the first space outside quotes.
func cutWord(s string) (word, rest string) {
	word, rest = cutUnquoted(s, " \t")
	return word, strings.TrimLeft(rest, " \t")
}

func cutUnquoted(s, separators string) (before, after string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case strings.HasPrefix(s[i:], `\"`):
			i++
		case s[i] == '"':
			quoted = !quoted
		case !quoted && strings.IndexByte(separators, s[i]) >= 0:
			return s[:i], s[i+1:]
		}
	}

	return s, ""
}

// runTogether finds the keys that follow the first on a line, as the start of
// each, and the start and end of its data. sshd takes them for a comment.
func runTogether(line string) [][]int {
	if first, rest := cutWord(line); !looksLikeKeyType(first) && strings.Contains(first, `"`) {
		// A forced command may quote a key.
		line = strings.Repeat(" ", len(line)-len(rest)) + rest
	}

	data := strings.Index(line, "AAAA")
	if data < 0 || !strings.Contains(line[data:], "ssh-") && !strings.Contains(line[data:], "ecdsa-") {
		return nil
	}

	var later [][]int
	for _, m := range keyStart.FindAllStringSubmatchIndex(line[data:], -1) {
		later = append(later, []int{data + m[0], data + m[2], data + m[3]})
	}

	return later
}

// Normalize undoes what editors and shells do to a key file, also to several joined.
func Normalize(s string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(text.Decode([]byte(s))))
}
