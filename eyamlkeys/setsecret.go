package eyamlkeys

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// SetOptions name the keys for [SetSecret] and [SetSecrets]. At least one must be set.
type SetOptions struct {
	// To is the certificate to encrypt for. If nil, it is that of
	// [Key.CertificateForDocument], or [Key.Certificate] for a document without
	// secrets. If To is nil and Key opens none of the document's secrets, the error
	// matches [ErrWrongKey].
	To *Certificate
	// Key is the private key. With it, a value that already holds the secret for
	// To stays as it is. Without it, every call changes the document.
	Key *Key
}

// SetSecret returns document with secret encrypted under the hiera key name. The
// document may be empty. Every other byte stays.
//
// The name means what it means to "puppet lookup". Dots step into mappings and
// lists, as in db.users.0.password, and quotes make a dot literal, as in
// hosts."web.example.com". Missing keys and mappings are created, but list items
// are not. If a value or a mapping has an anchor, its aliases get the secret too.
//
// SetSecret refuses to replace a list or a mapping, to go through an alias, and
// to hide a mapping that << brings in. It also refuses a key that is set twice,
// and a name whose dots could belong to a key in the document.
//
// A Puppet lookup returns exactly secret: one that ends in a newline is written
// as a block, and %{ is escaped as for [EncryptOptions.Verbatim]. For the same
// reason UTF-16 becomes UTF-8, and a byte order mark that would make Puppet
// misread the file is dropped.
func SetSecret(document []byte, name string, secret []byte, o SetOptions) (out []byte, changed bool, err error) {
	out, names, err := SetSecrets(context.Background(), document, map[string][]byte{name: secret}, o)
	return out, len(names) > 0, err
}

// SetSecrets is [SetSecret] for many hiera keys at once, on all cores. Its time
// grows with the size of the document plus the number of secrets, not their product.
//
// It is all or nothing: after an error, no document is returned. Keys that the
// document lacks are added in sorted order. The names that changed are sorted too,
// and if there are none, the result equals document.
func SetSecrets(ctx context.Context, document []byte, secrets map[string][]byte, o SetOptions) (out []byte, changed []string, err error) {
	if err := o.check(); err != nil {
		return nil, nil, err
	}

	settings, err := parseSettings(secrets)
	if err != nil {
		return nil, nil, err
	}

	d, err := readDocument(document)
	if err != nil {
		return nil, nil, err
	}

	editor, err := d.editor()
	if err != nil {
		return nil, nil, err
	}
	if err := findOldValues(editor, settings); err != nil {
		return nil, nil, err
	}

	o.To, err = o.recipient(ctx, d, settings)
	if err != nil {
		return nil, nil, err
	}
	if err := markUpToDate(ctx, settings, o); err != nil {
		return nil, nil, err
	}

	assignments, err := encryptSettings(ctx, settings, o.To)
	if err != nil {
		return nil, nil, err
	}

	text, err := editor.Set(assignments)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, nil, fmt.Errorf("eyamlkeys: %w", err)
	}

	// This comes late so that a bad document is an error even with nothing to set.
	if len(settings) == 0 {
		return bytes.Clone(document), nil, nil
	}

	out = d.encodeForPuppet(text)
	if len(out) > maxText {
		return nil, nil, errDocumentFull
	}
	if err := checkNodes(out); err != nil {
		return nil, nil, err
	}

	// Re-encoding a file that Puppet could not read makes every secret readable, so all count as changed.
	onlyReencoded := len(assignments) == 0 && !bytes.Equal(out, document)
	for _, s := range settings {
		if !s.upToDate || onlyReencoded {
			changed = append(changed, s.name)
		}
	}

	return out, changed, nil
}

var errDocumentFull = fmt.Errorf("%w: the document would pass %d MiB", ErrTooLarge, maxText>>20)

func (o SetOptions) check() error {
	switch {
	case o.To == nil && o.Key.valid():
		return nil
	case !o.To.valid():
		return errNoCertificate
	case o.Key != nil && !o.Key.Matches(o.To):
		return errNotAPair
	}
	return nil
}

// recipient is the certificate to encrypt for.
func (o SetOptions) recipient(ctx context.Context, d *hieradata, settings []*setting) (*Certificate, error) {
	if o.To != nil {
		return o.To, nil
	}
	if !d.hasSecrets() {
		return o.Key.Certificate(), nil
	}

	certificate, err := d.certificateInUse(ctx, o.Key, settings)
	if errors.Is(err, ErrWrongKey) {
		return nil, fmt.Errorf("%w; to write for this key all the same, set SetOptions.To", err)
	}

	return certificate, err
}

func (d *hieradata) editor() (*yamlsrc.Document, error) {
	if d.notYAML != nil {
		return nil, d.notYAML
	}

	editor, err := yamlsrc.NewDocument(d.text, d.roots)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: %w", err)
	}

	return editor, nil
}
