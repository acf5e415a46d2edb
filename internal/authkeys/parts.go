package authkeys

import (
	"encoding/base64"

	"golang.org/x/crypto/ssh"
)

// Options returns the line's options as they are written, each like no-pty or from="10.0.0.0/8".
func (l Line) Options() []string {
	options, _ := cutOptions(l.Raw)
	if decodeKey(options) != nil || options == l.Type || options == "rsa-sha2-256" || options == "rsa-sha2-512" {
		return nil
	}

	var all []string
	for options != "" {
		var option string
		option, options = cutUnquoted(options, ",")
		all = append(all, option)
	}

	return all
}

// PublicKey returns the key in text that has the fingerprint. It returns nil if there is
// none, or if it is of a type that x/crypto cannot read.
func PublicKey(text, fingerprint string) ssh.PublicKey {
	for _, blob := range base64Word.FindAllString(text, -1) {
		wire, _ := base64.StdEncoding.DecodeString(blob) // what is not base64 is no key either
		if key, err := ssh.ParsePublicKey(wire); err == nil && ssh.FingerprintSHA256(key) == fingerprint {
			return key
		}
	}

	return nil
}
