package auth

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx/internal/policy"
)

func rsaSigner(t *testing.T) *Signer {
	file, err := os.ReadFile("../../testdata/keys/rsa")
	if err != nil {
		t.Fatal(err)
	}
	signer, err := ParseSigner(file, nil)
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

// A server may echo the key's type where we sent the algorithm. x/crypto takes
// that only from the true key, which must therefore come first.
func TestForcedOfferIsTrueFirstAndRenamedAfter(t *testing.T) {
	offer := &keyOffer{signer: rsaSigner(t), algorithm: "rsa-sha2-256", forced: true}
	if first, second := offer.PublicKey().Type(), offer.PublicKey().Type(); first != "ssh-rsa" || second != "rsa-sha2-256" {
		t.Errorf("types are %s, then %s", first, second)
	}
}

func TestRestrict(t *testing.T) {
	only := func(names ...string) policy.Restrictions {
		return policy.Restrictions{Algorithms: ssh.Algorithms{PublicKeyAuths: names}}
	}

	restricted, err := rsaSigner(t).Restrict(only("ssh-rsa", "rsa-sha2-256"))
	if err != nil || !slices.Equal(restricted.Algorithms(), []string{"rsa-sha2-256"}) {
		t.Errorf("got %v, %v", restricted, err)
	}
	for _, r := range []policy.Restrictions{only("ssh-rsa", "ssh-ed25519"), {MinRSABits: 4096}} {
		if _, err := rsaSigner(t).Restrict(r); err == nil {
			t.Errorf("%+v left the key usable", r)
		}
	}
}
