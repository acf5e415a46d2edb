package cms

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
)

var (
	oidData      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidEnveloped = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 3}
	oidRSA       = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 1}
)

type contentCipher struct {
	name      string
	oid       asn1.ObjectIdentifier
	blockSize int
}

var (
	aes256    = &contentCipher{"AES-256-CBC", asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 42}, 16}
	aes192    = &contentCipher{"AES-192-CBC", asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 22}, 16}
	aes128    = &contentCipher{"AES-128-CBC", asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 2}, 16}
	tripleDES = &contentCipher{"DES-EDE3-CBC", asn1.ObjectIdentifier{1, 2, 840, 113549, 3, 7}, 8}
	singleDES = &contentCipher{"DES-CBC", asn1.ObjectIdentifier{1, 3, 14, 3, 2, 7}, 8}
	ciphers   = []*contentCipher{aes256, aes192, aes128, tripleDES, singleDES}
)

// An Envelope is a PKCS #7 EnvelopedData whose shape has been checked.
type Envelope struct {
	recipients     []recipient // at least one
	foreign        int         // further recipients, of kinds that eyaml cannot read
	cipher         *contentCipher
	iv, ciphertext []byte
}

type recipient struct {
	id         ID
	wrappedKey []byte
}

// Parse reads an envelope. It ignores bytes after the envelope, as eyaml does.
func Parse(ber []byte) (*Envelope, *Error) {
	var err *Error
	top := berReader{rest: ber, err: &err}
	info := top.enter(tagSequence)
	if !readOID(&info).Equal(oidEnveloped) {
		info.fail(&Error{Unsupported, "it is not PKCS #7 encrypted data"})
	}

	explicit := info.enter(tagContext0 | constructed)
	data := explicit.enter(tagSequence)
	data.enter(tagInteger)

	e := new(Envelope)
	for set := data.enter(tagSet); set.more(); {
		if len(e.recipients)+e.foreign == maxRecipients {
			set.fail(&Error{TooLarge, fmt.Sprintf("the value has more than %d recipients", maxRecipients)})
		} else if r, ok := readRecipient(&set); ok {
			e.recipients = append(e.recipients, r)
		} else {
			e.foreign++
		}
	}

	if len(e.recipients) == 0 {
		data.fail(&Error{Unsupported, "no recipient has an issuer, a serial and RSA PKCS #1 v1.5, as eyaml requires; " +
			"for RSA-OAEP or a key id, use openssl cms -decrypt"})
	}

	content := data.enter(tagSequence)
	readOID(&content)
	algorithm := content.enter(tagSequence)
	oid := readOID(&algorithm)
	known := slices.IndexFunc(ciphers, func(c *contentCipher) bool { return c.oid.Equal(oid) })
	if known < 0 {
		content.fail(&Error{Unsupported, "its cipher is not AES, DES or 3DES in CBC mode; try openssl cms -decrypt"})
	}

	e.iv = algorithm.octets(tagOctetString, nil)
	e.ciphertext = content.octets(tagContext0, nil)
	if err != nil {
		return nil, err
	}

	e.cipher = ciphers[known]
	if size := e.cipher.blockSize; len(e.iv) != size || len(e.ciphertext) == 0 || len(e.ciphertext)%size != 0 {
		return nil, errDamaged
	}

	return e, nil
}

func readOID(r *berReader) asn1.ObjectIdentifier {
	var oid asn1.ObjectIdentifier
	if der := r.whole(tagOID); len(der) > 64 {
		r.fail(errDamaged)
	} else if _, err := asn1.Unmarshal(der, &oid); err != nil {
		r.fail(errDamaged)
	}
	return oid
}

// readRecipient consumes a recipient, and reports whether it is of eyaml's kind.
func readRecipient(set *berReader) (r recipient, ok bool) {
	if !set.at(tagSequence) {
		set.next()
		return r, false
	}

	info := set.next()
	info.enter(tagInteger)
	if info.at(tagContext0) {
		return r, false
	}

	id := info.enter(tagSequence)
	r.id.Issuer.FullBytes = slices.Clone(id.whole(tagSequence))
	if _, err := asn1.Unmarshal(id.whole(tagInteger), &r.id.Serial); err != nil || !r.id.Valid() {
		id.fail(errDamaged)
	}

	algorithm := info.enter(tagSequence)
	ok = readOID(&algorithm).Equal(oidRSA)
	r.wrappedKey = info.octets(tagOctetString, nil)
	return r, ok
}

// marshalEnvelope writes DER with one recipient, field for field as eyaml does.
func marshalEnvelope(r recipient, c *contentCipher, iv, ciphertext []byte) ([]byte, error) {
	type recipientInfo struct {
		Version   int
		ID        ID
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}
	type encryptedContent struct {
		Type       asn1.ObjectIdentifier
		Algorithm  pkix.AlgorithmIdentifier
		Ciphertext []byte `asn1:"tag:0"`
	}
	type envelopedData struct {
		Version    int
		Recipients []recipientInfo `asn1:"set"`
		Content    encryptedContent
	}
	type contentInfo struct {
		Type asn1.ObjectIdentifier
		Data envelopedData `asn1:"explicit,tag:0"`
	}
	wrap := pkix.AlgorithmIdentifier{Algorithm: oidRSA, Parameters: asn1.NullRawValue}
	cipher := pkix.AlgorithmIdentifier{Algorithm: c.oid, Parameters: asn1.RawValue{Tag: asn1.TagOctetString, Bytes: iv}}
	return asn1.Marshal(contentInfo{oidEnveloped, envelopedData{
		Recipients: []recipientInfo{{ID: r.id, Algorithm: wrap, Key: r.wrappedKey}},
		Content:    encryptedContent{oidData, cipher, ciphertext},
	}})
}

// Cipher names the content's cipher as OpenSSL does, such as "AES-256-CBC".
func (e *Envelope) Cipher() string { return e.cipher.name }

// Weak reports whether the named cipher is DES or 3DES.
func Weak(cipher string) bool { return cipher == singleDES.name || cipher == tripleDES.name }

// Recipients lists those of eyaml's kind. There is at least one.
func (e *Envelope) Recipients() []ID {
	ids := make([]ID, len(e.recipients))
	for i, r := range e.recipients {
		ids[i] = r.id
	}
	return ids
}

// SealedFor reports whether e is what [Seal] would write for id, provided that
// the right key opens it. With a second recipient, a retired key might still open it.
func (e *Envelope) SealedFor(id ID) bool {
	return e.cipher == aes256 && len(e.recipients) == 1 && e.foreign == 0 && e.recipients[0].id.equal(id)
}
