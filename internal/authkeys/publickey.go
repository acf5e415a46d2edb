package authkeys

import (
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"regexp"

	"golang.org/x/crypto/ssh"
)

// A publicKey is what the base64 data of a key line holds.
type publicKey struct {
	kind, fingerprint string
	problem           string // why the nodes' sshd would not take it
}

var (
	nodeKeyType = regexp.MustCompile(`^(ssh-rsa|ssh-ed25519|ecdsa-sha2-nistp\d+|sk-.*@openssh\.com)$`)
	base64Word  = regexp.MustCompile(`AAAA[A-Za-z0-9+/]{28,}=*`)
)

// decodeKey is nil if blob is not a whole key.
func decodeKey(blob string) *publicKey {
	wire, err := base64.StdEncoding.Strict().DecodeString(blob)
	if err != nil {
		return nil
	}

	// x/crypto does not read DSA, and such a key must still be found to be revoked.
	var dsa struct {
		Type       string
		P, Q, G, Y []byte
	}
	if ssh.Unmarshal(wire, &dsa) == nil && dsa.Type == "ssh-dss" {
		sum := sha256.Sum256(wire)
		return &publicKey{dsa.Type, "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:]), "is a DSA key, which the nodes' sshd refuses"}
	}

	public, err := ssh.ParsePublicKey(wire)
	if err != nil {
		return nil
	}

	return &publicKey{public.Type(), ssh.FingerprintSHA256(public), unusable(public)}
}

func firstKey(line string) *publicKey {
	for _, blob := range base64Word.FindAllString(line, -1) {
		if public := decodeKey(blob); public != nil {
			return public
		}
	}
	return nil
}

func unusable(public ssh.PublicKey) string {
	if _, ok := public.(*ssh.Certificate); ok {
		return "is a certificate, which sshd does not look for here; list its CA's key with the cert-authority option"
	}
	if !nodeKeyType.MatchString(public.Type()) {
		return "is of a type that the nodes' sshd does not know; use Ed25519, ECDSA or RSA"
	}

	if c, ok := public.(ssh.CryptoPublicKey); ok {
		if r, ok := c.CryptoPublicKey().(*rsa.PublicKey); ok && r.N.BitLen() < 1024 {
			return "is an RSA key under 1024 bits, which sshd refuses"
		}
	}

	return ""
}
