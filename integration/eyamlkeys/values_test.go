package eyamlkeys_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
)

func wantPlaintext(t *testing.T, k *eyamlkeys.Key, value, want string) {
	t.Helper()
	if got, err := k.Decrypt(value); err != nil || string(got) != want {
		t.Errorf("Decrypt = %.100q, %v; want %.100q", got, err, want)
	}
}

func (s site) wantEyamlReads(value, want string) {
	s.Helper()
	if got, err := s.eyamlDecrypt(value); err != nil || got != want {
		s.Errorf("eyaml decrypt = %q, %v; want %q", got, err, want)
	}
}

// https://github.com/voxpupuli/hiera-eyaml/issues/137, 269 and 272
func TestKeyFromEyamlIsEnough(t *testing.T) {
	t.Parallel()
	original := newSite(t)
	original.run("eyaml", "createkeys")
	k := must(eyamlkeys.ParseKey(original.read(privatePath)))
	c := must(eyamlkeys.ParseCertificate(original.read(publicPath)))
	if !k.Matches(c) || c.Identity() != k.Certificate().Identity() {
		t.Fatalf("eyaml's certificate is %v, and ours %v", c, k.Certificate())
	}
	derived := siteFor(t, k, k.Certificate())
	for form, secret := range map[string]string{"string": "abcd", "block": "clé\n  à molette"} {
		original.write("secret", []byte(secret))
		theirs := original.run("eyaml", "encrypt", "-o", form, "-f", "secret")
		wantPlaintext(t, k, theirs, secret)
		derived.wantEyamlReads(strings.Join(strings.Fields(theirs), ""), secret)
		original.wantEyamlReads(must(k.Certificate().Encrypt([]byte(secret))), secret)
	}
	block := must(c.EncryptWith([]byte("abcd"), eyamlkeys.EncryptOptions{Block: true}))
	original.write("block.yaml", []byte("a: "+block))
	if got := original.run("eyaml", "decrypt", "-e", "block.yaml"); got != "a: >\n  DEC::PKCS7[abcd]!\n" {
		t.Errorf("eyaml reads our block as %q", got)
	}
}

// https://github.com/voxpupuli/hiera-eyaml/pull/429
func TestEyamlTakesOurKeysAndIdentities(t *testing.T) {
	t.Parallel()
	k := must(eyamlkeys.GenerateKeySize(3072))
	for _, o := range []eyamlkeys.CertificateOptions{{}, {Serial: new(big.Int)}, {CommonName: "eyaml é"}} {
		c := must(k.CertificateWith(o))
		s := siteFor(t, k, c)
		s.run("openssl", "verify", "-check_ss_sig", "-CAfile", publicPath, publicPath)
		s.wantEyamlReads(must(c.Encrypt([]byte("ours"))), "ours")
		theirs := s.run("eyaml", "encrypt", "-o", "string", "-s", "theirs")
		if got := must(k.CertificateFor(theirs)); !bytes.Equal(got.PEM(), c.PEM()) {
			t.Errorf("eyaml's value names %v, want %v", got, c)
		}
	}
}

// https://github.com/voxpupuli/hiera-eyaml/issues/306
func TestLostCertificateIsRecovered(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-batch", "-nodes", "-keyout", "key", "-out", "lost")
	value := strings.TrimSpace(s.run("eyaml", "encrypt", "-o", "string", "-s", "hunter2", "--pkcs7-public-key", "lost"))
	k := must(eyamlkeys.ParseKey(s.read("key")))
	if _, err := siteFor(t, k, k.Certificate()).eyamlDecrypt(value); err == nil {
		t.Error("eyaml ignores the identity, so this test shows nothing")
	}
	siteFor(t, k, must(k.CertificateFor(value))).wantEyamlReads(value, "hunter2")
	if _, err := must(eyamlkeys.GenerateKey()).CertificateFor(value); !errors.Is(err, eyamlkeys.ErrWrongKey) {
		t.Errorf("with another key: %v", err)
	}
}

// https://github.com/fullsailor/pkcs7/pull/22
func TestOpenSSLBothWays(t *testing.T) {
	t.Parallel()
	k := must(eyamlkeys.GenerateKey())
	s := siteFor(t, k, k.Certificate())
	for _, size := range []int{0, 16, 10_000, 1 << 20} {
		secret := strings.Repeat("\x00\xff\r\n", size/4)
		ours := strings.Trim(strings.TrimPrefix(must(k.Certificate().EncryptWith([]byte(secret), eyamlkeys.EncryptOptions{Raw: true})), "ENC[PKCS7,"), "]")
		s.write("ours", must(base64.StdEncoding.DecodeString(ours)))
		if got := s.run("openssl", "smime", "-decrypt", "-inform", "DER", "-in", "ours", "-inkey", privatePath, "-recip", publicPath); got != secret {
			t.Errorf("openssl reads %d bytes as %.100q", size, got)
		}
		if dump := s.run("openssl", "asn1parse", "-inform", "DER", "-in", "ours"); !strings.Contains(dump, ":aes-256-cbc") {
			t.Errorf("not AES-256-CBC:\n%.2000s", dump)
		}
		s.write("secret", []byte(secret))
		for _, flags := range []string{"-aes256", "-aes192", "-aes128", "-des3", "-des", "-aes256 -stream", "-des3 -stream"} {
			theirs := s.run("openssl", strings.Fields("smime -encrypt -provider legacy -provider default -binary -outform DER -in secret "+flags+" "+publicPath)...)
			wantPlaintext(t, k, "ENC[PKCS7,"+base64.StdEncoding.EncodeToString([]byte(theirs))+"]", secret)
		}
	}
}

func TestConversionsThatErrorsSuggestWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run("ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", "ssh")
	if _, err := eyamlkeys.ParseKey(s.read("ssh")); err == nil || !strings.Contains(err.Error(), "ssh-keygen -p -N '' -m PEM -f") {
		t.Fatalf("got %v", err)
	}
	s.run("ssh-keygen", "-p", "-N", "", "-m", "PEM", "-f", "ssh")
	k := must(eyamlkeys.ParseKey(s.read("ssh")))

	_, err := eyamlkeys.ParseCertificate([]byte(s.run("openssl", "req", "-new", "-key", "ssh", "-set_serial", "1", "-batch")))
	if err == nil || !strings.Contains(err.Error(), "openssl req -new -x509 -key KEY -subj / -set_serial 1") {
		t.Fatalf("got %v", err)
	}
	c := must(eyamlkeys.ParseCertificate([]byte(s.run("openssl", "req", "-new", "-x509", "-key", "ssh", "-subj", "/", "-set_serial", "1"))))
	if c.String() != k.Certificate().String() {
		t.Errorf("openssl made %v, want %v", c, k.Certificate())
	}
}
