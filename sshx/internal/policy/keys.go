package policy

import (
	"bytes"
	"strings"

	"golang.org/x/crypto/ssh"
)

// KeyType returns the type of the key, or certificate, that an algorithm uses.
func KeyType(algorithm string) string {
	for _, sha2 := range []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256} {
		if suffix, ok := strings.CutPrefix(algorithm, sha2); ok {
			return ssh.KeyAlgoRSA + suffix
		}
	}
	return algorithm
}

// IsCertAlgorithm reports whether an algorithm or key type is a certificate's.
func IsCertAlgorithm(algorithm string) bool { return strings.Contains(algorithm, "-cert-") }

// PlainKey returns the key inside a certificate, and any other key as it is.
func PlainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

// SameKey compares two keys, or the keys inside certificates.
func SameKey(a, b ssh.PublicKey) bool {
	return bytes.Equal(PlainKey(a).Marshal(), PlainKey(b).Marshal())
}

// Fingerprint is what ssh-keygen -l prints, for certificates too.
func Fingerprint(key ssh.PublicKey) string { return ssh.FingerprintSHA256(PlainKey(key)) }

// Describe returns a key's type and fingerprint.
func Describe(key ssh.PublicKey) string { return key.Type() + " " + Fingerprint(key) }

// KeyText returns a key, or the key inside a certificate, as "TYPE BASE64".
func KeyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(PlainKey(key))))
}
