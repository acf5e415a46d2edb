package auth

import (
	"context"
	"errors"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// The methods of logging in.
const (
	MethodKey         = "publickey"
	MethodPassword    = "password"
	MethodInteractive = "keyboard-interactive"
)

// maxAlgorithms is how many an RSA key has. Other keys have one.
const maxAlgorithms = 2

// Credentials are what a login can try.
type Credentials struct {
	Signers     []*Signer
	Skipped     []error // why other signers were left out
	Password    func() (string, error)
	Interactive ssh.KeyboardInteractiveChallenge
	// Methods, if not nil, are the only ones to use.
	Methods []string
}

// AuthMethods is the login for code that dials by itself. It keeps no state between
// connections, so it cannot learn the server's list and forces every offer.
func (c Credentials) AuthMethods() []ssh.AuthMethod {
	var methods []ssh.AuthMethod
	if len(c.Signers) > 0 && c.allows(MethodKey) {
		methods = append(methods, ssh.PublicKeysCallback(c.forcedOffers))
	}
	if c.Password != nil && c.allows(MethodPassword) {
		methods = append(methods, ssh.PasswordCallback(c.Password))
	}

	switch {
	case !c.allows(MethodInteractive):
		return methods
	case c.Interactive != nil:
		return append(methods, c.Interactive)
	}

	return append(methods, ssh.KeyboardInteractive(answerNothing))
}

func (c Credentials) allows(method string) bool { return policy.Allows(c.Methods, method) }

func (c Credentials) forcedOffers() ([]ssh.Signer, error) {
	var offers []ssh.Signer
	for round := range maxAlgorithms {
		for _, s := range c.Signers {
			if round >= len(s.algorithms) {
				continue
			}
			sign := func(r SignRequest) (*ssh.Signature, error) { return s.Sign(context.Background(), r) }
			offers = append(offers, &keyOffer{signer: s, algorithm: s.algorithms[round], forced: true, sign: sign})
		}
	}

	return offers, nil
}

// answerNothing passes a keyboard-interactive step that asks nothing, as PAM's
// account checks do. It never gives a wrong answer, which could lock the account.
func answerNothing(_, _ string, questions []string, _ []bool) ([]string, error) {
	if len(questions) > 0 {
		return nil, errors.New("ssh: unable to authenticate: the server asks questions, and Config has no KeyboardInteractive")
	}
	return nil, nil
}

// challenge returns the answers for one login, or nil if there are none. Without
// Interactive, the password answers the first hidden prompt.
func (c Credentials) challenge() ssh.KeyboardInteractiveChallenge {
	if c.Interactive != nil || c.Password == nil {
		return c.Interactive
	}

	answered := false
	return func(_, _ string, questions []string, echo []bool) ([]string, error) {
		if len(questions) == 0 {
			return nil, nil
		}
		if answered || len(questions) > 1 || echo[0] {
			return nil, errors.New("the server asks for more than a password; set Config.KeyboardInteractive")
		}

		answered = true
		password, err := c.Password()
		return []string{password}, err
	}
}
