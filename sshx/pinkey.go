package sshx

import (
	"cmp"
	"fmt"
	"slices"
)

// PinKey returns a copy of k, which may be nil, that trusts only key, for
// whichever host presents it. The key is written `TYPE BASE64`, as in a .pub file
// and from [Negotiated.HostKeyText]. Of k's lines only the @revoked ones still count.
func (k *KnownHosts) PinKey(key string) (*KnownHosts, error) {
	pinned, err := k.OrKey(key)
	if err != nil {
		return nil, err
	}
	pinned.fingerprints = nil
	pinned.entries = slices.DeleteFunc(slices.Clone(pinned.entries), func(e entry) bool { return !e.revoked })
	return pinned, nil
}

// OrKey returns a copy of k, which may be nil, that holds a host without a line
// to key, which is written as for [KnownHosts.PinKey]. A line for the host comes
// first, and so does @revoked. Use it for a key that an earlier login learned.
func (k *KnownHosts) OrKey(key string) (*KnownHosts, error) {
	public, err := parsePublicKey([]byte(key))
	if err != nil {
		return nil, fmt.Errorf("sshx: host key: %w", err)
	}
	k = cmp.Or(k, new(KnownHosts))
	return &KnownHosts{fingerprints: k.fingerprints, entries: k.snapshot(), otherwise: plainKey(public)}, nil
}
