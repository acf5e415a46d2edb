package eyamlkeys

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"math/big"
)

// An Identity is the issuer and serial by which a value names its certificate.
// It says nothing about the key: most eyaml certificates share one of two
// identities. Up to version 4.0, eyaml opens a value only if the server's
// certificate has the value's identity. Identities are comparable.
type Identity struct {
	Issuer string // as in "CN=eyaml"; eyaml's own certificates leave it empty
	Serial string // in decimal
}

// String describes the identity for people.
func (id Identity) String() string {
	if id.Issuer == "" {
		return "empty issuer, serial " + id.Serial
	}
	return fmt.Sprintf("issuer %q, serial %s", id.Issuer, id.Serial)
}

// issuerAndSerial is an identity as encoded. The issuer is copied and never
// rebuilt, because some servers compare its bytes.
type issuerAndSerial struct {
	Issuer asn1.RawValue
	Serial *big.Int
}

var emptyIssuer = asn1.RawValue{FullBytes: []byte{tagSequence, 0}}

// valid also bounds the size, far above any real identity, as printing a huge
// serial in decimal is slow.
func (id issuerAndSerial) valid() bool {
	if len(id.Issuer.FullBytes) > 4096 || id.Serial.BitLen() > 1024 {
		return false
	}
	_, err := asn1.Unmarshal(id.Issuer.FullBytes, new(pkix.RDNSequence))
	return err == nil
}

func (id issuerAndSerial) equal(other issuerAndSerial) bool {
	return bytes.Equal(id.Issuer.FullBytes, other.Issuer.FullBytes) && id.Serial.Cmp(other.Serial) == 0
}

func (id issuerAndSerial) identity() Identity {
	var name pkix.RDNSequence
	_, _ = asn1.Unmarshal(id.Issuer.FullBytes, &name) // valid has parsed it before
	return Identity{Issuer: name.String(), Serial: id.Serial.String()}
}
