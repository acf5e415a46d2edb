package eyamlkeys_test

import (
	"bytes"
	"errors"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fullsailor/pkcs7"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func TestDecryptStoredValues(t *testing.T) {
	t.Parallel()
	for k, names := range map[*eyamlkeys.Key]string{
		oldKey: "eyaml aes128 aes192 3des des streamed negative twins two",
		newKey: "named twins two",
	} {
		for name := range strings.FieldsSeq(names) {
			t.Run(name, func(t *testing.T) { wantPlaintext(t, k, values[name], fixtureSecret) })
		}
	}
}

func TestDecryptSpellings(t *testing.T) {
	t.Parallel()
	token := values["eyaml"]
	if !strings.HasSuffix(token, "=]") {
		t.Fatal("the fixture has no base64 padding to drop")
	}
	for name, value := range map[string]string{
		"no scheme":      "ENC[" + payload(token) + "]",
		"lower case":     "ENC[pkcs7," + payload(token) + "]",
		"no padding":     strings.ReplaceAll(token, "=", ""),
		"spaces":         wrap(token, 7, " "),
		"block":          ">\n  " + wrap(token, 60, "\n  ") + "\n",
		"CRLF block":     ">-\r\n\t" + wrap(token, 60, "\r\n\t") + "\r\n",
		"quoted":         ` "` + token + "\"\n",
		"BOM":            "\ufeff" + token,
		"trailing bytes": tokenOf(append(berOf(token), 1, 2, 3)),
	} {
		t.Run(name, func(t *testing.T) { wantPlaintext(t, oldKey, value, fixtureSecret) })
	}
}

func TestDecryptErrors(t *testing.T) {
	t.Parallel()
	token := values["eyaml"]
	for _, c := range []struct {
		value string
		kind  error
		words string
	}{
		{values["named"], eyamlkeys.ErrWrongKey, "Internet Widgits"},
		{encrypt(newKey, "x"), eyamlkeys.ErrWrongKey, "empty issuer, serial 1"},
		{values["oaep"], eyamlkeys.ErrUnsupported, "RSA-OAEP"},
		{values["keyid"], eyamlkeys.ErrUnsupported, "key id"},
		{values["gcm"], eyamlkeys.ErrUnsupported, "not PKCS #7"},
		{values["camellia"], eyamlkeys.ErrUnsupported, "cipher"},
		{"ENC[GPG,hQEMA0x1]", eyamlkeys.ErrUnsupported, "scheme"},
		{"", eyamlkeys.ErrMalformed, "form"},
		{fixtureSecret, eyamlkeys.ErrMalformed, "form"},
		{"ENC[PKCS7,...]", eyamlkeys.ErrMalformed, "placeholder"},
		{"ENC[PKCS7,]", eyamlkeys.ErrMalformed, "placeholder"},
		{"ENC[PKCS7,A]", eyamlkeys.ErrMalformed, "base64"},
		{token[:100], eyamlkeys.ErrMalformed, "cut off"},
		{token[:110] + "]", eyamlkeys.ErrMalformed, "cut off"},
		{token + token, eyamlkeys.ErrMalformed, "DecryptDocument"},
		{fixtureSecret + token, eyamlkeys.ErrMalformed, "DecryptDocument"},
	} {
		got, err := oldKey.Decrypt(c.value)
		if got != nil || !errors.Is(err, c.kind) {
			t.Fatalf("Decrypt(%.30q) = %q, %v; want %v", c.value, got, err, c.kind)
		}
		wantError(t, err, c.words)
		if strings.Contains(err.Error(), fixtureSecret) || strings.Contains(err.Error(), "MII") {
			t.Errorf("the error repeats its input: %v", err)
		}
	}
}

