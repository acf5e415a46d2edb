package keyfile

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
)

var (
	sshPublicKey = regexp.MustCompile(`(ssh|ecdsa|sk|rsa)-\S+\s+AAAA|---- BEGIN SSH2 PUBLIC KEY`)
	filePath     = regexp.MustCompile(`^([~./\\]|[A-Za-z]:[\\/]|\$|id_).{0,250}$|^.{1,250}\.(pem|key|pub|ppk)$`)

	errPublicKey = errors.New("this is a public key; pass the private key, usually the file without .pub or public in its name")
	errDSA       = errors.New("this is a DSA key, which signs with SHA-1 only; make a new key of another type")
)

// Private returns the one private key block in data, encrypted or not. If there
// is none, the error says what data is instead.
func Private(data []byte) (*pem.Block, error) {
	blocks, err := Blocks(data)
	if err != nil {
		return nil, err
	}

	var found *pem.Block
	for _, b := range blocks {
		if !strings.HasSuffix(b.Type, "PRIVATE KEY") {
			continue
		}
		if found != nil && !bytes.Equal(found.Bytes, b.Bytes) {
			return nil, errors.New("the input holds more than one private key; pass one at a time")
		}
		found = b
	}

	switch {
	case found != nil && found.Type == "DSA PRIVATE KEY":
		return nil, errDSA
	case found != nil:
		return found, nil
	case len(blocks) > 0:
		return nil, notPrivate(blocks[0].Type)
	}

	content := unwrap(data)
	if _, err := ParseDER([]byte(content)); err == nil {
		return &pem.Block{Type: "PRIVATE KEY", Bytes: []byte(content)}, nil
	}

	return nil, notPEM(trim(string(text.Decode(data))), content)
}

func notPrivate(label string) error {
	switch {
	case strings.HasSuffix(label, "PUBLIC KEY"):
		return errPublicKey
	case strings.HasSuffix(label, "CERTIFICATE REQUEST"):
		return errors.New("this is a certificate request; pass the private key that it was made with")
	case strings.HasSuffix(label, "CERTIFICATE"):
		return errors.New("this is a certificate; pass its private key")
	}
	return errors.New("the input is PEM but holds no PRIVATE KEY block; pass the private key's file")
}

func notPEM(given, content string) error {
	switch {
	case given == "":
		return errors.New("the key is empty; check the variable or file that should hold it")
	case strings.Contains(content, "PuTTY-User-Key-File"):
		return errors.New("this is a PuTTY key; convert it with `puttygen KEY.ppk -O private-openssh -o KEY`")
	case strings.Contains(content, "BEGIN SSH2 ENCRYPTED PRIVATE KEY"):
		return errors.New("this is an ssh.com key; convert it with `ssh-keygen -i -f KEY`")
	case sshPublicKey.MatchString(content):
		return errPublicKey
	case strings.Contains(content, "PRIVATE KEY"), strings.HasPrefix(content, "openssh-key-v1"):
		return errors.New("the key is cut off, or its BEGIN line is missing or altered; copy the whole file")
	case filePath.MatchString(given):
		return errors.New("this looks like a file's path; read the file and pass its contents")
	}
	return errors.New("no private key found; pass the contents of a file with a BEGIN ... PRIVATE KEY line")
}

// Encrypted reports whether b is encrypted PKCS#8 or the older encrypted PEM.
func Encrypted(b *pem.Block) bool {
	return b.Type == "ENCRYPTED PRIVATE KEY" || b.Headers["DEK-Info"] != ""
}

// Object identifiers as DER writes them, to name keys that crypto/x509 refuses.
const (
	oidDSA        = "\x06\x07\x2a\x86\x48\xce\x38\x04\x01"
	oidPrimeField = "\x06\x07\x2a\x86\x48\xce\x3d\x01\x01"
)

// ParseDER reads an unencrypted PKCS#1, SEC1 or PKCS#8 key. It goes by content,
// because people who repair a key by hand often give it the wrong label.
func ParseDER(der []byte) (crypto.Signer, error) {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}

	key, _ := x509.ParsePKCS8PrivateKey(der)
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}

	switch {
	case bytes.Contains(der, []byte(oidDSA)):
		return nil, errDSA
	case bytes.Contains(der, []byte(oidPrimeField)):
		return nil, errors.New("this EC key spells out its curve; name it with `openssl ec -in KEY -param_enc named_curve`")
	}

	return nil, errors.New("the key is damaged or cut off, or is not RSA, ECDSA on a NIST curve or Ed25519; copy the file again or make a new key")
}
