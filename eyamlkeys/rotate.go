package eyamlkeys

import (
	"context"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// RotateOptions name the keys for [Rotate].
type RotateOptions struct {
	// From holds the old keys. Add the new key too, and tokens that are already
	// right for To stay as they are, so that a second run changes nothing.
	From []*Key
	// To is the new certificate.
	To *Certificate
}

// Rotate encrypts each PKCS7 token of a document again, for o.To, on all cores.
// Every plaintext, and every byte outside the tokens, stays the same. A wrapped
// token keeps its line breaks and indentation.
//
// It is all or nothing: if a token in a value is damaged or no key opens it, the
// error is a [*DocumentError] that lists each such token, and no document is
// returned.
//
// A token in a comment is rotated if a key opens it, so that it outlives the old
// key, and is skipped otherwise. Tokens of other schemes, placeholders, tokens in
// mapping keys and any DEC::PKCS7[…]! that "eyaml edit" left behind are skipped.
// Read [Report.Skipped] before destroying the old key.
//
// A token that the new key opens is still renewed if it names another identity
// than o.To, has a second recipient, or is not AES-256-CBC.
//
// A document that is not valid YAML, such as a template, is taken as plain text
// in which lines that start with # are comments.
func Rotate(ctx context.Context, document []byte, o RotateOptions) ([]byte, Report, error) {
	if err := checkKeys(o.From); err != nil {
		return nil, Report{}, err
	}
	if !o.To.valid() {
		return nil, Report{}, errNoCertificate
	}

	d, err := readDocument(document)
	if err != nil {
		return nil, Report{}, err
	}

	d.skip(InKey)

	// The YAML trees are as large as the text, and no longer needed.
	d.roots = nil
	for _, t := range d.tokens {
		t.scalar = nil
	}

	renewed := make([]string, len(d.tokens))
	err = d.decryptAll(ctx, o.From, func(i int, plaintext []byte, key *Key) error {
		t := d.tokens[i]
		if key.Matches(o.To) && t.envelope.SealedFor(o.To.id) {
			return nil
		}

		token, err := o.To.seal(plaintext)
		if err == nil {
			renewed[i] = wrapLike(d.text[t.start:t.end], t.headLength, t.style, token)
		}

		return err
	})
	if err != nil {
		return nil, Report{}, err
	}

	var report Report
	edits := make([]yamlsrc.Edit, 0, len(d.tokens))
	for i, t := range d.tokens {
		switch {
		case t.Err != nil:
			report.Skipped = append(report.Skipped, t.Token)
		case renewed[i] == "":
			report.Kept = append(report.Kept, t.Token)
		default:
			if report.Changed == nil {
				report.Changed = make([]Token, 0, len(d.tokens)-i)
			}
			report.Changed = append(report.Changed, t.Token)
			edits = append(edits, yamlsrc.Edit{Start: t.start, End: t.end, Text: renewed[i]})
		}
	}

	return d.encoding.Restore(yamlsrc.Splice(d.text, edits...)), report, nil
}
