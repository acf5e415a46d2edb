package eyamlkeys

import (
	"fmt"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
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

func identityOf(id cms.ID) Identity {
	return Identity{Issuer: id.IssuerName(), Serial: id.Serial.String()}
}
