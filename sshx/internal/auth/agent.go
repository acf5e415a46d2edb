package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/latchkey/latchkey/sshx/internal/policy"
)

var agentFlags = map[string]agent.SignatureFlags{
	ssh.KeyAlgoRSASHA256: agent.SignatureFlagRsaSha256,
	ssh.KeyAlgoRSASHA512: agent.SignatureFlagRsaSha512,
}

// AgentSigners returns the identities of the agent at a Unix socket. If only is not
// empty, it is the line or fingerprint of the one key to return, with its certificates.
func AgentSigners(ctx context.Context, socket, only string) ([]*Signer, error) {
	if socket == "" {
		return nil, errors.New("the agent's socket path is empty; is SSH_AUTH_SOCK set?")
	}

	wanted, err := fingerprintOf(only)
	if err != nil {
		return nil, fmt.Errorf("agent identity: %w", err)
	}

	keys, err := askAgent(ctx, socket, agent.ExtendedAgent.List)
	if err != nil {
		return nil, err
	}

	var signers []*Signer
	var refusal error
	for _, key := range keys {
		if wanted != "" && wanted != agentFingerprint(key) {
			continue
		}

		signer, err := newSigner(key)
		if err != nil {
			refusal = err
			continue
		}

		signer.sign = func(ctx context.Context, r SignRequest) (*ssh.Signature, error) {
			return signWithAgent(ctx, socket, key, r)
		}

		signers = append(signers, signer)
	}

	switch {
	case len(signers) > 0:
		return signers, nil
	case refusal != nil:
		return nil, refusal
	case wanted != "":
		return nil, fmt.Errorf("none of the agent's %d identities is %s; add it with ssh-add", len(keys), wanted)
	}

	return nil, errors.New("the agent holds no identities; add one with ssh-add")
}

// fingerprintOf takes a public key's line, a fingerprint or nothing.
func fingerprintOf(identity string) (string, error) {
	identity = strings.TrimSpace(identity)
	if identity == "" || strings.HasPrefix(identity, "SHA256:") {
		return identity, nil
	}

	key, err := ParsePublicKey([]byte(identity))
	if err != nil {
		return "", err
	}

	return policy.Fingerprint(key), nil
}

func agentFingerprint(key *agent.Key) string {
	if parsed, err := ssh.ParsePublicKey(key.Blob); err == nil {
		return policy.Fingerprint(parsed)
	}
	return policy.Fingerprint(key)
}

func signWithAgent(ctx context.Context, socket string, key *agent.Key, r SignRequest) (*ssh.Signature, error) {
	return askAgent(ctx, socket, func(a agent.ExtendedAgent) (*ssh.Signature, error) {
		bindSession(a, r)
		return a.SignWithFlags(key, r.Data, agentFlags[r.Algorithm])
	})
}

// bindSession tells the agent which host a login is for, without which it does not use
// a key that was added with ssh-add -h. See section 1 of OpenSSH's PROTOCOL.agent.
func bindSession(a agent.ExtendedAgent, r SignRequest) {
	var login struct {
		SessionID []byte
		Rest      []byte `ssh:"rest"`
	}
	if r.Host.Key == nil || ssh.Unmarshal(r.Data, &login) != nil {
		return
	}

	binding := ssh.Marshal(struct {
		HostKey, SessionID, Signature []byte
		Forwarding                    bool
	}{r.Host.Key, login.SessionID, r.Host.Signature, false})
	_, _ = a.Extension("session-bind@openssh.com", binding) // other agents refuse it, and sign all the same
}

// askAgent opens the socket for one question.
func askAgent[T any](ctx context.Context, socket string, ask func(agent.ExtendedAgent) (T, error)) (T, error) {
	var none T
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return none, fmt.Errorf("agent: %w", cmp.Or(ctx.Err(), err))
	}
	defer conn.Close()

	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()

	answer, err := ask(agent.NewClient(conn))
	if err != nil {
		return none, fmt.Errorf("agent: %w", cmp.Or(ctx.Err(), err))
	}

	return answer, nil
}
