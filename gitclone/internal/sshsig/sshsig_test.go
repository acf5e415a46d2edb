package sshsig

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var key = must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, 32))))

func TestVerify(t *testing.T) {
	good := must(Sign(key, strings.NewReader("content")))
	if got, err := Verify([]byte("content"), string(good)); err != nil || !bytes.Equal(got.Marshal(), key.PublicKey().Marshal()) {
		t.Fatalf("got %v, %v", got, err)
	}
	altered := func(old, with string) string {
		block, _ := pem.Decode(good)
		block.Bytes = bytes.Replace(block.Bytes, []byte(old), []byte(with), 1)
		return string(pem.EncodeToMemory(block))
	}
	for words, signature := range map[string]string{
		"no signature": "\n", "PGP's": "-----BEGIN PGP SIGNATURE-----", "not an armored": "text", "is malformed": altered("SSHSIG", "SSHSIX"),
		"key is malformed": altered("ssh-ed25519", "ssh-ed25510"), "not for Git": altered("git", "web"), "not SHA-2": altered("sha512", "md5sum"),
		"does not match": string(must(Sign(key, strings.NewReader("other")))),
	} {
		if _, err := Verify([]byte("content"), signature); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("error = %v, want %q", err, words)
		}
	}
	sha1 := must(Sign(must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 1024)))), strings.NewReader("content")))
	if _, err := Verify([]byte("content"), string(sha1)); !errors.Is(err, ErrSHA1) {
		t.Errorf("with SHA-1: %v", err)
	}
}

func TestSplit(t *testing.T) {
	signed, signature := SplitCommit([]byte("tree t\ngpgsig one\n \n two\ngpgsig-sha256 x\n y\nmergetag a\n b\n\ngpgsig text\n more"))
	if string(signed) != "tree t\nmergetag a\n b\n\ngpgsig text\n more" || signature != "one\n\ntwo\n" {
		t.Errorf("a commit gives %q and %q", signed, signature)
	}
	const begin = "-----BEGIN PGP SIGNATURE-----\n"
	if signed, signature = SplitTag([]byte("object o\n\n" + begin + "quoted\n" + begin + "real\n")); string(signed) != "object o\n\n"+begin+"quoted\n" || signature != begin+"real\n" {
		t.Errorf("a tag gives %q and %q", signed, signature)
	}
}

func FuzzVerify(f *testing.F) {
	block, _ := pem.Decode(must(Sign(key, strings.NewReader("content"))))
	f.Add(block.Bytes)
	f.Fuzz(func(t *testing.T, blob []byte) {
		SplitTag(blob)
		got, err := Verify([]byte("other"), string(pem.EncodeToMemory(&pem.Block{Type: armor, Bytes: blob})))
		if err == nil && bytes.Equal(got.Marshal(), key.PublicKey().Marshal()) {
			t.Error("a signature passes for other content")
		}
	})
}
