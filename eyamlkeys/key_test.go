package eyamlkeys_test

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
)

func der(file []byte) []byte {
	block, _ := pem.Decode(file)
	return block.Bytes
}

func pastedForms(file []byte) map[string][]byte {
	clean := string(file)
	forms := savedforms.Of(clean)
	forms["indented"] = []byte("    " + strings.ReplaceAll(clean, "\n", "\n    "))
	forms["quoted"] = []byte(strconv.Quote(clean))
	forms["literal newlines"] = []byte(strings.ReplaceAll(clean, "\n", `\n`))
	forms["one line"] = []byte(strings.ReplaceAll(clean, "\n", " "))
	forms["base64"] = []byte(base64.StdEncoding.EncodeToString(file))
	forms["text around"] = []byte("Bag Attributes\n" + clean + "the end\n")
	forms["DER"] = der(file)
	return forms
}

func TestGenerateKey(t *testing.T) {
	t.Parallel()
	for bits, k := range map[int]*eyamlkeys.Key{2048: must(eyamlkeys.GenerateKey()), 2056: must(eyamlkeys.GenerateKeySize(2056))} {
		if got := must(x509.ParsePKCS1PrivateKey(der(k.PrivateKeyPEM()))).N.BitLen(); got != bits {
			t.Errorf("got %d bits, want %d", got, bits)
		}
		wantPlaintext(t, must(eyamlkeys.ParseKey(k.PrivateKeyPEM())), encrypt(k, "x"), "x")
	}
	for _, bits := range []int{-1, 0, 2047, 16385} {
		_, err := eyamlkeys.GenerateKeySize(bits)
		wantError(t, err, "2048 to 16384 bits")
	}
}

func TestPastedForms(t *testing.T) {
	t.Parallel()
	both := slices.Concat(fixture("old.crt"), fixture("old.key"))
	for _, file := range []string{"old.key", "old-pkcs8.key"} {
		forms := pastedForms(fixture(file))
		forms["with its certificate"] = both
		for name, form := range forms {
			if k, err := eyamlkeys.ParseKey(form); err != nil || !bytes.Equal(k.PrivateKeyPEM(), fixture("old.key")) {
				t.Errorf("%s, %s: not the key that eyaml wrote: %v", file, name, err)
			}
		}
	}
	forms := pastedForms(fixture("old.crt"))
	forms["with its key"] = both
	forms["chain"] = slices.Concat(fixture("old.crt"), fixture("new.crt"))
	for name, form := range forms {
		if c, err := eyamlkeys.ParseCertificate(form); err != nil || !bytes.Equal(c.PEM(), fixture("old.crt")) {
			t.Errorf("certificate, %s: not the one that eyaml wrote: %v", name, err)
		}
	}
}

func TestWrongFilesAreNamedAndNotRepeated(t *testing.T) {
	t.Parallel()
	damaged := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der(fixture("old.crt"))[:300]})
	for _, c := range []struct {
		input         []byte
		asKey, asCert string
	}{
		{fixture("old.key"), "", "swapped"},
		{fixture("old.crt"), "is a certificate", ""},
		{fixture("request.pem"), "certificate request", "certificate request"},
		{fixture("public.pem"), "public key", ""},
		{fixture("ec.key"), "ECDSA", "private key"},
		{fixture("ec.crt"), "is a certificate", "ECDSA"},
		{fixture("ed25519.key"), "Ed25519", "private key"},
		{fixture("tiny.key"), "512 bits", "private key"},
		{fixture("openssh.key"), "ssh-keygen -p", "private key"},
		{fixture("openssh.key.pub"), "public key", "SSH public key"},
		{fixture("encrypted.key"), "openssl pkey", "private key"},
		{fixture("encrypted-pkcs1.key"), "openssl pkey", "private key"},
		{fixture("old.key")[:900], "cut off", "cut off"},
		{damaged, "is a certificate", "damaged"},
		{pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: []byte("junk")}), "public key", "damaged"},
		{pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("junk")}), "damaged", "private key"},
		{[]byte("keys/private_key.pkcs7.pem"), "path", "path"},
		{[]byte("hunter2hunter2hunter2"), "no private key", "BEGIN CERTIFICATE"},
		{nil, "empty", "empty"},
	} {
		_, keyErr := eyamlkeys.ParseKey(c.input)
		_, certErr := eyamlkeys.ParseCertificate(c.input)
		if c.asKey != "" {
			wantError(t, keyErr, c.asKey)
		}
		if c.asCert != "" {
			wantError(t, certErr, c.asCert)
		}
		for _, word := range strings.Fields(string(c.input)) {
			if len(word) > 20 && strings.Contains(fmt.Sprint(keyErr, certErr), word) {
				t.Errorf("an error repeats its input: %v; %v", keyErr, certErr)
			}
		}
	}
}

