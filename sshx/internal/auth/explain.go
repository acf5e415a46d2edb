package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// Explain says what a refused login shows, given x/crypto's error. A server gives the same
// answer for a wrong user, a wrong key and a refused algorithm, so the message names all three.
func (l *Login) Explain(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()

	parts := []string{l.summary()}
	// x/crypto has no type for the server's disconnect message.
	if strings.Contains(strings.ToLower(err.Error()), "too many authentication") {
		parts = append(parts, "the login ended at the limit of tries (MaxAuthTries), so pass fewer keys or narrow the agent to one")
	} else if !errors.Is(err, errNoneLeft) {
		parts = append(parts, text.Printable(err.Error()))
	}

	for _, failure := range slices.Concat(l.failures, l.credentials.Skipped) {
		parts = append(parts, failure.Error())
	}

	parts = append(parts, expiredCertificates(l.credentials.Signers, time.Now())...)

	return errs.Newf(l.cause(), "%s", strings.Join(parts, "; "))
}

// allFailedHere reports whether it was our own signers and prompts that failed, and never the server that refused.
func (l *Login) allFailedHere() bool {
	return len(l.offers) > 0 && len(l.failures) >= len(l.offers)
}

func (l *Login) summary() string {
	allowed := text.Printable(strings.Join(l.allowed, ", "))
	offers := JoinOffers(l.offers)
	switch {
	case len(l.offers) == 0 && l.credentials.Methods != nil:
		return fmt.Sprintf("the server takes only [%s], and the Config has no such credential among the methods that it allows, [%s]", allowed, strings.Join(l.credentials.Methods, ", "))
	case len(l.offers) == 0:
		return fmt.Sprintf("the server takes only [%s], and the Config has no such credential", allowed)
	case l.allFailedHere():
		return "tried " + offers
	case len(l.partial) > 0:
		return fmt.Sprintf("tried %s; the server accepted %s and then also requires one of [%s]", offers, strings.Join(l.partial, ", "), allowed)
	}

	return fmt.Sprintf("the server takes [%s] and refused %s; %s", allowed, offers, l.remedy())
}

func (l *Login) remedy() string {
	offeredKey := slices.ContainsFunc(l.offers, func(o Offer) bool { return o.Method == MethodKey })
	switch {
	case !offeredKey:
		return "check the user name and the password"
	case len(l.accepted) > 0:
		return "it knew " + JoinOffers(l.accepted) + " and refused the signature, so check that the account may log in"
	case l.unlisted[ssh.KeyAlgoRSASHA512] && l.unlisted[ssh.KeyAlgoRSASHA256]:
		return "check the user name and its authorized_keys; the server announced no SHA-2 for RSA keys, so it may take them with SHA-1 only, and an Ed25519 key would avoid that"
	}

	return "check the user name, that the key is in its authorized_keys, and that the server accepts the algorithm"
}

// cause returns what the login's error matches. One key's SHA-1 is not the whole login's.
func (l *Login) cause() error {
	others := slices.DeleteFunc(slices.Clone(l.failures), func(err error) bool { return errors.Is(err, policy.ErrSHA1Only) })
	if l.allFailedHere() && len(others) == 0 {
		return policy.ErrSHA1Only
	}
	return errors.Join(append(others, ErrRefused)...)
}

func expiredCertificates(signers []*Signer, now time.Time) []string {
	var notes []string
	for _, s := range signers {
		cert, isCert := s.public.(*ssh.Certificate)
		if !isCert || cert.ValidBefore > uint64(now.Unix()) {
			continue
		}

		expiry := time.Unix(int64(cert.ValidBefore), 0).UTC().Format(time.RFC3339)
		notes = append(notes, fmt.Sprintf("the certificate for %s expired at %s", policy.Fingerprint(cert), expiry))
	}

	return notes
}