// pkcs7 alone panics, prints or returns the wrong length for some of these.
func TestDamagedValues(t *testing.T) {
	printed := must(os.Create(t.TempDir() + "/stdout"))
	defer printed.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = printed

	for _, ber := range [][]byte{berOf(values["eyaml"]), berOf(values["streamed"])} {
		for n := range ber {
			if _, err := oldKey.Decrypt(tokenOf(ber[:n])); !errors.Is(err, eyamlkeys.ErrMalformed) {
				t.Errorf("cut to %d bytes: %v", n, err)
			}
		}
	}
	// A fixed value, because a damaged block has valid padding once in 256 times.
	ber := berOf(values["eyaml"])
	for i := range ber {
		flipped := slices.Clone(ber)
		flipped[i] ^= 1 << (i % 8)
		if got, err := oldKey.Decrypt(tokenOf(flipped)); err == nil && len(got) != len(fixtureSecret) {
			t.Errorf("flip in byte %d: got %q", i, got)
		}
	}
	// The IV sets the one block's content, so this tries every padding byte.
	ber = berOf(encrypt(smallKey, ""))
	for pad := range 256 {
		altered := slices.Clone(ber)
		for i := range 16 {
			altered[len(ber)-34+i] ^= 16 ^ byte(pad)
		}
		got, err := smallKey.Decrypt(tokenOf(altered))
		if valid := pad >= 1 && pad <= 16; valid != (err == nil) || valid && len(got) != 16-pad {
			t.Errorf("padding %d: got %q, %v", pad, got, err)
		}
	}
	// Without its last block, this plaintext ends in seventeen bytes of 17.
	ber = berOf(encrypt(smallKey, strings.Repeat("\x11", 32)))
	header := bytes.LastIndex(ber[:len(ber)-48], []byte{0x80, 48})
	if _, err := smallKey.Decrypt(tokenOf(slices.Concat(ber[:header], []byte{0x80, 32}, ber[header+2:]))); !errors.Is(err, eyamlkeys.ErrWrongKey) {
		t.Errorf("padding longer than a block: %v", err)
	}
	if size := must(printed.Stat()).Size(); size != 0 {
		t.Errorf("%d bytes were printed", size)
	}
}

func TestEncryptWritesWhatEyamlWrites(t *testing.T) {
	t.Parallel()
	blank := func(ber []byte) []byte {
		clear(ber[len(ber)-32:])                  // ciphertext
		clear(ber[len(ber)-50 : len(ber)-34])     // IV
		clear(ber[len(ber)-78-256 : len(ber)-78]) // wrapped key
		return ber
	}
	if got, want := blank(berOf(encrypt(oldKey, fixtureSecret))), blank(berOf(values["eyaml"])); !bytes.Equal(got, want) {
		t.Errorf("got\n%x\nwant\n%x", got, want)
	}
	if pkcs7.ContentEncryptionAlgorithm != pkcs7.EncryptionAlgorithmDESCBC {
		t.Error("pkcs7's global setting was changed")
	}
}

func TestRoundTrip(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 1, 4, 15, 16, 17, 127, 128, 70_000} {
		buffer := bytes.Repeat([]byte{0xfe}, size+32)
		first, second := must(smallKey.Certificate().Encrypt(buffer[:size])), must(smallKey.Certificate().Encrypt(buffer[:size]))
		if first == second || bytes.Count(buffer, []byte{0xfe}) != len(buffer) {
			t.Errorf("%d bytes: the value repeats, or the caller's buffer was written to", size)
		}
		wantPlaintext(t, smallKey, first, string(buffer[:size]))
	}
}

func TestEncryptWithKeepsOnlyWhatIsRight(t *testing.T) {
	t.Parallel()
	c := oldKey.Certificate()
	serial0 := must(oldKey.CertificateWith(eyamlkeys.CertificateOptions{Serial: new(big.Int)}))
	for name, test := range map[string]struct {
		existing string
		keep     bool
	}{
		"the same":        {values["eyaml"], true},
		"folded by YAML":  {wrap(values["eyaml"], 60, " ") + "\n", true},
		"none":            {"", false},
		"other plaintext": {encrypt(oldKey, fixtureSecret+"\n"), false},
		"other key":       {encrypt(newKey, fixtureSecret), false},
		"other identity":  {must(serial0.Encrypt([]byte(fixtureSecret))), false},
		"weak":            {values["des"], false},
		"two recipients":  {values["twins"], false},
		"damaged":         {values["eyaml"][:99], false},
		"in the clear":    {fixtureSecret, false},
	} {
		got := must(c.EncryptWith([]byte(fixtureSecret), eyamlkeys.EncryptOptions{Existing: test.existing, Key: oldKey}))
		if (got == test.existing) != test.keep {
			t.Errorf("%s: kept is %v", name, !test.keep)
		}
		wantPlaintext(t, oldKey, got, fixtureSecret)
	}

	o := eyamlkeys.EncryptOptions{Existing: values["eyaml"], Key: oldKey, Block: true}
	want := ">\n  " + wrap(values["eyaml"], 60, "\n  ") + "\n"
	for range 2 {
		if o.Existing = must(c.EncryptWith([]byte(fixtureSecret), o)); o.Existing != want {
			t.Errorf("as a block: got\n%s", o.Existing)
		}
	}
	if o.Block = false; must(c.EncryptWith([]byte(fixtureSecret), o)) != values["eyaml"] {
		t.Error("going back to a string changed the ciphertext")
	}
	_, err := c.EncryptWith(nil, eyamlkeys.EncryptOptions{Existing: values["eyaml"]})
	wantError(t, err, "no private key")
	_, err = c.EncryptWith(nil, eyamlkeys.EncryptOptions{Key: newKey})
	wantError(t, err, "do not belong together")
}

