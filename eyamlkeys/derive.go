package eyamlkeys

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"time"
	"unicode/utf8"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
)

// CertificateOptions choose the identity of a derived certificate. The zero
// value gives that of [Key.Certificate].
type CertificateOptions struct {
	// Serial is 1 if nil. The certificates of eyaml 4 and 5 have 0.
	Serial *big.Int
	// CommonName, if set, makes the issuer and subject CN=CommonName. Bouncy
	// Castle 1.85, under Puppet Server, refuses an empty issuer.
	CommonName string
}

// Certificate returns the certificate with serial 1 and an empty issuer, the
// identity that eyaml 2.0.1 to 3.4 creates. The same key always gives the same
// bytes.
func (k *Key) Certificate() *Certificate {
	if !k.valid() {
		return nil
	}
	return k.certificate
}

// CertificateWith derives a certificate with another identity. The same key and
// options always give the same bytes.
func (k *Key) CertificateWith(o CertificateOptions) (*Certificate, error) {
	id := cms.Unnamed(big.NewInt(1))
	if o.Serial != nil {
		if o.Serial.Sign() < 0 || o.Serial.BitLen() > 160 {
			return nil, errors.New("eyamlkeys: the serial must not be negative or longer than 20 bytes")
		}
		id.Serial.Set(o.Serial)
	}

	if o.CommonName != "" {
		if !utf8.ValidString(o.CommonName) || utf8.RuneCountInString(o.CommonName) > 64 {
			return nil, errors.New("eyamlkeys: the common name must be UTF-8 text of at most 64 characters")
		}

		name, err := asn1.Marshal(pkix.RDNSequence{{{
			Type:  asn1.ObjectIdentifier{2, 5, 4, 3},
			Value: asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte(o.CommonName)}, // as OpenSSL encodes it
		}}})
		if err != nil {
			return nil, fmt.Errorf("eyamlkeys: encoding the issuer: %w", err)
		}

		id.Issuer = asn1.RawValue{FullBytes: name}
	}

	return k.derive(id)
}

// CertificateFor replaces a lost certificate: it derives one with the issuer
// and serial that value names, once k has opened the value. The result works
// wherever the original did, though its bytes differ.
func (k *Key) CertificateFor(value string) (*Certificate, error) {
	e, err := parseValue(value)
	if err != nil {
		return nil, err
	}

	_, id, err := k.open(e)
	if err != nil {
		return nil, err
	}

	return k.derive(id)
}

// CertificateForDocument is [Key.CertificateFor] with the first value in a
// hieradata file that k opens. If there is none, the error is [ErrWrongKey].
//
// Each try takes a millisecond or two. So in a file of over 1,000 values, k is
// tried only on the first and last 100 of each identity, and the error says so.
func (k *Key) CertificateForDocument(document []byte) (*Certificate, error) {
	if !k.valid() {
		return nil, errNoKey
	}

	d, err := readDocument(document)
	if err != nil {
		return nil, err
	}

	return d.certificateInUse(context.Background(), k, nil)
}

func (k *Key) derive(id cms.ID) (*Certificate, error) {
	if !k.valid() {
		return nil, errNoKey
	}

	private := k.private()
	der, err := selfSign(private, id)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: deriving the certificate: %w", err)
	}

	// A pointer into the private key would keep it reachable from a Certificate.
	public := private.PublicKey
	return &Certificate{public: &public, id: id, block: pem.Block{Type: "CERTIFICATE", Bytes: der}}, nil
}

var sha256WithRSA = pkix.AlgorithmIdentifier{
	Algorithm:  asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 11},
	Parameters: asn1.NullRawValue,
}

// selfSign encodes the certificate itself, because what x509.CreateCertificate
// writes may change with the Go version and with GODEBUG.
func selfSign(private *rsa.PrivateKey, id cms.ID) ([]byte, error) {
	publicKey, err := x509.MarshalPKIXPublicKey(&private.PublicKey)
	if err != nil {
		return nil, err
	}

	// A date from the clock would show as a change in every Terraform plan.
	validity, err := asn1.Marshal(struct{ NotBefore, NotAfter time.Time }{
		NotBefore: time.Unix(0, 0).UTC(),
		NotAfter:  time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	})
	if err != nil {
		return nil, err
	}

	body := certificateBody{
		Version:   2, // which is X.509 version 3
		Serial:    id.Serial,
		Algorithm: sha256WithRSA,
		Issuer:    id.Issuer,
		Validity:  asn1.RawValue{FullBytes: validity},
		Subject:   id.Issuer,
		PublicKey: asn1.RawValue{FullBytes: publicKey},
	}
	toSign, err := asn1.Marshal(body)
	if err != nil {
		return nil, err
	}

	digest := sha256.Sum256(toSign)
	signature, err := rsa.SignPKCS1v15(nil, private, crypto.SHA256, digest[:])
	if err != nil {
		return nil, err
	}

	return asn1.Marshal(signedCertificate{body, sha256WithRSA, asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}})
}
