// Package policy decides which algorithms and keys sshx accepts: x/crypto's supported
// ones without SHA-1, less whatever the caller's [Restrictions] rule out.
package policy

import (
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
)

var (
	// ErrSHA1Only means that SHA-1 is all that is on offer.
	ErrSHA1Only = errors.New("only SHA-1 is on offer")
	// ErrNoAlgorithm means that the two sides share no algorithm, for a reason other than SHA-1.
	ErrNoAlgorithm = errors.New("no algorithm is shared")
)

// CertSuffix ends the name of a certificate's type or algorithm.
const CertSuffix = "-cert-v01@openssh.com"

// Restrictions are as sshx's. A nil list restricts nothing.
type Restrictions struct {
	Algorithms   ssh.Algorithms
	CASignatures []string
	Methods      []string
	MinRSABits   int
	CheckHostIP  bool
}

// Allows reports whether a list of [Restrictions] admits name.
func Allows(list []string, name string) bool {
	return list == nil || slices.Contains(list, name)
}

// Transport returns the key exchanges, ciphers and MACs to offer. It subtracts from
// x/crypto's lists, so that its new algorithms arrive here.
func (r Restrictions) Transport() (ssh.Config, error) {
	supported := ssh.SupportedAlgorithms()
	allowedKeyExchanges := r.Algorithms.KeyExchanges
	if slices.Contains(allowedKeyExchanges, "curve25519-sha256@libssh.org") {
		// x/crypto offers both names of this exchange when it is given the standard one.
		allowedKeyExchanges = append(slices.Clone(allowedKeyExchanges), ssh.KeyExchangeCurve25519)
	}

	c := ssh.Config{
		KeyExchanges: narrow(supported.KeyExchanges, allowedKeyExchanges),
		Ciphers:      narrow(supported.Ciphers, r.Algorithms.Ciphers),
		MACs:         narrow(supported.MACs, r.Algorithms.MACs),
	}

	// x/crypto would take an empty list for its defaults. A cipher that needs no MAC is still allowed.
	if len(c.MACs) == 0 {
		c.MACs = narrow(supported.MACs, nil)
		c.Ciphers = Filter(c.Ciphers, needsNoMAC)
	}

	if len(c.KeyExchanges) == 0 {
		return ssh.Config{}, NoneLeft("key exchange")
	}
	if len(c.Ciphers) == 0 {
		return ssh.Config{}, NoneLeft("cipher with its MAC")
	}

	return c, nil
}

// NoneLeft is the error for restrictions that allow no algorithm of some kind.
func NoneLeft(kind string) error {
	return errs.Newf(ErrNoAlgorithm, "Config.Restrictions, or the ssh_config behind them, allow no %s that can be used here", kind)
}

func needsNoMAC(cipher string) bool {
	return strings.Contains(cipher, "-gcm@") || cipher == ssh.CipherChaCha20Poly1305
}

func narrow(supported, allowed []string) []string {
	return Filter(supported, func(name string) bool { return !UsesSHA1(name) && Allows(allowed, name) })
}

// CheckSize refuses an RSA key, or a certificate for one, that is too short.
func (r Restrictions) CheckSize(key ssh.PublicKey) error {
	cryptoKey, ok := PlainKey(key).(ssh.CryptoPublicKey)
	if !ok {
		return nil
	}

	rsaKey, isRSA := cryptoKey.CryptoPublicKey().(*rsa.PublicKey)
	if isRSA && rsaKey.N.BitLen() < r.MinRSABits {
		return fmt.Errorf("the key %s has %d bits, and RequiredRSASize is %d", Describe(key), rsaKey.N.BitLen(), r.MinRSABits)
	}

	return nil
}

// CheckHostKey refuses a host's key or certificate that the restrictions rule out.
func (r Restrictions) CheckHostKey(key ssh.PublicKey) error {
	cert, isCert := key.(*ssh.Certificate)
	if isCert && !UsesSHA1(cert.Signature.Format) && !Allows(r.CASignatures, cert.Signature.Format) {
		return fmt.Errorf("the host's certificate was signed with %s, which CASignatureAlgorithms does not allow", cert.Signature.Format)
	}
	return r.CheckSize(key)
}

// UsesSHA1 judges an algorithm's name. As a key type, ssh-rsa is harmless.
func UsesSHA1(algorithm string) bool {
	base := strings.TrimSuffix(algorithm, CertSuffix)
	return base == ssh.KeyAlgoRSA || base == "ssh-dss" || strings.Contains(base, "sha1")
}

// HostKeyAlgorithms puts Ed25519 first, as OpenSSH does: that is the key whose
// fingerprint people have seen.
func HostKeyAlgorithms() []string {
	all := narrow(ssh.SupportedAlgorithms().HostKeys, nil)
	slices.SortStableFunc(all, func(a, b string) int { return rank(a) - rank(b) })
	return all
}

func rank(algorithm string) int {
	switch {
	case strings.HasPrefix(algorithm, ssh.KeyAlgoED25519):
		return 0
	case strings.HasPrefix(algorithm, ssh.KeyAlgoRSASHA512):
		return 2
	case strings.HasPrefix(algorithm, ssh.KeyAlgoRSASHA256):
		return 3
	}
	return 1
}

// ExplainMismatch is the error for a server that offers, for what, nothing that we do.
func ExplainMismatch(what string, offered []string) error {
	list := strings.Join(offered, ", ")
	if slices.ContainsFunc(offered, UsesSHA1) {
		return errs.Newf(ErrSHA1Only, "for the %s the server offers %s, and nothing that we share is free of SHA-1; upgrade it or enable a SHA-2 algorithm there", what, list)
	}
	return errs.Newf(ErrNoAlgorithm, "for the %s the server offers only %s, which this client lacks; enable a current algorithm there", what, list)
}

// Filter returns the names that keep accepts.
func Filter(names []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !keep(name) })
}
