package policy

import (
	"errors"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestRestrictionsOnlyNarrow(t *testing.T) {
	r := Restrictions{Algorithms: ssh.Algorithms{
		KeyExchanges: []string{"diffie-hellman-group14-sha1", "curve25519-sha256@libssh.org"},
		Ciphers:      []string{"aes128-ctr", "aes256-gcm@openssh.com", "3des-cbc"},
		MACs:         []string{"hmac-sha1", "umac-128@openssh.com"},
	}}
	c, err := r.Transport()
	if err != nil || !slices.Equal(c.KeyExchanges, []string{"curve25519-sha256"}) || !slices.Equal(c.Ciphers, []string{"aes256-gcm@openssh.com"}) {
		t.Errorf("got %+v, %v", c, err)
	}
	if len(c.MACs) == 0 || slices.ContainsFunc(c.MACs, UsesSHA1) {
		t.Errorf("the MACs are %v", c.MACs)
	}
}

func TestNothingLeftIsAnError(t *testing.T) {
	for _, algorithms := range []ssh.Algorithms{
		{KeyExchanges: []string{"sntrup761x25519-sha512"}},
		{Ciphers: []string{}},
		{Ciphers: []string{"aes128-ctr"}, MACs: []string{"hmac-sha1"}},
	} {
		if _, err := (Restrictions{Algorithms: algorithms}).Transport(); !errors.Is(err, ErrNoAlgorithm) {
			t.Errorf("%+v: %v", algorithms, err)
		}
	}
}
