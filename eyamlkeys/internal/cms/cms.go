// Package cms reads and writes the PKCS #7 envelope that a hiera-eyaml value
// holds: content under a CBC cipher, whose key is wrapped with RSA.
//
// [Seal] makes an envelope. [Parse] checks the shape of one, in DER or BER, and
// [Envelope.Open] decrypts it.
package cms

const (
	maxRecipients = 100
	maxBERDepth   = 16
	maxLength     = 1 << 30 // of one element, far past any input
)

// A Fault is a kind of [Error].
type Fault int

// The faults.
const (
	Malformed Fault = iota
	Unsupported
	TooLarge
)

// An Error says why an envelope cannot be read.
type Error struct {
	Fault  Fault
	Reason string
}

func (e *Error) Error() string { return e.Reason }