func TestEncryptWithVerbatim(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ secret, inString, inBlock string }{
		{"x", "x", "x"},
		{"x\n", "x\n\n", "x\n"},
		{"x\r\n", "x\r\n\n", "x\r\n"},
		{"x\r", "x\r\r", "x\r\r"},
		{"a%{b}%{", "a%{literal('%')}{b}%{", "a%{literal('%')}{b}%{"},
	} {
		for block, want := range map[bool]string{false: c.inString, true: c.inBlock} {
			o := eyamlkeys.EncryptOptions{Key: smallKey, Block: block, Verbatim: true}
			o.Existing = must(smallKey.Certificate().EncryptWith([]byte(c.secret), o))
			wantPlaintext(t, smallKey, o.Existing, want)
			if must(smallKey.Certificate().EncryptWith([]byte(c.secret), o)) != o.Existing {
				t.Errorf("%q: a second call changed the value", c.secret)
			}
		}
	}
	_, err := smallKey.Certificate().EncryptWith([]byte("\xff%{"), eyamlkeys.EncryptOptions{Verbatim: true})
	wantError(t, err, "base64")
}

// The layout around a token decides which line ending Puppet removes, and in a
// literal block Puppet does not find a wrapped token at all.
func TestEncryptWithKeepsNoLayoutThatPuppetMisreads(t *testing.T) {
	t.Parallel()
	token := encrypt(smallKey, "x\n")
	lines := "\n  " + wrap(token, 60, "\n  ") + "\n"
	for _, c := range []struct {
		o            eyamlkeys.EncryptOptions
		secret, want string
	}{
		{eyamlkeys.EncryptOptions{Existing: ">-" + lines, Block: true, Verbatim: true}, "x\n", ">" + lines},
		{eyamlkeys.EncryptOptions{Existing: "|" + lines, Raw: true}, "x\n", token},
		{eyamlkeys.EncryptOptions{Existing: ">-" + lines, Block: true}, "x\n", ">" + lines},
		{eyamlkeys.EncryptOptions{Existing: ">-" + lines, Block: true, Raw: true}, "x\n", ">-" + lines},
	} {
		c.o.Key = smallKey
		if got := must(smallKey.Certificate().EncryptWith([]byte(c.secret), c.o)); got != c.want {
			t.Errorf("for\n%s\ngot\n%s\nwant\n%s", c.o.Existing, got, c.want)
		}
	}
}

func TestEncryptRefusesWhatALookupWouldAlter(t *testing.T) {
	t.Parallel()
	c := smallKey.Certificate()

	for secret, words := range map[string]string{
		"hunter2%{q}r": "would interpolate",
		"hunter2\n":    "final line ending",
		"hunter2\r":    "final line ending",
	} {
		_, err := c.Encrypt([]byte(secret))
		wantError(t, err, words)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the secret: %v", err)
		}
		wantPlaintext(t, smallKey, must(c.EncryptWith([]byte(secret), raw)), secret)
	}

	for _, secret := range []string{"100%", "}%{open", "a\nb"} {
		wantPlaintext(t, smallKey, must(c.Encrypt([]byte(secret))), secret)
	}
	block := must(c.EncryptWith([]byte("x\n"), eyamlkeys.EncryptOptions{Block: true}))
	wantPlaintext(t, smallKey, block, "x\n")

	_, err := c.EncryptWith(nil, eyamlkeys.EncryptOptions{Raw: true, Verbatim: true})
	wantError(t, err, "contradict")
}
