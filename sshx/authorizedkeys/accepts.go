package authorizedkeys

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// maxSigners keeps a question and the login after it below sshd's default MaxAuthTries of 6.
const maxSigners = 2

// Accepts asks the server whether c.User could log in with this public key, which is a
// line as in a .pub file. It needs c.KnownHosts, and no credential.
//
// The answer holds for a connection from here. A key whose from= option names other
// addresses gives false, and so does an RSA key on a server that has only SHA-1.
//
// OpenSSH 9.8 and later shut out a client whose connections keep ending without a login.
// So Accepts logs in after it has asked, if one of the first two of c.Signers works.
// Otherwise, from the third question in a row to such a server, it waits about 6 seconds.
func Accepts(ctx context.Context, addr string, c sshx.Config, key string) (bool, error) {
	public, err := parsePublicKey(key)
	if err != nil {
		return false, named(err)
	}

	// A password could make someone type it, or count as a failure.
	c.Password = nil
	c.KeyboardInteractive = nil

	a, err := ask(ctx, addr, c, public)

	return a.accepted, named(err)
}

func parsePublicKey(key string) (ssh.PublicKey, error) {
	lines := authkeys.Lines(authkeys.Normalize(key))
	if len(lines) != 1 {
		return nil, fmt.Errorf("give one public key, not %d", len(lines))
	}

	public := authkeys.PublicKey(lines[0].Raw, lines[0].Fingerprint)
	if public == nil || !lines[0].NamesOneKey() {
		return nil, fmt.Errorf("the key %s", lines[0].Problem)
	}

	return public, nil
}

// An answer is what one connection has shown.
type answer struct {
	accepted bool
	// loginErr is nil if one of the Config's own credentials then got in.
	loginErr error
}

// errNotAsked marks a key that could not be put to the server.
var errNotAsked = errors.New("the server could not be asked")

// ask offers key without a signature, as RFC 4252 allows, and then c's own credentials.
func ask(ctx context.Context, addr string, c sshx.Config, key ssh.PublicKey) (answer, error) {
	var accepted atomic.Bool
	probes := newProbes(key, c.Signers, &accepted)
	if _, err := sshx.Pin(probes[0]); err != nil {
		return answer{}, fmt.Errorf("%w: %w", errNotAsked, err)
	}
	c.Signers = slices.Concat(probes, c.Signers[:min(len(c.Signers), maxSigners)])

	// A bastion's refusal looks like the host's, but comes before there is a connection.
	var unreached atomic.Bool
	if route := c.DialContext; route != nil {
		c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := route(ctx, network, addr)
			unreached.Store(err != nil)
			return conn, err
		}
	}

	turn, err := penalties.wait(ctx, addr)
	if err != nil {
		return answer{}, err
	}

	client, err := dial(ctx, addr, c)
	failure, _ := errors.AsType[*sshx.DialError](err)
	turn.end(failure)
	if err == nil {
		client.Close()
		return answer{accepted: accepted.Load()}, nil
	}

	offered := failure != nil && slices.ContainsFunc(failure.Offers, func(o sshx.Offer) bool { return o.Fingerprint == policy.Fingerprint(key) })
	switch {
	case unreached.Load():
	case accepted.Load(), offered && errors.Is(err, sshx.ErrAuth):
		return answer{accepted: accepted.Load(), loginErr: err}, nil
	case errors.Is(err, sshx.ErrAuth):
		return answer{}, fmt.Errorf("%w: %w", errNotAsked, err)
	}

	return answer{}, err
}

// A probe is a signer for one algorithm. A client signs only after the server has
// said that it accepts the key, so being asked to sign is the answer.
type probe struct {
	key       ssh.PublicKey
	algorithm string
	accepted  *atomic.Bool
	// own is the Config's signer for this key, if it has one. A key is offered only once.
	own *sshx.Signer
}

var errOnlyAsking = errors.New("the key was only asked about")

// newProbes has one probe for each algorithm, since a login that succeeds offers no second one.
func newProbes(key ssh.PublicKey, signers []ssh.Signer, accepted *atomic.Bool) []ssh.Signer {
	p := probe{key: key, algorithm: key.Type(), accepted: accepted}
	for _, signer := range signers {
		if pinned, err := sshx.Pin(signer); err == nil && bytes.Equal(pinned.PublicKey().Marshal(), key.Marshal()) {
			p.own = pinned
		}
	}

	if key.Type() != ssh.KeyAlgoRSA && key.Type() != ssh.CertAlgoRSAv01 {
		return []ssh.Signer{p}
	}

	second := p
	p.algorithm = ssh.KeyAlgoRSASHA512
	second.algorithm = ssh.KeyAlgoRSASHA256

	return []ssh.Signer{p, second}
}

func (p probe) PublicKey() ssh.PublicKey {
	return p.key
}

func (p probe) Algorithms() []string {
	return []string{p.algorithm}
}

func (p probe) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return p.SignWithAlgorithm(rand, data, "")
}

func (p probe) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	p.accepted.Store(true)
	if p.own == nil {
		return nil, errOnlyAsking
	}

	return p.own.SignWithAlgorithm(rand, data, algorithm)
}
