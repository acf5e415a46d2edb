package eyamlkeys_test

import (
	"encoding/base64"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) }

// fixtureSecret is the plaintext of every value in testdata/values.txt.
const fixtureSecret = "correct horse battery staple"

var (
	oldKey   = must(eyamlkeys.ParseKey(fixture("old.key")))
	newKey   = must(eyamlkeys.ParseKey(fixture("new.key")))
	smallKey = must(eyamlkeys.ParseKey(fixture("small.key"))) // quick, and its tokens are shorter
	values   = func() map[string]string {
		byName := map[string]string{}
		for line := range strings.Lines(string(fixture("values.txt"))) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			byName[name] = value
		}
		return byName
	}()
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fixture(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

func keys(k ...*eyamlkeys.Key) []*eyamlkeys.Key { return k }

var raw = eyamlkeys.EncryptOptions{Raw: true}

func encrypt(k *eyamlkeys.Key, secret string) string {
	return must(k.Certificate().EncryptWith([]byte(secret), raw))
}

func payload(token string) string {
	return strings.TrimSuffix(strings.TrimPrefix(token, "ENC[PKCS7,"), "]")
}

func tokenOf(ber []byte) string { return "ENC[PKCS7," + base64.StdEncoding.EncodeToString(ber) + "]" }

func berOf(token string) []byte { return must(base64.StdEncoding.DecodeString(payload(token))) }

// wrap puts between after every width characters.
func wrap(token string, width int, between string) string {
	var pieces []string
	for ; len(token) > width; token = token[width:] {
		pieces = append(pieces, token[:width])
	}
	return strings.Join(append(pieces, token), between)
}

var (
	anyToken   = regexp.MustCompile(`ENC\[PKCS7,[^\]]*\]`)
	base64Char = regexp.MustCompile(`[A-Za-z0-9+/=]`)
)

// masked hides the ciphertext and keeps the layout.
func masked(document string) string {
	return anyToken.ReplaceAllStringFunc(document, func(token string) string { return base64Char.ReplaceAllString(token, "x") })
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), "eyamlkeys: ") || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one from eyamlkeys that says %q", err, words)
	}
}

func wantPlaintext(t *testing.T, k *eyamlkeys.Key, value, want string) {
	t.Helper()
	if got, err := k.Decrypt(value); err != nil || string(got) != want {
		t.Errorf("Decrypt = %q, %v; want %q", got, err, want)
	}
}

func lines(tokens []eyamlkeys.Token) []int {
	var out []int
	for _, t := range tokens {
		out = append(out, t.Line)
	}
	return out
}
