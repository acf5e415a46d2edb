// Package authkeys reads the text of an authorized_keys file as sshd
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
	// Type and Fingerprint are set if the key can be decoded, even in a bad line.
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
	puttyHeader      = "PuTTY-User-Key-File"
	keyTypes         = `ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp(?:256|384|521)`
)

var (
	// keyStart finds a key even where it is glued to the text before it.
	keyStart   = regexp.MustCompile(`(?:(?:sk-)?(?:` + keyTypes + `)(?:-cert-v01)?(?:@openssh\.com)?)[ \t]+(AAAA[A-Za-z0-9+/]{28,}=*)`)
	base64Line = regexp.MustCompile(`^[A-Za-z0-9+/]+=*( |$)`)
)

// Lines reads each line of s that sshd would not skip. A private key or a wrapped
// public key counts as one bad line.
func Lines(s string) []Line {
	var lines []Line
	blockEnd := "" // what the last line of the open key block holds

	for number, raw := range strings.Split(s, "\n") {
		raw = strings.Trim(raw, " \t\r")

		if blockEnd != "" && !holdsKey(raw) {
			block := &lines[len(lines)-1]
			block.span = number - block.Number + 1
			if strings.Contains(raw, blockEnd) {
				blockEnd = ""
			}
			continue
		}

		blockEnd = ""
		if raw == "" || raw[0] == '#' {
			continue
		}

		line := Line{Key: parseKey(raw), Raw: raw, Number: number, span: 1}
		if line.Fingerprint == "" {
			blockEnd = endOfBlock(raw)
		}

		if len(lines) > 0 && line.continues(lines[len(lines)-1]) {
			lines[len(lines)-1].span++
			continue
		}

		lines = append(lines, line)
	}

	return lines
}

// endOfBlock returns what closes the key file that starts with this line, or "".
func endOfBlock(firstLine string) string {
	switch {
	case strings.HasPrefix(firstLine, puttyHeader):
		return "Private-MAC:"
	case strings.HasPrefix(firstLine, "----") && !strings.Contains(firstLine, "END "):
		return "END "
	}
	return ""
}

// continues reports whether l is the next part of a wrapped key.
func (l Line) continues(previous Line) bool {
	adjacent := previous.Number+previous.span == l.Number
	isBareBase64 := l.Fingerprint == "" && l.Text == "" && base64Line.MatchString(l.Raw)
	return previous.Problem == wrappedAdvice && adjacent && isBareBase64
}

func holdsKey(line string) bool {
	return strings.ContainsAny(line, " \t") && parseKey(line).Fingerprint != ""
}

// fields is a line cut into sshd's four parts.
type fields struct {
	options, keyType, data, comment string
}

func splitLine(line string) fields {
	var f fields
	f.options, line = cutOptions(line)
	f.keyType, line = cutWord(line)
	f.data, f.comment = cutWord(line)
	return f
}

func parseKey(line string) Key {
	if len(line) > maxKeyLine {
		return parseLongLine(line)
	}

	var k Key
	f := splitLine(line)
	public := decodeKey(f.data)
	misplaced := public == nil
	if misplaced {
		public = firstKey(line)
	} else {
		k.Comment = f.comment
	}

	if public != nil {
		k.Type = public.kind
		k.Fingerprint = public.fingerprint
	}

	if isPrivateKey(line) {
		return Key{Type: k.Type, Fingerprint: k.Fingerprint, Problem: privateKeyAdvice}
	}

	if public != nil || looksLikeKeyType(line) {
		k.Text = line
	}

	k.Problem = diagnose(line, f, public, misplaced)
	return k
}

// parseLongLine still finds the key, also behind long options, since sshd has no limit.
func parseLongLine(line string) Key {
	_, rest := cutOptions(line)

	k := parseKey(rest[:min(len(rest), maxKeyLine)])
	if k.Fingerprint == "" {
		k = parseKey(line[:maxKeyLine])
	}
	return Key{Type: k.Type, Fingerprint: k.Fingerprint, Problem: "is longer than 16 KiB"}
}

func isPrivateKey(line string) bool {
	return strings.Contains(line, "PRIVATE KEY-") || strings.Contains(line, "PRIVATE KEY -") || strings.HasPrefix(line, puttyHeader)
}

// diagnose says why sshd would skip a line, or returns "". The key is nil if the line
// has none, and misplaced if it is not in the field for the key's data.
func diagnose(line string, f fields, key *publicKey, misplaced bool) string {
	isControl := func(r rune) bool { return r != '\t' && unicode.IsControl(r) }

	switch {
	case strings.HasPrefix(line, "----"):
		return "is not in authorized_keys form; convert it with ssh-keygen -i"
	case !utf8.ValidString(line):
		return "is not UTF-8 text"
	case strings.ContainsFunc(line, isControl):
		return "holds a control character"
	case gluedKeys(line) != nil:
		return "holds two keys run together; put each on its own line"
	case key == nil && looksLikeKeyType(f.keyType) && strings.HasPrefix(f.data, "AAAA"):
		return wrappedAdvice
	case key == nil:
		return `is not a public key; expected "ssh-ed25519 AAAA… comment", the content of a .pub file`
	case misplaced && strings.ContainsAny(line, "\u00a0\u200b"):
		return "holds an invisible or non-breaking space; type a plain one"
	case misplaced || f.keyType != key.kind:
		return fmt.Sprintf("must have %q, then one space, before the key's data", key.kind)
	case key.problem != "":
		return key.problem
	}

	return checkOptions(f.options)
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

// A gluedKey follows another key on its line, where sshd takes it for a comment.
type gluedKey struct {
	start int // of its type, in the line
	data  string
}

func gluedKeys(line string) []gluedKey {
	// A forced command may quote a key, so quoted options are not searched.
	searchFrom := 0
	if options, rest := cutOptions(line); strings.Contains(options, `"`) {
		searchFrom = len(line) - len(rest)
	}

	firstData := strings.Index(line[searchFrom:], "AAAA")
	if firstData < 0 {
		return nil
	}

	offset := searchFrom + firstData
	tail := line[offset:]
	if !strings.Contains(tail, "ssh-") && !strings.Contains(tail, "ecdsa-") { // much quicker than the pattern
		return nil
	}

	var keys []gluedKey
	for _, match := range keyStart.FindAllStringSubmatchIndex(tail, -1) {
		keys = append(keys, gluedKey{start: offset + match[0], data: tail[match[2]:match[3]]})
	}

	return keys
}

// Normalize undoes what editors and shells do to a key file, also to several joined.
func Normalize(s string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(text.Decode([]byte(s))))
}
