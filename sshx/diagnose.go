package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

func (h *handshake) connectError(ctx context.Context, err error) error {
	if bastion, ok := errors.AsType[*DialError](err); ok && bastion.towards != "" {
		return bastion
	}
	var timeout net.Error
	switch {
	case errors.Is(ended(ctx), context.Canceled):
		err = ctx.Err()
	case ctx.Err() != nil || errors.As(err, &timeout) && timeout.Timeout():
		err = fmt.Errorf("no answer (%w); check that the host is up and that its firewall or security group admits this source", cmp.Or(ended(ctx), err))
	case strings.Contains(err.Error(), "refused") && !errors.Is(err, errPermanent):
		err = fmt.Errorf("%w; check the port, or wait if the host is still booting", err)
	}
	e := &DialError{Addr: h.addr.String(), User: h.config.User, Stage: StageConnect, Err: err}
	if failed, ok := errors.AsType[*transport.TunnelError](err); ok {
		e.Via = failed.Bastion
	}
	return e
}

func (h *handshake) diagnose(ctx context.Context, err error) error {
	g, l := h.conn.Greeting(), h.login
	l.mu.Lock()
	defer l.mu.Unlock()
	e := &DialError{
		Addr: h.addr.String(), User: h.config.User,
		Stage: StageHandshake, ServerVersion: g.Version, Offers: slices.Clone(l.offers), probes: h.probes,
	}
	e.Via = h.conn.Via()
	hostKey := h.hostKey.Load()
	if hostKey != nil {
		e.Stage = StageAuth
	}
	negotiation, unmatched := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case hostKey != nil && hostKey.err != nil:
		e.Stage, e.Err = StageHostKey, hostKey.err
	case errors.Is(ended(ctx), context.DeadlineExceeded) && g.Version == "":
		e.Err = fmt.Errorf("connected, but no SSH greeting came (%w); check that this is an SSH port", ended(ctx))
	case ctx.Err() != nil:
		e.Err = ended(ctx)
	case unmatched && negotiation.What == "host key":
		e.Stage, e.Err = StageHostKey, h.trust.explainUnmatched(g.Offered.HostKeys)
	case unmatched:
		e.Err = explainUnmatched(negotiation.What, transport.AlgorithmNames(negotiation.RequestedAlgorithms))
	case g.Version == "":
		e.Err = explainNoGreeting(g.Preamble, err)
	case l.started && (strings.Contains(err.Error(), "ssh: disconnect") || !h.conn.Failed()):
		e.Err = l.explain(err)
	case len(l.offers) > 0:
		e.Err = fmt.Errorf("the connection ended after the offer of %s: %w", join(l.offers), err)
	default:
		e.Err = fmt.Errorf("the connection ended: %w", err)
	}
	if said := h.conn.Diagnostics(); said != "" && e.Stage == StageHandshake {
		e.Err = fmt.Errorf("%w; %s", e.Err, said)
	}
	return e
}

func explainNoGreeting(preamble string, err error) error {
	switch {
	case strings.Contains(preamble, "Not allowed at this time"), strings.Contains(preamble, "MaxStartups"):
		return because(ErrServerBusy, "the server turned the connection away with %q; it has too many logins under way (MaxStartups) or is penalising this source for failed ones (PerSourcePenalties), so wait and try again", preamble)
	case preamble != "":
		return fmt.Errorf("the server sent %q and no SSH greeting; check that this is an SSH port", preamble)
	}
	return because(ErrServerBusy, "the server hung up before its greeting (%w); it may be starting, have too many logins under way (MaxStartups) or be penalising this source (PerSourcePenalties)", err)
}

func explainUnmatched(what string, offered []string) error {
	list := strings.Join(offered, ", ")
	if slices.ContainsFunc(offered, usesSHA1) {
		return because(ErrSHA1Only, "for the %s the server offers %s, and nothing that we share is free of SHA-1; upgrade it or enable a SHA-2 algorithm there", what, list)
	}
	return because(errPermanent, "for the %s the server offers only %s, which this client lacks; enable a current algorithm there", what, list)
}

