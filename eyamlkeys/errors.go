package eyamlkeys

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrWrongKey means that no given key opens a value. The format cannot tell
	// that from damage to the encrypted bytes.
	ErrWrongKey = errors.New("eyamlkeys: wrong key, or altered value")
	// ErrMalformed means that a value is cut off, damaged or not an ENC[…] token.
	ErrMalformed = errors.New("eyamlkeys: malformed value")
	// ErrUnsupported means that a value uses another scheme, such as GPG, or an
	// algorithm or form that this package does not read.
	ErrUnsupported = errors.New("eyamlkeys: unsupported value")
	// ErrTooLarge means that a secret, value or document is past a limit in the
	// package comment.
	ErrTooLarge = errors.New("eyamlkeys: too large")
)

var (
	errNoKey         = errors.New("eyamlkeys: no private key given; get one from ParseKey or GenerateKey")
	errNoCertificate = errors.New("eyamlkeys: no certificate given; get one from ParseCertificate or Key.Certificate")
	errNotAPair      = errors.New("eyamlkeys: the private key and the certificate do not belong together")
)

// A DocumentError lists every token that stopped [Rotate] or [DecryptDocument].
// [errors.Is] looks at the cause of each.
type DocumentError struct {
	Tokens []Token // in order, each with its Err set
}

// Error names the line and hiera key of each token, grouped by cause.
func (e *DocumentError) Error() string {
	var causes []string
	places := map[string][]string{}
	for _, t := range e.Tokens {
		cause := strings.TrimPrefix(fmt.Sprint(t.Err), "eyamlkeys: ")
		if places[cause] == nil {
			causes = append(causes, cause)
		}

		place := fmt.Sprintf("line %d", t.Line)
		if t.Name != "" {
			place += fmt.Sprintf(" (%q)", t.Name)
		}

		places[cause] = append(places[cause], place)
	}

	for i, cause := range causes {
		causes[i] = strings.Join(places[cause], ", ") + ": " + cause
	}

	return fmt.Sprintf("eyamlkeys: cannot open %d of the document's values: %s", len(e.Tokens), strings.Join(causes, "; "))
}

// Unwrap returns the cause for each token.
func (e *DocumentError) Unwrap() []error {
	causes := make([]error, len(e.Tokens))
	for i, t := range e.Tokens {
		causes[i] = t.Err
	}
	return causes
}
