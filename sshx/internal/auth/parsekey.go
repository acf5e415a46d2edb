package auth

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/keyfile"
)

const (
	maxPBKDF2Rounds = 10_000_000
	maxScryptBytes  = 256 << 20
)

// ErrPassphrase means that a key's passphrase is missing or wrong.
var ErrPassphrase = errors.New("missing or wrong passphrase")

var (
	errNoPassphrase    = errs.Newf(ErrPassphrase, "the key is encrypted and no passphrase was given")
	errWrongPassphrase = errs.Newf(ErrPassphrase, "wrong passphrase for the key")
	errDamagedKey      = errors.New("the key is damaged or cut off; copy the file again")

	algorithmName = regexp.MustCompile(`^[a-z0-9@.-]{1,64}$`)
)

// ParseSigner reads a private key file, as sshx.ParseSigner describes.
func ParseSigner(key, passphrase []byte) (*Signer, error) {
	block, err := keyfile.Private(key)
	if err != nil {
		return nil, err
	}

	signer, err := openBlock(block, passphrase)
	if err != nil {
		return nil, err
	}

	return Pin(signer)
}

func openBlock(block *pem.Block, passphrase []byte) (ssh.Signer, error) {
	switch {
	case block.Type == "OPENSSH PRIVATE KEY":
		return openOpenSSH(block, passphrase)
	case !keyfile.Encrypted(block):
		return openDER(block.Bytes)
	case len(passphrase) == 0:
		return nil, errNoPassphrase
	case block.Type == "ENCRYPTED PRIVATE KEY":
		return openPKCS8(block.Bytes, passphrase)
	}
	return openEncryptedPEM(block, passphrase)
}

func openDER(der []byte) (ssh.Signer, error) {
	key, err := keyfile.ParseDER(der)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromSigner(key)
}

func openEncryptedPEM(block *pem.Block, passphrase []byte) (ssh.Signer, error) {
	der, err := x509.DecryptPEMBlock(block, passphrase) //nolint:staticcheck // weak, but users hold such files
	if err != nil && !errors.Is(err, x509.IncorrectPasswordError) {
		return nil, unsupportedEncryption("this PEM cipher")
	}

	// The padding check alone lets one wrong passphrase in 256 through.
	rest, err := asn1.Unmarshal(der, new(asn1.RawValue))
	if err != nil || len(rest) > 0 {
		return nil, errWrongPassphrase
	}

	return openDER(der)
}

func unsupportedEncryption(what string) error {
	return fmt.Errorf("the key is damaged or encrypted with %s, which is not supported; encrypt it again with `ssh-keygen -p -Z aes256-ctr -f KEY`", what)
}

// An openSSHFile is the clear part of a key file in OpenSSH's format.
type openSSHFile struct {
	Cipher, KDF, KDFOptions string
	Count                   uint32
	Public, Private         []byte
	Tag                     []byte `ssh:"rest"`
}

func parseOpenSSH(block *pem.Block) (openSSHFile, error) {
	var file openSSHFile
	body, hasMagic := bytes.CutPrefix(block.Bytes, []byte("openssh-key-v1\x00"))
	if !hasMagic || ssh.Unmarshal(body, &file) != nil || !algorithmName.MatchString(file.Cipher) {
		return openSSHFile{}, errDamagedKey
	}
	return file, nil
}

// PublicKeyOfPrivate returns the public key that a file in OpenSSH's format shows without
// its passphrase. It returns nil for any other file.
func PublicKeyOfPrivate(key []byte) ssh.PublicKey {
	block, err := keyfile.Private(key)
	if err != nil {
		return nil
	}

	file, err := parseOpenSSH(block)
	if err != nil {
		return nil
	}

	public, err := ssh.ParsePublicKey(file.Public)
	if err != nil {
		return nil
	}

	return public
}

func openOpenSSH(block *pem.Block, passphrase []byte) (ssh.Signer, error) {
	file, err := parseOpenSSH(block)
	if err != nil {
		return nil, err
	}

	var public struct {
		Type string
		Rest []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(file.Public, &public) != nil || !algorithmName.MatchString(public.Type) {
		return nil, errDamagedKey
	}

	switch {
	case public.Type == "ssh-dss":
		return nil, errors.New("this is a DSA key, which signs with SHA-1 only; make a new key of another type")
	case strings.HasPrefix(public.Type, "sk-"):
		return nil, errors.New("this is the handle of a FIDO security key; add it to ssh-agent and use AgentSigners")
	}

	if _, err := ssh.ParsePublicKey(file.Public); err != nil {
		return nil, fmt.Errorf("this %s key is damaged, or of a type or size that is not supported; use RSA, ECDSA or Ed25519", public.Type)
	}

	var signer ssh.Signer
	clean := pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})
	switch {
	case file.Cipher == "none":
		signer, err = ssh.ParsePrivateKey(clean)
	case file.Cipher != "aes256-ctr" && file.Cipher != "aes256-cbc":
		return nil, unsupportedEncryption(file.Cipher)
	case len(passphrase) == 0:
		return nil, errNoPassphrase
	default:
		signer, err = ssh.ParsePrivateKeyWithPassphrase(clean, passphrase)
	}

	switch {
	case errors.Is(err, x509.IncorrectPasswordError):
		return nil, errWrongPassphrase
	case err != nil && strings.Contains(err.Error(), "bcrypt KDF rounds"):
		return nil, unsupportedEncryption("more than 2,048 bcrypt rounds")
	case err != nil || !bytes.Equal(signer.PublicKey().Marshal(), file.Public):
		return nil, errDamagedKey
	}

	return signer, nil
}

func openPKCS8(der, passphrase []byte) (signer ssh.Signer, err error) {
	if err := checkPKCS8Cost(der); err != nil {
		return nil, err
	}
	// The library panics on an IV or a ciphertext of the wrong length.
	defer func() {
		if recover() != nil {
			signer = nil
			err = errDamagedKey
		}
	}()

	key, _, err := pkcs8.ParsePrivateKey(der, passphrase)
	switch {
	case err == nil:
		return ssh.NewSignerFromKey(key)
	case strings.Contains(err.Error(), "incorrect password"):
		return nil, fmt.Errorf("%w, or it is a DSA key or an EC key that has explicit curve parameters, which look the same from here", errWrongPassphrase)
	}

	return nil, unsupportedEncryption("this PKCS#8 cipher or hash")
}

// checkPKCS8Cost keeps a file from asking for hours of work or all our memory.
func checkPKCS8Cost(der []byte) error {
	var file struct{ Scheme pkix.AlgorithmIdentifier }
	var pbes2 struct{ KDF pkix.AlgorithmIdentifier }

	// PBKDF2 has its rounds and an optional key length here; scrypt has N, r and p.
	var cost struct {
		Salt []byte
		N    int64
		R, P int64 `asn1:"optional"`
	}
	if _, err := asn1.Unmarshal(der, &file); err != nil {
		return errDamagedKey
	}
	if _, err := asn1.Unmarshal(file.Scheme.Parameters.FullBytes, &pbes2); err != nil {
		return unsupportedEncryption("a PKCS#8 scheme older than PBES2")
	}
	if _, err := asn1.Unmarshal(pbes2.KDF.Parameters.FullBytes, &cost); err != nil {
		return errDamagedKey
	}

	scryptBytes := 128 * float64(cost.N) * float64(cost.R) * float64(cost.P)
	if cost.N > maxPBKDF2Rounds || scryptBytes > maxScryptBytes {
		return unsupportedEncryption("more than 10 million PBKDF2 rounds or 256 MiB of scrypt work")
	}

	return nil
}
