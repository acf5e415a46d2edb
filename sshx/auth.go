package sshx

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
)

const (
	methodKey         = "publickey"
	methodPassword    = "password"
	methodInteractive = "keyboard-interactive"
)

// methods is the login for code that dials by itself. It keeps no state between
// connections, so it cannot learn the server's list and forces every offer.
func (c credentials) methods() []ssh.AuthMethod {
	var methods []ssh.AuthMethod
	if len(c.signers) > 0 {
		methods = append(methods, ssh.PublicKeysCallback(func() (offers []ssh.Signer, _ error) {
			for round := range 2 {
				for _, s := range c.signers {
					if round < len(s.algorithms) {
						offers = append(offers, &keyOffer{ctx: context.Background(), signer: s, algorithm: s.algorithms[round], forced: true})
					}
				}
			}
			return offers, nil
		}))
	}
	if c.password != nil {
		methods = append(methods, ssh.PasswordCallback(c.password))
	}
	if c.interactive != nil {
		return append(methods, c.interactive)
	}
	return append(methods, ssh.KeyboardInteractive(withoutInput))
}

// withoutInput passes a keyboard-interactive step that asks nothing, as PAM's
// account checks do. It never gives a wrong answer, which could lock the account.
func withoutInput(_, _ string, questions []string, _ []bool) ([]string, error) {
	if len(questions) > 0 {
		return nil, errors.New("ssh: unable to authenticate: the server asks questions, and Config has no KeyboardInteractive")
	}
	return nil, nil
}

// challenge serves one login.
func (c credentials) challenge() ssh.KeyboardInteractiveChallenge {
	if c.interactive != nil || c.password == nil {
		return c.interactive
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
		password, err := c.password()
		return []string{password}, err
	}
}

// A login chooses the credentials for one connection, one at a time, and
// remembers what came of each.
type login struct {
	ctx context.Context
	credentials

	mu       sync.Mutex
	started  bool
	allowed  []string // the methods that the server last named
	partial  []string // the methods that it accepted as one factor
	offers   []Offer  // those that went out
	accepted []Offer  // keys that it asked a signature of
	failures []error  // of our own signers and callbacks
	spent    map[Offer]bool
	unlisted map[string]bool // algorithms missing from server-sig-algs
	pending  *keyOffer       // the last offer, until it goes out
}

func newLogin(ctx context.Context, c credentials) *login {
	return &login{ctx: ctx, credentials: c, spent: map[Offer]bool{}, unlisted: map[string]bool{}}
}

var errSpent = errors.New("no credential is left")

// next is x/crypto's AuthCallback.
func (l *login) next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started, l.allowed, l.partial = true, state.AllowedMethods, state.PartialSuccessMethods
	if l.pending != nil {
		l.unlisted[l.pending.algorithm] = true
		l.pending = nil
	}
	if slices.Contains(l.allowed, methodKey) {
		if offer := l.nextKey(); offer != nil {
			return ssh.PublicKeys(offer), nil
		}
	}
	if l.password != nil && l.take(methodPassword) {
		return ssh.PasswordCallback(func() (string, error) {
			password, err := l.password()
			return password, l.failPrompt(err)
		}), nil
	}
	// A password that was just refused would be refused again, at twice the penalty.
	repeat := l.interactive == nil && l.spent[Offer{Method: methodPassword}]
	if challenge := l.challenge(); challenge != nil && !repeat && l.take(methodInteractive) {
		return ssh.KeyboardInteractive(func(name, instruction string, questions []string, echo []bool) ([]string, error) {
			answers, err := challenge(name, instruction, questions, echo)
			return answers, l.failPrompt(err)
		}), nil
	}
	// This is no credential, so it is not among the offers.
	if step := (Offer{Method: methodInteractive}); !l.spent[step] && slices.Contains(l.allowed, methodInteractive) {
		l.spent[step] = true
		return ssh.KeyboardInteractive(withoutInput), nil
	}
	return nil, errSpent
}

func (l *login) take(method string) bool {
	offer := Offer{Method: method}
	if l.spent[offer] || !slices.Contains(l.allowed, method) {
		return false
	}
	l.spent[offer] = true
	l.offers = append(l.offers, offer)
	return true
}

// nextKey gives every key one offer before any key gets its second, since each
// refusal counts towards MaxAuthTries. It forces an algorithm only for a key
// none of whose algorithms the server lists.
func (l *login) nextKey() *keyOffer {
	for round := range 2 {
		for _, s := range l.signers {
			algorithms := filter(s.algorithms, func(a string) bool { return !l.unlisted[a] })
			forced := len(algorithms) == 0
			if forced {
				algorithms = s.algorithms
			}
			if round >= len(algorithms) {
				continue
			}
			o := &keyOffer{ctx: l.ctx, signer: s, algorithm: algorithms[round], forced: forced}
			record := Offer{methodKey, fingerprint(s.public), o.wireName()}
			// Two certificates can hold one key.
			identity := Offer{methodKey, ssh.FingerprintSHA256(s.public), o.algorithm}
			if l.spent[identity] {
				continue
			}
			if forced || !s.isRSA() {
				l.spent[identity] = true // whatever happens, there is no other way to send it
			} else {
				l.pending = o
			}
			o.sent = sync.OnceFunc(func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.pending, l.spent[identity], l.offers = nil, true, append(l.offers, record)
			})
			o.signing = func(err error) {
				if l.fail(err) == nil {
					l.mu.Lock()
					defer l.mu.Unlock()
					l.accepted = append(l.accepted, record)
				}
			}
			return o
		}
	}
	return nil
}

// failPrompt keeps Wait from asking again someone who has declined.
func (l *login) failPrompt(err error) error {
	if err == nil {
		return nil
	}
	return l.fail(because(errPermanent, "%w", err))
}

func (l *login) fail(err error) error {
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.failures = append(l.failures, err)
	}
	return err
}
