package auth

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// The causes of a failed login.
var (
	ErrRefused = errors.New("login refused")
	// ErrDeclined means that the caller's prompt failed, so it should not be asked again.
	ErrDeclined = errors.New("the prompt was declined")
)

var errNoneLeft = errors.New("no credential is left")

// An Offer is one credential that was put to the server.
type Offer struct {
	Method      string
	Fingerprint string // of a key
	Algorithm   string // of a key
}

func (o Offer) String() string {
	if o.Fingerprint == "" {
		return o.Method
	}
	return o.Algorithm + " " + o.Fingerprint
}

// JoinOffers lists offers for a message.
func JoinOffers(offers []Offer) string {
	names := make([]string, len(offers))
	for i, o := range offers {
		names[i] = o.String()
	}
	return strings.Join(names, ", ")
}

// A Handshake is what a [Login] needs of the connection that it serves.
type Handshake interface {
	// HostProof is called only after the key exchange.
	HostProof() HostProof
	// PauseTimeout stops the clock for a call into the caller's code.
	PauseTimeout() (resume func())
}

// A Login chooses the credentials for one connection, one at a time, and
// remembers what came of each.
type Login struct {
	ctx         context.Context
	credentials Credentials
	handshake   Handshake

	mu       sync.Mutex
	started  bool
	allowed  []string // the methods that the server last named
	partial  []string // the methods that it accepted as one factor
	offers   []Offer  // those that went out
	accepted []Offer  // keys that it asked a signature of
	failures []error  // of our own signers and callbacks
	tried    map[Offer]bool
	unlisted map[string]bool // algorithms missing from server-sig-algs
	pending  *keyOffer       // the last offer, until it goes out
}

// NewLogin returns the Login for one connection.
func NewLogin(ctx context.Context, c Credentials, h Handshake) *Login {
	return &Login{ctx: ctx, credentials: c, handshake: h, tried: map[Offer]bool{}, unlisted: map[string]bool{}}
}

// Started reports whether the server has said which methods it takes.
func (l *Login) Started() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started
}

// Offers returns the credentials that went out, in order.
func (l *Login) Offers() []Offer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.offers)
}

// Next is x/crypto's AuthCallback.
func (l *Login) Next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.started = true
	l.allowed = state.AllowedMethods
	l.partial = state.PartialSuccessMethods

	// x/crypto drops an offer whose algorithm the server does not list.
	if l.pending != nil {
		l.unlisted[l.pending.algorithm] = true
		l.pending = nil
	}

	if l.mayTry(MethodKey) {
		if offer := l.nextKey(); offer != nil {
			return ssh.PublicKeys(offer), nil
		}
	}

	if l.credentials.Password != nil && l.mayTry(MethodPassword) {
		l.record(MethodPassword)
		return ssh.PasswordCallback(l.askPassword), nil
	}

	if l.mayTry(MethodInteractive) {
		return l.interactive(), nil
	}

	return nil, errNoneLeft
}

func (l *Login) mayTry(method string) bool {
	return slices.Contains(l.allowed, method) && l.credentials.allows(method) && !l.tried[Offer{Method: method}]
}

func (l *Login) record(method string) {
	offer := Offer{Method: method}
	l.tried[offer] = true
	l.offers = append(l.offers, offer)
}

func (l *Login) askPassword() (string, error) {
	resume := l.handshake.PauseTimeout()
	defer resume()
	password, err := l.credentials.Password()
	return password, l.promptFailed(err)
}

func (l *Login) interactive() ssh.AuthMethod {
	challenge := l.credentials.challenge()
	// A password that was just refused would be refused again, at twice the penalty.
	repeatsPassword := l.credentials.Interactive == nil && l.tried[Offer{Method: MethodPassword}]
	if challenge == nil || repeatsPassword {
		// This is no credential, so it is not among the offers.
		l.tried[Offer{Method: MethodInteractive}] = true
		return ssh.KeyboardInteractive(answerNothing)
	}

	l.record(MethodInteractive)
	return ssh.KeyboardInteractive(func(name, instruction string, questions []string, echo []bool) ([]string, error) {
		resume := l.handshake.PauseTimeout()
		defer resume()
		answers, err := challenge(name, instruction, questions, echo)
		return answers, l.promptFailed(err)
	})
}

func (l *Login) promptFailed(err error) error {
	if err == nil {
		return nil
	}

	err = errs.Mark(ErrDeclined, err)
	l.mu.Lock()
	defer l.mu.Unlock()

	l.failures = append(l.failures, err)
	return err
}

// nextKey gives every key one offer before any key gets its second, since each
// refusal counts towards MaxAuthTries. It forces an algorithm only for a key
// none of whose algorithms the server lists.
func (l *Login) nextKey() *keyOffer {
	for round := range maxAlgorithms {
		for _, s := range l.credentials.Signers {
			algorithms := policy.Filter(s.algorithms, func(a string) bool { return !l.unlisted[a] })
			forced := len(algorithms) == 0
			if forced {
				algorithms = s.algorithms
			}
			if round < len(algorithms) && !l.tried[identity(s, algorithms[round])] {
				return l.newOffer(s, algorithms[round], forced)
			}
		}
	}
	return nil
}

// identity tells apart two certificates for one key, which an Offer's fingerprint does not.
func identity(s *Signer, algorithm string) Offer {
	return Offer{Method: MethodKey, Fingerprint: ssh.FingerprintSHA256(s.public), Algorithm: algorithm}
}

func (l *Login) newOffer(s *Signer, algorithm string, forced bool) *keyOffer {
	offer := Offer{Method: MethodKey, Fingerprint: policy.Fingerprint(s.public), Algorithm: s.wireName(algorithm)}
	key := &keyOffer{signer: s, algorithm: algorithm, forced: forced}
	key.sign = func(r SignRequest) (*ssh.Signature, error) { return l.sign(s, offer, r) }
	key.onSent = sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pending = nil
		l.tried[identity(s, algorithm)] = true
		l.offers = append(l.offers, offer)
	})

	if forced || !s.isRSA() {
		l.tried[identity(s, algorithm)] = true // whatever happens, there is no other way to send it
	} else {
		l.pending = key
	}

	return key
}

func (l *Login) sign(s *Signer, offer Offer, r SignRequest) (*ssh.Signature, error) {
	r.Host = l.handshake.HostProof()
	resume := l.handshake.PauseTimeout()
	signature, err := s.Sign(l.ctx, r)
	resume()

	l.mu.Lock()
	defer l.mu.Unlock()

	if err != nil {
		l.failures = append(l.failures, err)
		return nil, err
	}

	l.accepted = append(l.accepted, offer)
	return signature, nil
}
