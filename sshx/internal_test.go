package sshx

import (
	"os"
	"testing"
	"time"
)

func TestEachPauseOutlastsItsPenalty(t *testing.T) {
	for stage, penalty := range map[Stage]time.Duration{StageAuth: 5 * time.Second, StageHandshake: time.Second, StageConnect: 0} {
		for attempt := range 100 {
			if d := delay(&DialError{Stage: stage}, attempt); d <= penalty || d > 8*time.Second {
				t.Fatalf("%s, attempt %d: %v", stage, attempt, d)
			}
		}
	}
	if d := delay(&DialError{Stage: StageAuth, probes: 2}, 0); d <= 7*time.Second {
		t.Errorf("after a login that first looked for a pinned key: %v", d)
	}
}

// A server may echo the key's type where we sent the algorithm. x/crypto takes
// that only from the true key, which must therefore come first.
func TestForcedOfferIsTrueFirstAndRenamedAfter(t *testing.T) {
	file, _ := os.ReadFile("testdata/keys/rsa")
	signer, err := ParseSigner(file, nil)
	if err != nil {
		t.Fatal(err)
	}
	offer := &keyOffer{signer: signer, algorithm: "rsa-sha2-256", forced: true}
	if first, second := offer.PublicKey().Type(), offer.PublicKey().Type(); first != "ssh-rsa" || second != "rsa-sha2-256" {
		t.Errorf("types are %s, then %s", first, second)
	}
}
