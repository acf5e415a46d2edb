package gitclone

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone/internal/sshsig"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx"
)

// SignSSH returns a [Change.Sign] that signs with an SSH key, as git does with
// gpg.format=ssh. RSA keys sign with SHA-2.
func SignSSH(key ssh.Signer) func(commit io.Reader) ([]byte, error) {
	return func(commit io.Reader) ([]byte, error) {
		signer, err := sshx.Pin(key)
		if err != nil {
			return nil, err
		}
		return sshsig.Sign(signer, commit)
	}
}

// VerifySSH checks the SSH signature of a commit or a tag, as git verify-commit does,
// and returns the one of the allowed keys that made it. The first two arguments are
// those fields of [Details]. Any error means that the object is not to be trusted.
//
// A signature made with a certificate passes only if that very certificate is allowed.
// One made with SHA-1 gives [sshx.ErrSHA1Only].
func VerifySSH(signed []byte, signature string, allowed ...ssh.PublicKey) (ssh.PublicKey, error) {
	key, err := sshsig.Verify(signed, signature)
	if errors.Is(err, sshsig.ErrSHA1) {
		err = errs.Mark(sshx.ErrSHA1Only, err)
	}
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}

	for _, candidate := range allowed {
		if candidate != nil && bytes.Equal(candidate.Marshal(), key.Marshal()) {
			return candidate, nil
		}
	}

	return nil, fmt.Errorf("gitclone: the signature is by the key %s, which is not among those allowed", ssh.FingerprintSHA256(key))
}
