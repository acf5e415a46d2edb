package main

import (
	"io"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx"
)

// A bastionSpec says how a resource reaches its bastion.
type bastionSpec struct {
	address string
	config  sshx.Config
	// knownHosts is the resource's own, if it does not use the provider's.
	knownHosts string

	pinnedKey  string
	learnedKey string
	acceptNew  bool
}

// A bastionID is what resources must agree on to share a login.
type bastionID struct {
	address, user, credentials string
	knownHosts, pinnedKey      string
}

func (s bastionSpec) id() bastionID {
	id := bastionID{address: s.address, user: s.config.User, knownHosts: s.knownHosts, pinnedKey: strings.TrimSpace(s.pinnedKey)}
	for _, signer := range s.config.Signers {
		id.credentials += ssh.FingerprintSHA256(signer.PublicKey())
	}

	return id
}

// A bastion is one login, which all the tunnels through it share.
type bastion struct {
	dial      sshx.DialFunc
	acceptNew bool

	mu         sync.Mutex
	learnedKey string
	proved     bool
	last       io.Closer
}

// bastions holds the provider's logins to bastions.
type bastions struct {
	mu     sync.Mutex
	logins map[bastionID][]*bastion
}

// get returns a login that checks the bastion's key at least as strictly as spec asks.
func (all *bastions) get(spec bastionSpec) (*bastion, error) {
	all.mu.Lock()
	defer all.mu.Unlock()

	id := spec.id()
	for _, b := range all.logins[id] {
		if b.serves(spec) {
			return b, nil
		}
	}

	b := &bastion{learnedKey: spec.learnedKey, acceptNew: spec.acceptNew && spec.learnedKey == ""}
	config := spec.config

	var err error
	switch {
	case spec.pinnedKey != "":
		config.KnownHosts, err = config.KnownHosts.PinKey(spec.pinnedKey)
	case spec.learnedKey != "":
		config.KnownHosts, err = config.KnownHosts.OrKey(spec.learnedKey)
	case spec.acceptNew:
		config.KnownHosts = config.KnownHosts.AcceptNew(b.learn)
	}

	if err != nil {
		return nil, err
	}

	b.dial = sshx.Jump(spec.address, config)
	if all.logins == nil {
		all.logins = map[bastionID][]*bastion{}
	}

	all.logins[id] = append(all.logins[id], b)

	return b, nil
}

func (b *bastion) serves(spec bastionSpec) bool {
	b.mu.Lock()
	defer b.mu.Unlock()

	switch {
	case spec.pinnedKey != "":
		return true
	case spec.learnedKey != "":
		return b.learnedKey == spec.learnedKey
	case spec.acceptNew:
		// A key from a state may be that of a bastion which has since been replaced.
		return b.acceptNew || b.proved && b.learnedKey != ""
	}

	return !b.acceptNew && b.learnedKey == ""
}

func (b *bastion) learn(knownHostsLine string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, b.learnedKey, _ = strings.Cut(strings.TrimSpace(knownHostsLine), " ")

	return nil
}

// reached notes that a tunnel worked, and returns the key to store, if any.
func (b *bastion) reached() (learnedKey string) {
	if b == nil {
		return ""
	}

	b.mu.Lock()
	defer b.mu.Unlock()

	b.proved = true

	return b.learnedKey
}

// release closes a connection once the next one has been used. A login ends with
// its last tunnel, and this keeps one open between resources. b may be nil.
func (b *bastion) release(c io.Closer) {
	if b != nil {
		b.mu.Lock()
		previous := b.last
		b.last = c
		b.mu.Unlock()
		c = previous
	}

	if c != nil {
		c.Close()
	}
}
