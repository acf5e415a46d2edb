package eyamlkeys

import (
	"bytes"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
	"github.com/latchkey/latchkey/internal/keyfile"
	"github.com/latchkey/latchkey/internal/text"
)

// A Certificate is a public key with an [Identity], eyaml's
// public_key.pkcs7.pem. It encrypts, and holds nothing secret.
type Certificate struct {
	public *rsa.PublicKey
	id     cms.ID
	block  pem.Block
}

type signedCertificate struct {
	Body      certificateBody
	Algorithm pkix.AlgorithmIdentifier
	Signature asn1.BitString
}

// certificateBody stops before the extensions. crypto/x509 refuses certificates
// that eyaml uses, such as those with a negative serial.
type certificateBody struct {
	Version                              int `asn1:"optional,explicit,default:0,tag:0"`
	Serial                               *big.Int
	Algorithm                            pkix.AlgorithmIdentifier
	Issuer, Validity, Subject, PublicKey asn1.RawValue
}

// ParseCertificate reads the first certificate in a file, in any form that
// [ParseKey] takes. Like eyaml, it ignores the dates and the signature.
//
// A bare public key gets an empty issuer and serial 0, as it does in eyaml 4 and
// later. Older versions cannot read such a file.
func ParseCertificate(pem []byte) (*Certificate, error) {
	blocks, err := keyfile.Blocks(pem)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: certificate: %w", err)
	}

	for _, b := range blocks {
		if b.Type == "CERTIFICATE" || b.Type == "X509 CERTIFICATE" {
			return parseCertificateDER(b.Bytes)
		}
	}

	for _, b := range blocks {
		if b.Type == "PUBLIC KEY" || b.Type == "RSA PUBLIC KEY" {
			return parseBareKey(b.Bytes)
		}
	}

	if _, err := asn1.Unmarshal(pem, new(signedCertificate)); err == nil {
		return parseCertificateDER(bytes.Clone(pem))
	}

	return nil, errors.New("eyamlkeys: want a certificate, got " + describeNonCertificate(pem, blocks))
}

func describeNonCertificate(data []byte, blocks []*pem.Block) string {
	if _, err := keyfile.Private(data); err == nil {
		return "a private key; check whether the two files are swapped, or derive the certificate from the key"
	}

	content := strings.TrimSpace(string(text.Decode(data)))
	looksLikePath := len(content) < 256 && !strings.Contains(content, "\n") && strings.ContainsAny(content, `./\`)

	switch {
	case len(blocks) > 0 && strings.HasSuffix(blocks[0].Type, "CERTIFICATE REQUEST"):
		return "a certificate request, which eyaml cannot use; derive the certificate from the private key, " +
			"or run: openssl req -new -x509 -key KEY -subj / -set_serial 1"
	case content == "":
		return "empty input"
	case strings.HasPrefix(content, "ssh-") || strings.HasPrefix(content, "ecdsa-"):
		return "an SSH public key; use public_key.pkcs7.pem, or derive the certificate from the private key"
	case len(blocks) == 0 && looksLikePath:
		return "what looks like a path; pass the file's content"
	}

	return "input without a BEGIN CERTIFICATE block; use public_key.pkcs7.pem"
}

func parseCertificateDER(der []byte) (*Certificate, error) {
	var parsed signedCertificate
	_, err := asn1.Unmarshal(der, &parsed)
	id := cms.ID{Issuer: parsed.Body.Issuer, Serial: parsed.Body.Serial}
	if err != nil || !id.Valid() {
		return nil, errors.New("eyamlkeys: the certificate is damaged; copy it again, or derive it from the private key")
	}

	public, err := parsePublicKey("certificate's key", parsed.Body.PublicKey.FullBytes)
	if err != nil {
		return nil, err
	}

	return &Certificate{public: public, id: id, block: pem.Block{Type: "CERTIFICATE", Bytes: der}}, nil
}

func parseBareKey(der []byte) (*Certificate, error) {
	// No eyaml reads PKCS #1 public keys, so PEM must not hand one back.
	if public, err := x509.ParsePKCS1PublicKey(der); err == nil {
		der, _ = x509.MarshalPKIXPublicKey(public) // cannot fail for RSA
	}

	public, err := parsePublicKey("public key", der)
	if err != nil {
		return nil, err
	}

	id := cms.Unnamed(new(big.Int))
	return &Certificate{public: public, id: id, block: pem.Block{Type: "PUBLIC KEY", Bytes: der}}, nil
}

func parsePublicKey(subject string, der []byte) (*rsa.PublicKey, error) {
	public, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: the %s is damaged or not RSA, which eyaml needs", subject)
	}
	return usableRSA(subject, public)
}

func (c *Certificate) valid() bool { return c != nil && c.public != nil }

// PEM returns the file for eyaml's pkcs7_public_key setting. A Certificate
// parsed from a bare public key gives that key back.
func (c *Certificate) PEM() []byte {
	if !c.valid() {
		return nil
	}
	return pem.EncodeToMemory(&c.block)
}

// Identity returns the issuer and serial that values made with c will name.
func (c *Certificate) Identity() Identity {
	if !c.valid() {
		return Identity{}
	}
	return identityOf(c.id)
}

// String gives the key's size and fingerprint, as [Key.String] does, and the identity.
func (c *Certificate) String() string {
	if !c.valid() {
		return "no certificate"
	}
	return c.describeKey() + ", " + c.Identity().String()
}

func (c *Certificate) describeKey() string {
	der, _ := x509.MarshalPKIXPublicKey(c.public) // cannot fail for RSA
	sum := sha256.Sum256(der)
	return fmt.Sprintf("RSA-%d SHA256:%s", c.public.N.BitLen(), base64.RawStdEncoding.EncodeToString(sum[:]))
}
