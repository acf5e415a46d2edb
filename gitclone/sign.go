package gitclone

import (
	"crypto/rand"
	"crypto/sha512"
	"encoding/pem"
	"io"

	"golang.org/x/crypto/ssh"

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
		digest := sha512.New()
		if _, err := io.Copy(digest, commit); err != nil {
			return nil, err
		}
		// The layout is that of OpenSSH's PROTOCOL.sshsig.
		type fields struct {
			Namespace, Reserved, Hash string
			Value                     []byte
		}
		const magic = "SSHSIG"
		signature, err := signer.Sign(rand.Reader, append([]byte(magic), ssh.Marshal(fields{"git", "", "sha512", digest.Sum(nil)})...))
		if err != nil {
			return nil, err
		}
		blob := append([]byte(magic), ssh.Marshal(struct {
			Version uint32
			Key     []byte
			Rest    []byte `ssh:"rest"`
		}{1, signer.PublicKey().Marshal(), ssh.Marshal(fields{"git", "", "sha512", ssh.Marshal(signature)})})...)
		return pem.EncodeToMemory(&pem.Block{Type: "SSH SIGNATURE", Bytes: blob}), nil
	}
}
