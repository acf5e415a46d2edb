package gitclone_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/go-git/go-git/v5"

	"github.com/latchkey/latchkey/internal/testing/gittest"
)

type pgpSigner struct{ key *openpgp.Entity }

func (s pgpSigner) Sign(message io.Reader) ([]byte, error) {
	var armored bytes.Buffer
	err := openpgp.ArmoredDetachSign(&armored, s.key, message, nil)
	return armored.Bytes(), err
}

func TestAnOpenPGPSignatureHoldsAfterARace(t *testing.T) {
	t.Parallel()
	key := must(openpgp.NewEntity("Test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
	var public strings.Builder
	w := must(armor.Encode(&public, openpgp.PublicKeyType, nil))
	check(t, key.Serialize(w))
	check(t, w.Close())

	s, c := start(t, gittest.Options{}), write("a", "a")
	var signer git.Signer = pgpSigner{key}
	c.Sign = func(commit io.Reader) ([]byte, error) {
		if len(s.repo.Log("main")) == 1 {
			s.repo.Write("main", "theirs", "theirs")
		}
		return signer.Sign(commit)
	}
	result := must(s.open(t).Commit(bounded(t), c))
	if _, err := s.repo.Log("main")[0].Verify(public.String()); err != nil || result.Attempts != 2 {
		t.Errorf("result = %+v; verifying: %v", result, err)
	}
}
