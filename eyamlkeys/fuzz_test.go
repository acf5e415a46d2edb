package eyamlkeys_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func FuzzKeyFiles(f *testing.F) {
	for _, name := range []string{"small.key", "old.crt", "new.crt", "public-pkcs1.pem", "request.pem", "ec.key"} {
		f.Add(fixture(name))
		f.Add(der(fixture(name)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if k, err := eyamlkeys.ParseKey(file); err == nil {
			wantPlaintext(t, k, encrypt(k, "x"), "x")
		}
		if c, err := eyamlkeys.ParseCertificate(file); err == nil {
			if again, err := eyamlkeys.ParseCertificate(c.PEM()); err != nil || again.String() != c.String() {
				t.Errorf("%v reads back as %v, %v", c, again, err)
			}
		}
	})
}

func FuzzEnvelope(f *testing.F) {
	f.Add(berOf(encrypt(smallKey, "x")))
	for _, value := range values {
		f.Add(berOf(value))
	}
	f.Fuzz(func(t *testing.T, ber []byte) {
		plaintext, err := smallKey.Decrypt(tokenOf(ber))
		if err == nil {
			wantPlaintext(t, smallKey, must(must(smallKey.CertificateFor(tokenOf(ber))).EncryptWith(plaintext, raw)), string(plaintext))
		} else if !errors.Is(err, eyamlkeys.ErrWrongKey) && !errors.Is(err, eyamlkeys.ErrMalformed) &&
			!errors.Is(err, eyamlkeys.ErrUnsupported) && !errors.Is(err, eyamlkeys.ErrTooLarge) {
			t.Errorf("an error of no kind: %v", err)
		}
	})
}

// The input marks tokens with $, and wrapped ones with ^, so that mutations go
// to the YAML and not the base64.
func FuzzDocument(f *testing.F) {
	for _, seed := range []string{
		"k: $\n", "a: &x !!str > # $\n  ^\nk: *x\n", `{"k": "\/\x41\"$", b: ['''$']}`, "# $\r\n? $\r\n: |+\r\n  é $\r\n\r\n",
		"m:\n  l:\n  - $\n  n:\n", "m: {l: [1], n: {c: ~}}",
		"---\nk:\n...\n---\n- ^\n", "a: [$]\n# ENC[GPG,x", "<<: {k: ~}\nb: \"^\\\n  \"",
	} {
		f.Add(seed)
	}
	token := encrypt(smallKey, "x")
	expand := strings.NewReplacer("$", token, "^", wrap(token, 100, "\n  "))
	to := must(smallKey.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "longer"}))
	f.Fuzz(func(t *testing.T, layout string) {
		if len(layout) > 500 {
			return
		}
		document := []byte(expand.Replace(layout))
		if out, _, err := eyamlkeys.SetSecret(document, "k", []byte("y\n"), eyamlkeys.SetOptions{To: to}); err == nil {
			if _, changed, err := eyamlkeys.SetSecret(out, "k", []byte("y\n"), eyamlkeys.SetOptions{To: to, Key: smallKey}); changed || err != nil {
				t.Errorf("a second SetSecret on %q: changed %v, %v", out, changed, err)
			}
		}
		many := secrets("a", "y\n", "b", "z", "k", "x", "m.a", "x\n", "m.l.0", "x", "m.n.b", "y")
		if out, _, err := eyamlkeys.SetSecrets(t.Context(), document, many, withSmallKey); err == nil {
			if _, changed, err := eyamlkeys.SetSecrets(t.Context(), out, many, withSmallKey); changed != nil || err != nil {
				t.Errorf("a second SetSecrets on %q: changed %v, %v", out, changed, err)
			}
		}
		o := eyamlkeys.RotateOptions{From: keys(smallKey), To: to}
		rotated, first, err := eyamlkeys.Rotate(t.Context(), document, o)
		if err != nil {
			if strings.Contains(err.Error(), "edited safely") {
				t.Errorf("a scalar was not found in its own source: %v", err)
			}
			return
		}
		again, second, err := eyamlkeys.Rotate(t.Context(), rotated, o)
		if err != nil || !bytes.Equal(again, rotated) || len(second.Kept) != len(first.Changed) || len(second.Skipped) != len(first.Skipped) {
			t.Errorf("a second run on %q: %+v, %v", rotated, second, err)
		}
		_, before, errBefore := eyamlkeys.DecryptDocument(t.Context(), document, eyamlkeys.DecryptOptions{Keys: o.From})
		_, after, errAfter := eyamlkeys.DecryptDocument(t.Context(), rotated, eyamlkeys.DecryptOptions{Keys: o.From})
		if errBefore == nil && (errAfter != nil || len(before.Changed) != len(after.Changed)) {
			t.Errorf("%q no longer decrypts: %v", rotated, errAfter)
		}
	})
}
