package sshsig

import (
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/gittest"
)

// The integration tests show the same signatures to ssh-keygen.
func TestVerifyAFIDOSignature(t *testing.T) {
	for _, kind := range gittest.FIDOKinds {
		for _, touched := range []bool{true, false} {
			signer := gittest.NewFIDOSigner(kind, touched)
			signature := string(must(Sign(signer, strings.NewReader("content"))))

			if _, err := Verify([]byte("content"), signature); err != nil {
				t.Errorf("%s, touched: %t: %v", kind, touched, err)
			}
			if _, err := Verify([]byte("forged"), signature); err == nil {
				t.Errorf("%s, touched: %t: other content passes", kind, touched)
			}
		}
	}
}
