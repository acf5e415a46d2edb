package sshx

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const certSuffix = "-cert-v01@openssh.com"

// usesSHA1 judges an algorithm's name. As a key type, ssh-rsa is harmless.
func usesSHA1(algorithm string) bool {
	base := strings.TrimSuffix(algorithm, certSuffix)
	return base == ssh.KeyAlgoRSA || base == "ssh-dss" || strings.Contains(base, "sha1")
}

// policy subtracts from x/crypto's lists, so that its new algorithms arrive here.
func policy() ssh.Config {
	supported := ssh.SupportedAlgorithms()
	return ssh.Config{
		KeyExchanges: slices.DeleteFunc(supported.KeyExchanges, usesSHA1),
		Ciphers:      supported.Ciphers,
		MACs:         slices.DeleteFunc(supported.MACs, usesSHA1),
	}
}

// hostKeyAlgorithms puts Ed25519 first, as OpenSSH does: that is the key whose
// fingerprint people have seen.
func hostKeyAlgorithms() []string {
	all := slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, usesSHA1)
	rank := func(algorithm string) int {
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
	slices.SortStableFunc(all, func(a, b string) int { return rank(a) - rank(b) })
	return all
}

// keyTypeOf returns the type of the key, or certificate, that an algorithm uses.
func keyTypeOf(algorithm string) string {
	for _, sha2 := range []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256} {
		if suffix, ok := strings.CutPrefix(algorithm, sha2); ok {
			return ssh.KeyAlgoRSA + suffix
		}
	}
	return algorithm
}

func isCertAlgorithm(algorithm string) bool { return strings.Contains(algorithm, "-cert-") }

// plainKey returns the key inside a certificate, and any other key as it is.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

// fingerprint is what ssh-keygen -l prints, for certificates too.
func fingerprint(key ssh.PublicKey) string { return ssh.FingerprintSHA256(plainKey(key)) }

func describe(key ssh.PublicKey) string { return key.Type() + " " + fingerprint(key) }

func filter(list []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return !keep(s) })
}
