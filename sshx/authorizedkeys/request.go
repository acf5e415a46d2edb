package authorizedkeys

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/sshx"
)

// A request is RotateOptions' keys, checked.
type request struct {
	add     []authkeys.Line
	revoked authkeys.Revocation
	// publicKeys holds those of the revoked keys that are known as more than a fingerprint.
	publicKeys map[string]ssh.PublicKey
}

func parseRequest(o RotateOptions) (request, error) {
	r := request{revoked: authkeys.Revocation{}, publicKeys: map[string]ssh.PublicKey{}}
	if len(o.Add)+len(o.Remove) == 0 {
		return r, errors.New("there is no key to add or to remove")
	}

	for i, given := range o.Remove {
		lines := authkeys.Lines(authkeys.Normalize(given))
		if len(lines) == 0 {
			return r, fmt.Errorf("key %d to remove is empty", i+1)
		}

		for _, line := range lines {
			if !line.NamesOneKey() {
				return r, fmt.Errorf("key %d to remove %s; a SHA256:… fingerprint will do too", i+1, line.Problem)
			}

			key := authkeys.PublicKey(line.Raw, line.Fingerprint)
			if _, isCertificate := key.(*ssh.Certificate); isCertificate {
				return r, fmt.Errorf("key %d to remove is a certificate, which is in no authorized_keys file; give its key, or its CA's", i+1)
			}
			r.revoked[line.Identity()] = true
			r.publicKeys[line.Identity()] = key
		}
	}

	for i, given := range o.Add {
		lines := authkeys.Lines(authkeys.Normalize(given))
		if len(lines) == 0 {
			return r, fmt.Errorf("key %d to add is empty", i+1)
		}

		for _, line := range lines {
			switch {
			case line.Problem != "":
				return r, fmt.Errorf("key %d to add %s", i+1, line.Problem)
			case r.revoked[line.Fingerprint]:
				return r, fmt.Errorf("key %d to add is also among those to remove", i+1)
			case !hasLine(r.add, line):
				r.add = append(r.add, line)
			}
		}
	}

	return r, nil
}

// hasLine reports whether lines admit the same key under the same options.
func hasLine(lines []authkeys.Line, wanted authkeys.Line) bool {
	return slices.ContainsFunc(lines, func(line authkeys.Line) bool {
		return line.Problem == "" && line.Fingerprint == wanted.Fingerprint && slices.Equal(line.Options(), wanted.Options())
	})
}

// worksFromAnywhere reports whether a line lets its key in from any address, at any time.
func worksFromAnywhere(line authkeys.Line) bool {
	return !slices.ContainsFunc(line.Options(), func(option string) bool {
		name, _, _ := strings.Cut(strings.ToLower(option), "=")
		return name == "from" || name == "expiry-time" || name == "cert-authority"
	})
}

// remaining returns c without the signers that depend on a revoked key. It also
// learns their public keys, for a key that was given by its fingerprint.
func (r request) remaining(c sshx.Config) sshx.Config {
	c.Signers = slices.DeleteFunc(slices.Clone(c.Signers), func(signer ssh.Signer) bool {
		pinned, err := sshx.Pin(signer)
		if err != nil {
			return true
		}

		keys := []ssh.PublicKey{pinned.PublicKey()}
		if certificate, ok := pinned.PublicKey().(*ssh.Certificate); ok {
			keys = []ssh.PublicKey{certificate.Key, certificate.SignatureKey}
		}

		for _, key := range keys {
			if r.revoked[ssh.FingerprintSHA256(key)] {
				r.publicKeys[ssh.FingerprintSHA256(key)] = key
				return true
			}
		}

		return false
	})

	return c
}