// explainUnmatched says why none of the host's signatures could prove it.
func (t trust) explainUnmatched(offered []string) error {
	modern := filter(offered, func(a string) bool { return slices.Contains(hostKeyAlgorithms(), a) })
	list := strings.Join(offered, ", ")
	knownOnlyBySHA1 := slices.ContainsFunc(t.entries, func(e entry) bool {
		return e.key != nil && (e.authority && slices.Contains(offered, ssh.CertAlgoRSAv01) ||
			!e.authority && slices.Contains(offered, e.key.Type()))
	})
	switch {
	case len(modern) == 0:
		return explainUnmatched("host signature", offered)
	case knownOnlyBySHA1:
		return because(ErrSHA1Only, "the server signs with %s, so its known RSA key only with SHA-1; enable rsa-sha2-512 there, or add one of its other keys to known_hosts", list)
	case len(t.entries) == 0:
		return because(ErrUnknownHost, "the server offers only certificates (%s); add its authority to known_hosts", list)
	}
	return because(ErrHostKeyMismatch, "the host offers only %s, but %s; %s", list, t.expected(), ifRebuilt)
}

// explain says what a refused login shows. A server gives the same answer for a
// wrong user, a wrong key and a refused algorithm, so the message names all three.
func (l *login) explain(err error) error {
	kind, allowed := ErrAuth, strings.Join(transport.AlgorithmNames(l.allowed), ", ")
	var parts []string
	switch {
	case len(l.offers) == 0:
		parts = append(parts, fmt.Sprintf("the server takes only [%s], and the Config has no such credential", allowed))
	case len(l.failures) >= len(l.offers):
		parts = append(parts, "tried "+join(l.offers))
		if !slices.ContainsFunc(l.failures, func(err error) bool { return !errors.Is(err, ErrSHA1Only) }) {
			kind = ErrSHA1Only
		}
	case len(l.partial) > 0:
		parts = append(parts, fmt.Sprintf("tried %s; the server accepted %s and then also requires one of [%s]", join(l.offers), strings.Join(l.partial, ", "), allowed))
	default:
		parts = append(parts, fmt.Sprintf("the server takes [%s] and refused %s", allowed, join(l.offers)), l.remedy())
	}
	switch said := err.Error(); {
	case strings.Contains(strings.ToLower(said), "too many authentication"):
		parts = append(parts, "the login ended at the limit of tries (MaxAuthTries), so pass fewer keys or narrow the agent to one")
	case !errors.Is(err, errSpent):
		parts = append(parts, text.Printable(said))
	}
	for _, failure := range slices.Concat(l.failures, l.refused) {
		parts = append(parts, failure.Error())
	}
	for _, s := range l.signers {
		if cert, ok := s.public.(*ssh.Certificate); ok && cert.ValidBefore <= uint64(time.Now().Unix()) {
			parts = append(parts, fmt.Sprintf("the certificate for %s expired at %s", fingerprint(cert), time.Unix(int64(cert.ValidBefore), 0).UTC().Format(time.RFC3339)))
		}
	}
	causes := []error{kind}
	for _, failure := range l.failures {
		// One key's SHA-1 is not the whole login's.
		if !errors.Is(failure, ErrSHA1Only) {
			causes = append(causes, failure)
		}
	}
	return because(errors.Join(causes...), "%s", strings.Join(parts, "; "))
}

func (l *login) remedy() string {
	switch {
	case !slices.ContainsFunc(l.offers, func(o Offer) bool { return o.Method == methodKey }):
		return "check the user name and the password"
	case len(l.accepted) > 0:
		return "it knew " + join(l.accepted) + " and refused the signature, so check that the account may log in"
	case l.unlisted[ssh.KeyAlgoRSASHA512] && l.unlisted[ssh.KeyAlgoRSASHA256]:
		return "check the user name and its authorized_keys; the server announced no SHA-2 for RSA keys, so it may take them with SHA-1 only, and an Ed25519 key would avoid that"
	}
	return "check the user name, that the key is in its authorized_keys, and that the server accepts the algorithm"
}

func join(offers []Offer) string {
	names := make([]string, len(offers))
	for i, o := range offers {
		names[i] = o.String()
	}
	return strings.Join(names, ", ")
}
