package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// AgentSigners returns the identities of the agent at a Unix socket, usually
// $SSH_AUTH_SOCK, to go into Config.Signers beside any others. If only is not
// empty, it is a public key's line or SHA256 fingerprint, and the result is
// narrowed to that key and its certificates.
//
// Identities that the policy refuses are left out, unless no other remains.
// Each signature opens the socket anew, so there is nothing to close.
func AgentSigners(ctx context.Context, socket, only string) ([]ssh.Signer, error) {
	if socket == "" {
		return nil, errors.New("sshx: the agent's socket path is empty; is SSH_AUTH_SOCK set?")
	}
	if only = strings.TrimSpace(only); only != "" && !strings.HasPrefix(only, "SHA256:") {
		key, err := parsePublicKey([]byte(only))
		if err != nil {
			return nil, fmt.Errorf("sshx: agent identity: %w", err)
		}
		only = fingerprint(key)
	}
	keys, err := askAgent(ctx, socket, agent.ExtendedAgent.List)
	if err != nil {
		return nil, prefixed(err)
	}

	var signers []ssh.Signer
	var refused error
	for _, key := range keys {
		signer, err := newSigner(key)
		switch {
		case only != "" && only != agentFingerprint(key):
		case err != nil:
			refused = err
		default:
			signer.sign = agentSign(socket, key)
			signers = append(signers, signer)
		}
	}
	switch {
	case len(signers) > 0:
		return signers, nil
	case refused != nil:
		return nil, prefixed(refused)
	case only != "":
		return nil, fmt.Errorf("sshx: none of the agent's %d identities is %s; add it with ssh-add", len(keys), only)
	}
	return nil, errors.New("sshx: the agent holds no identities; add one with ssh-add")
}

func agentFingerprint(key *agent.Key) string {
	if parsed, err := ssh.ParsePublicKey(key.Blob); err == nil {
		return fingerprint(parsed)
	}
	return fingerprint(key)
}

func agentSign(socket string, key *agent.Key) func(context.Context, io.Reader, []byte, string) (*ssh.Signature, error) {
	return func(ctx context.Context, _ io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
		var flags agent.SignatureFlags
		switch algorithm {
		case ssh.KeyAlgoRSASHA256:
			flags = agent.SignatureFlagRsaSha256
		case ssh.KeyAlgoRSASHA512:
			flags = agent.SignatureFlagRsaSha512
		}
		return askAgent(ctx, socket, func(a agent.ExtendedAgent) (*ssh.Signature, error) {
			return a.SignWithFlags(key, data, flags)
		})
	}
}

func askAgent[T any](ctx context.Context, socket string, ask func(agent.ExtendedAgent) (T, error)) (answer T, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		answer, err = ask(agent.NewClient(conn))
	}
	if err != nil {
		return answer, fmt.Errorf("agent: %w", orContext(ctx, err))
	}
	return answer, nil
}
