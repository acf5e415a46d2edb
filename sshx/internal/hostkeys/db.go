// Package hostkeys knows which keys prove which hosts. It parses known_hosts,
// verifies a host's key against it, and appends the line of a new host.
//
// Its errors carry no package name.
package hostkeys

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// A DB says which keys prove which hosts. The zero value knows no host. It is safe for concurrent use.
type DB struct {
	entries      []entry // never changed, so copies share them
	fingerprints []string
	fallback     ssh.PublicKey           // the key of a host without a line
	store        func(line string) error // set in accept-new mode

	accepting sync.Mutex // makes racing first contacts agree on one key and one line

	mu       sync.Mutex
	accepted []entry // only ever appended to
}

// PinFingerprints returns a DB that trusts the keys with these fingerprints for any host.
func PinFingerprints(fingerprints []string) (*DB, error) {
	if len(fingerprints) == 0 {
		return nil, errors.New("no fingerprint was given")
	}

	db := new(DB)
	for i, fingerprint := range fingerprints {
		fingerprint = strings.TrimRight(strings.TrimSpace(fingerprint), "=")
		digest, hasPrefix := strings.CutPrefix(fingerprint, "SHA256:")
		sum, err := base64.RawStdEncoding.DecodeString(digest)
		if !hasPrefix || err != nil || len(sum) != 32 {
			return nil, fmt.Errorf("fingerprint %d is not `SHA256:` and 43 characters, as `ssh-keygen -l` prints it; MD5 is not accepted", i+1)
		}
		db.fingerprints = append(db.fingerprints, fingerprint)
	}

	return db, nil
}

// AcceptNew returns a copy that trusts the first key of a host without a line, once store has taken its line.
func (db *DB) AcceptNew(store func(line string) error) *DB {
	return &DB{entries: db.entries, accepted: db.acceptedSoFar(), fingerprints: db.fingerprints, fallback: db.fallback, store: store}
}

// OrKey returns a copy that holds a host without a line to key.
func (db *DB) OrKey(key ssh.PublicKey) *DB {
	return &DB{entries: db.entries, accepted: db.acceptedSoFar(), fingerprints: db.fingerprints, fallback: policy.PlainKey(key)}
}

// PinKey returns a copy that trusts only key, and keeps only the revocations.
func (db *DB) PinKey(key ssh.PublicKey) *DB {
	revoked := slices.DeleteFunc(slices.Clone(db.entries), func(e entry) bool { return !e.revoked })
	return &DB{entries: revoked, fallback: policy.PlainKey(key)}
}

func (db *DB) acceptedSoFar() []entry {
	db.mu.Lock()
	defer db.mu.Unlock()
	return slices.Clip(db.accepted)
}
