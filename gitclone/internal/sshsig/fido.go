package sshsig

import (
	"crypto/sha256"
	"errors"
	"slices"

	"golang.org/x/crypto/ssh"
)

// verify checks a signature of data. For a FIDO key x/crypto insists that the key was
// touched, which is a rule for logins. ssh-keygen -Y verify does not, and neither do we.
func verify(key ssh.PublicKey, data []byte, signature *ssh.Signature) error {
	if certificate, ok := key.(*ssh.Certificate); ok {
		key = certificate.Key
	}

	if key.Type() == ssh.KeyAlgoSKED25519 || key.Type() == ssh.KeyAlgoSKECDSA256 {
		return verifyFIDO(key, data, signature)
	}

	return key.Verify(data, signature)
}

// verifyFIDO follows OpenSSH's PROTOCOL.u2f: an ordinary key signs the hash of the
// application, the flags, a counter and the hash of the data.
func verifyFIDO(key ssh.PublicKey, data []byte, signature *ssh.Signature) error {
	const flagsAndCounter = 5
	if signature.Format != key.Type() || len(signature.Rest) != flagsAndCounter {
		return errors.New("the signature is not one of a FIDO key")
	}

	plainKey, err := ssh.NewPublicKey(key.(ssh.CryptoPublicKey).CryptoPublicKey())
	if err != nil {
		return err
	}

	application, err := lastString(key.Marshal())
	if err != nil {
		return err
	}

	applicationHash := sha256.Sum256([]byte(application))
	dataHash := sha256.Sum256(data)
	signed := slices.Concat(applicationHash[:], signature.Rest, dataHash[:])

	return plainKey.Verify(signed, &ssh.Signature{Format: plainKey.Type(), Blob: signature.Blob})
}

// lastString returns the last of the SSH strings in blob. In a FIDO key that is the application.
func lastString(blob []byte) (string, error) {
	for {
		var next struct {
			Value string
			Rest  []byte `ssh:"rest"`
		}
		if err := ssh.Unmarshal(blob, &next); err != nil {
			return "", err
		}

		if len(next.Rest) == 0 {
			return next.Value, nil
		}

		blob = next.Rest
	}
}
