package cms

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
)

// An ID is the issuer and serial that name a recipient. The issuer is copied and never
// rebuilt, because some servers compare its bytes.
type ID struct {
	Issuer asn1.RawValue
	Serial *big.Int
}

// Unnamed is the ID with an empty issuer, as eyaml's own certificates have.
func Unnamed(serial *big.Int) ID {
	return ID{asn1.RawValue{FullBytes: []byte{tagSequence, 0}}, serial}
}

// Valid reports whether the issuer is a name. It also bounds the size, far above
// any real ID, as printing a huge serial in decimal is slow.
func (id ID) Valid() bool {
	if len(id.Issuer.FullBytes) > 4096 || id.Serial.BitLen() > 1024 {
		return false
	}
	_, err := asn1.Unmarshal(id.Issuer.FullBytes, new(pkix.RDNSequence))
	return err == nil
}

func (id ID) equal(other ID) bool {
	return bytes.Equal(id.Issuer.FullBytes, other.Issuer.FullBytes) && id.Serial.Cmp(other.Serial) == 0
}

// IssuerName is the issuer as in "CN=eyaml".
func (id ID) IssuerName() string {
	var name pkix.RDNSequence
	_, _ = asn1.Unmarshal(id.Issuer.FullBytes, &name) // Valid has parsed it before
	return name.String()
}
