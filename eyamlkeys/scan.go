package eyamlkeys

import (
	"encoding/base64"
	"fmt"
	"iter"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

const (
	tokenOpen   = "ENC["
	pkcs7Scheme = "PKCS7"
	tokenHead   = tokenOpen + pkcs7Scheme + ","
	maxScheme   = 32
)

var (
	errPlaceholder = fmt.Errorf("%w: it is a placeholder, with no encrypted data", ErrMalformed)
	errUnclosed    = fmt.Errorf("%w: it is cut off before its ], or has a character that is not base64", ErrMalformed)
	errDecrypted   = fmt.Errorf("%w: it is a secret in the clear, as \"eyaml edit\" writes them; encrypt it, and change it if it was committed", ErrMalformed)
	errScheme      = fmt.Errorf("%w: its scheme is not PKCS7; use eyaml with that scheme's plugin", ErrUnsupported)
)

// A match is text that starts like a token.
type match struct {
	start, end int
	headLength int    // the characters before the payload, blanks aside
	scheme     string // in upper case
	payload    string // without blanks
	err        error  // set unless it is a whole PKCS7 token
}

// encryptedData tells a broken token from an example such as ENC[PKCS7,...].
var encryptedData = regexp.MustCompile(`^ENC\[[^\[\]]*[A-Za-z0-9+/]{24}`)

// decryptedOpen is how "eyaml edit" and "eyaml decrypt" start a plaintext.
var decryptedOpen = regexp.MustCompile(`^DEC(?:\(\d+\))?::(\w{1,32})\[`)

// scanToken reads the token that starts at s[start].
func scanToken(s string, start int, style yamlsrc.Style) match {
	if !strings.HasPrefix(s[start:], tokenOpen) {
		opening := decryptedOpen.FindStringSubmatch(s[start:])
		return match{start: start, end: start + len(opening[0]), scheme: strings.ToUpper(opening[1]), err: errDecrypted}
	}

	m := match{start: start, end: start + len(tokenOpen), headLength: len(tokenOpen)}
	var word []byte // the scheme, and then the payload
	closed := false

	for m.end < len(s) && !closed {
		r, size, blank := style.Next(s[m.end:])
		endsScheme := r == ',' && m.scheme == "" && len(word) > 0 && len(word) <= maxScheme
		closed = r == ']'

		if isTokenCharacter(r) {
			word = append(word, byte(r))
		} else if endsScheme {
			m.scheme = strings.ToUpper(string(word))
			m.headLength += len(word) + 1
			word = word[:0]
		} else if !blank && !closed {
			break
		}

		m.end += size
	}

	if m.scheme == "" {
		m.scheme = pkcs7Scheme
	}

	switch {
	case m.scheme != pkcs7Scheme:
		m.err = errScheme
	case closed && len(word) > 0:
		m.payload = string(word)
	case encryptedData.MatchString(s[start:min(len(s), start+200)]):
		m.err = errUnclosed
	default:
		m.err = errPlaceholder
	}

	return m
}

func isTokenCharacter(r rune) bool {
	alphanumeric := 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9'
	return alphanumeric || r == '+' || r == '/' || r == '=' || r == '_'
}

// token returns a whole PKCS7 token in its usual one-line form.
func (m match) token() string { return tokenHead + m.payload + "]" }

var envelopeFaults = map[cms.Fault]error{cms.Malformed: ErrMalformed, cms.Unsupported: ErrUnsupported, cms.TooLarge: ErrTooLarge}

func (m match) envelope() (*cms.Envelope, error) {
	if m.err != nil {
		return nil, m.err
	}

	ber, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(m.payload, "="))
	if err != nil {
		return nil, fmt.Errorf("%w: its base64 is cut off or damaged", ErrMalformed)
	}

	e, fault := cms.Parse(ber)
	if fault != nil {
		return nil, fmt.Errorf("%w: %s", envelopeFaults[fault.Fault], fault.Reason)
	}

	return e, nil
}

// wrapping is what a token brings along when it is copied out of a YAML file.
var wrapping = regexp.MustCompile(`^\x{feff}?\s*(["']?|[>|][-+1-9]{0,2})\s*$`)

func soleToken(value string) (match, error) {
	if len(value) > maxText {
		return match{}, fmt.Errorf("%w: a value has at most %d MiB", ErrTooLarge, maxText>>20)
	}

	start := strings.Index(value, tokenOpen)
	if start < 0 {
		return match{}, fmt.Errorf("%w: it does not have the form ENC[PKCS7,…]", ErrMalformed)
	}

	m := scanToken(value, start, yamlsrc.Bare)
	if m.err != nil {
		return m, m.err
	}

	after := strings.TrimSpace(value[m.end:])
	onlyQuoteFollows := after == "" || after == `"` || after == "'"
	if !wrapping.MatchString(value[:start]) || !onlyQuoteFollows {
		return m, fmt.Errorf("%w: there is more text than one ENC[…] token; pass the token alone, or use DecryptDocument", ErrMalformed)
	}

	return m, nil
}

func parseValue(value string) (*cms.Envelope, error) {
	m, err := soleToken(value)
	if err != nil {
		return nil, err
	}
	return m.envelope()
}

// tokenStarts yields the offset of each ENC[ and each DEC::SCHEME[ in s.
func tokenStarts(s string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; {
			i := strings.IndexByte(s[from:], '[')
			if i < 0 {
				return
			}

			upToBracket := s[from : from+i+1]
			start := openingIn(upToBracket)
			if start >= 0 && !yield(from+start) {
				return
			}

			from += len(upToBracket)
		}
	}
}

// openingIn returns where the token opening that s ends with starts, or -1.
func openingIn(s string) int {
	if strings.HasSuffix(s, tokenOpen) {
		return len(s) - len(tokenOpen)
	}

	start := strings.LastIndex(s, "DEC")
	if start < 0 || !decryptedOpen.MatchString(s[start:]) {
		return -1
	}

	return start
}

func hasToken(s string) bool {
	for range tokenStarts(s) {
		return true
	}
	return false
}
