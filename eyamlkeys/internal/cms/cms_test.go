package cms_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"math/big"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
)

func seal(t *testing.T) (*rsa.PrivateKey, []byte) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	der, err := cms.Seal(&key.PublicKey, cms.Unnamed(big.NewInt(7)), []byte("secret"))
	if err != nil {
		t.Fatal(err)
	}
	return key, der
}

func TestSealAndOpen(t *testing.T) {
	key, der := seal(t)
	e, fault := cms.Parse(der)
	if fault != nil {
		t.Fatal(fault)
	}
	if got, id, ok := e.Open(key); !ok || string(got) != "secret" || id.Serial.Int64() != 7 || id.IssuerName() != "" {
		t.Errorf("got %q for %v, %v", got, id, ok)
	}
	if !e.SealedFor(e.Recipients()[0]) || e.SealedFor(cms.Unnamed(big.NewInt(1))) || cms.Weak(e.Cipher()) {
		t.Errorf("got %s for %v", e.Cipher(), e.Recipients())
	}
	other, _ := seal(t)
	if got, _, ok := e.Open(other); ok {
		t.Errorf("another key opens it to %q", got)
	}
}

func TestFaults(t *testing.T) {
	_, der := seal(t)
	for size := range len(der) {
		if _, fault := cms.Parse(der[:size]); fault == nil || fault.Fault != cms.Malformed || fault.Error() == "" {
			t.Fatalf("the first %d bytes give %v", size, fault)
		}
	}
	signed := bytes.Replace(der, []byte{1, 7, 3}, []byte{1, 7, 2}, 1)
	if _, fault := cms.Parse(signed); fault == nil || fault.Fault != cms.Unsupported {
		t.Errorf("signed data gives %v", fault)
	}
	if _, fault := cms.Parse(bytes.Repeat([]byte{0x30, 0x80}, 100)); fault == nil || fault.Fault != cms.TooLarge {
		t.Errorf("deep nesting gives %v", fault)
	}
}