func TestDerivedCertificatesNeverChange(t *testing.T) {
	for _, godebug := range []string{"", "x509sha256skid=0,x509usepolicies=0,cryptocustomrand=1", "x509sha256skid=1"} {
		t.Setenv("GODEBUG", godebug)
		k := must(eyamlkeys.ParseKey(fixture("old.key")))
		for golden, c := range map[string]*eyamlkeys.Certificate{
			"default": k.Certificate(),
			"serial0": must(k.CertificateWith(eyamlkeys.CertificateOptions{Serial: big.NewInt(0)})),
			"named":   must(k.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "eyaml"})),
		} {
			if !bytes.Equal(c.PEM(), fixture(golden+".golden")) {
				t.Errorf("GODEBUG=%s: the %s certificate changed:\n%s", godebug, golden, c.PEM())
			}
		}
	}
}

func TestCertificateIdentities(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]eyamlkeys.Identity{
		"old.crt":          {Serial: "1"},
		"negative.crt":     {Serial: "-5"},
		"public.pem":       {Serial: "0"},
		"public-pkcs1.pem": {Serial: "0"},
		"default.golden":   {Serial: "1"},
		"serial0.golden":   {Serial: "0"},
		"named.golden":     {Issuer: "CN=eyaml", Serial: "1"},
	} {
		c := must(eyamlkeys.ParseCertificate(fixture(file)))
		if c.Identity() != want || !oldKey.Matches(c) || newKey.Matches(c) {
			t.Errorf("%s is %v, want %v and the old key alone", file, c, want)
		}
		value := must(c.Encrypt([]byte("x")))
		if got := must(oldKey.CertificateFor(value)).Identity(); got != want {
			t.Errorf("%s: recovered %v, want %v", file, got, want)
		}
		if strings.HasSuffix(file, ".golden") {
			x := must(x509.ParseCertificate(der(c.PEM())))
			if err := x.CheckSignature(x.SignatureAlgorithm, x.RawTBSCertificate, x.Signature); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
	if got := must(eyamlkeys.ParseCertificate(fixture("public-pkcs1.pem"))).PEM(); !bytes.Equal(got, fixture("public.pem")) {
		t.Errorf("a PKCS #1 public key comes back in a form that eyaml refuses:\n%s", got)
	}
	for words, o := range map[string]eyamlkeys.CertificateOptions{
		"negative":      {Serial: big.NewInt(-1)},
		"20 bytes":      {Serial: new(big.Int).Lsh(big.NewInt(1), 160)},
		"64 characters": {CommonName: strings.Repeat("x", 65)},
		"UTF-8":         {CommonName: "\xff"},
	} {
		_, err := oldKey.CertificateWith(o)
		wantError(t, err, words)
	}
}

func TestCertificateForRecoversTheRecipientThatOpens(t *testing.T) {
	t.Parallel()
	lost := must(x509.ParseCertificate(der(fixture("new.crt"))))
	for _, name := range []string{"named", "two"} {
		got := must(x509.ParseCertificate(der(must(newKey.CertificateFor(values[name])).PEM())))
		if !bytes.Equal(got.RawIssuer, lost.RawIssuer) || got.SerialNumber.Cmp(lost.SerialNumber) != 0 ||
			!lost.PublicKey.(*rsa.PublicKey).Equal(got.PublicKey) {
			t.Errorf("%s: got %v, serial %v", name, got.Issuer, got.SerialNumber)
		}
	}
	if _, err := oldKey.CertificateFor(values["named"]); !errors.Is(err, eyamlkeys.ErrWrongKey) {
		t.Errorf("with another key: %v", err)
	}
	if _, err := oldKey.CertificateFor("x"); !errors.Is(err, eyamlkeys.ErrMalformed) {
		t.Errorf("without a token: %v", err)
	}
}

func TestZeroValuesGiveErrors(t *testing.T) {
	t.Parallel()
	for _, k := range keys(nil, new(eyamlkeys.Key)) {
		_, err := k.Decrypt(values["eyaml"])
		wantError(t, err, "no private key")
		_, err = k.CertificateWith(eyamlkeys.CertificateOptions{})
		wantError(t, err, "no private key")
		_, _, err = eyamlkeys.Rotate(t.Context(), nil, eyamlkeys.RotateOptions{From: keys(oldKey, k), To: newKey.Certificate()})
		wantError(t, err, "no private key")
		_, _, err = eyamlkeys.SetSecret(nil, "a", nil, eyamlkeys.SetOptions{Key: k})
		wantError(t, err, "no certificate")
		if k.Certificate() != nil || k.PrivateKeyPEM() != nil || k.Matches(oldKey.Certificate()) {
			t.Error("an empty key claims content")
		}
	}
	for _, c := range []*eyamlkeys.Certificate{nil, {}} {
		_, err := c.Encrypt(nil)
		wantError(t, err, "no certificate")
		_, err = c.EncryptWith(nil, eyamlkeys.EncryptOptions{})
		wantError(t, err, "no certificate")
		_, _, err = eyamlkeys.Rotate(t.Context(), nil, eyamlkeys.RotateOptions{From: keys(oldKey), To: c})
		wantError(t, err, "no certificate")
		if c.PEM() != nil || c.Identity() != (eyamlkeys.Identity{}) || oldKey.Matches(c) || c.String() != "no certificate" {
			t.Error("an empty certificate claims content")
		}
	}
	_, _, err := eyamlkeys.DecryptDocument(t.Context(), nil, eyamlkeys.DecryptOptions{})
	wantError(t, err, "no private key")
}

func TestPrintingShowsNoSecret(t *testing.T) {
	t.Parallel()
	document := []byte("a: " + values["eyaml"] + "\nb: " + fixtureSecret + " " + values["named"] + "\n")
	_, report, _ := eyamlkeys.DecryptDocument(t.Context(), document, eyamlkeys.DecryptOptions{Keys: keys(oldKey, newKey)})
	_, _, failure := eyamlkeys.DecryptDocument(t.Context(), document, eyamlkeys.DecryptOptions{Keys: keys(oldKey)})
	type holder struct {
		Key     eyamlkeys.Key
		key     eyamlkeys.Key
		pointer *eyamlkeys.Key
	}
	var printed bytes.Buffer
	for _, v := range []any{
		oldKey, *oldKey, holder{*oldKey, *oldKey, oldKey}, &holder{*oldKey, *oldKey, oldKey}, oldKey.Certificate(), *oldKey.Certificate(),
		eyamlkeys.RotateOptions{From: keys(oldKey)}, eyamlkeys.DecryptOptions{Keys: keys(oldKey)},
		eyamlkeys.SetOptions{Key: oldKey}, eyamlkeys.EncryptOptions{Key: oldKey}, report, &report, failure,
	} {
		for _, verb := range strings.Fields("v +v #v s q x X d b o c U t e p") {
			fmt.Fprintf(&printed, "%"+verb, v)
		}
		slog.New(slog.NewTextHandler(&printed, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&printed, nil)).Info("", "v", v)
		printed.Write(must(json.Marshal(v)))
	}
	private := must(x509.ParsePKCS1PrivateKey(der(fixture("old.key"))))
	secrets := []string{fixtureSecret, fmt.Sprintf("%x", fixtureSecret), strings.Split(string(fixture("old.key")), "\n")[10]}
	for _, n := range append(private.Primes, private.D) {
		secrets = append(secrets, n.String(), n.Text(16), fmt.Sprint(n.Bits()[1]), fmt.Sprintf("%x", n.Bits()[1]))
	}
	for _, secret := range secrets {
		if strings.Contains(printed.String(), secret) {
			t.Errorf("the output shows %s", secret)
		}
	}
	if got := oldKey.String(); !strings.HasPrefix(got, "RSA-2048 SHA256:") || got == newKey.String() ||
		oldKey.Certificate().String() != got+", empty issuer, serial 1" {
		t.Errorf("the key prints as %q, and its certificate as %q", got, oldKey.Certificate())
	}
}

func TestCertificateForDocument(t *testing.T) {
	lost := must(oldKey.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "lost"}))
	document := "# " + encrypt(oldKey, "comment") + "\na: " + encrypt(newKey, "foreign") + "\nb: " + must(lost.Encrypt(nil)) + "\n"
	if got := must(oldKey.CertificateForDocument([]byte(document))); got.Identity() != lost.Identity() {
		t.Errorf("got %v, want %v", got, lost)
	}
	if _, err := smallKey.CertificateForDocument([]byte(document)); !errors.Is(err, eyamlkeys.ErrWrongKey) {
		t.Errorf("with another key: %v", err)
	}
}

func TestCertificateForDocumentIsBounded(t *testing.T) {
	t.Parallel()
	foreign, own := "- "+encrypt(oldKey, "x")+"\n", "- "+encrypt(smallKey, "x")+"\n"
	other := "- " + must(must(smallKey.CertificateWith(eyamlkeys.CertificateOptions{CommonName: "lost"})).Encrypt(nil)) + "\n"
	for _, c := range []struct {
		before     int
		value      string
		after      int
		wantInText string
	}{
		{150, own, 849, "serial 1"},
		{1000, own, 0, "serial 1"},
		{600, other, 600, "CN=lost"},
		{600, own, 600, "none of the 200 values that were tried, of 1201"},
	} {
		got, err := smallKey.CertificateForDocument([]byte("a:\n" + strings.Repeat(foreign, c.before) + c.value + strings.Repeat(foreign, c.after)))
		if !strings.Contains(fmt.Sprint(got, err), c.wantInText) || err != nil && !errors.Is(err, eyamlkeys.ErrWrongKey) {
			t.Errorf("after %d values: got %v, %v; want %q", c.before, got, err, c.wantInText)
		}
	}
}
