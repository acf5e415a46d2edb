package eyamlkeys

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// SetOptions name the keys for [SetSecret] and [SetSecrets]. At least one must be set.
type SetOptions struct {
	// To is the certificate to encrypt for. If nil, it is derived from Key, with
	// the identity of the first value in the document that Key opens, or else
	// that of [Key.Certificate]. Key is tried on the values being set, and on the
	// first and last 100 of each identity, 1,000 at most.
	To *Certificate
	// Key is the private key. With it, a value that already holds the secret for
	// To stays as it is. Without it, every call changes the document.
	Key *Key
}

// SetSecret returns document with secret encrypted under the top-level hiera key
// name, which it adds if needed. The document may be empty. Every other byte
// stays, and name is taken as it is, dots included. It refuses to replace a list
// or a mapping. If the value has an anchor, its aliases get the secret too.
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
	switch {
	case o.To == nil && !o.Key.valid(), o.To != nil && !o.To.valid():
		return nil, nil, errNoCertificate
	case o.To != nil && o.Key != nil && !o.Key.Matches(o.To):
		return nil, nil, errNotAPair
	case ctx.Err() != nil:
		return nil, nil, fmt.Errorf("eyamlkeys: %w", ctx.Err())
	}
	all, err := readSettings(secrets)
	if err != nil {
		return nil, nil, err
	}
	d, err := readDocument(document)
	if err != nil {
		return nil, nil, err
	}
	top, err := all.find(d)
	if err != nil {
		return nil, nil, err
	}
	if o.To == nil {
		if o.To, err = d.certificate(ctx, o.Key, all); err != nil {
			return nil, nil, err
		}
	}
	assignments, err := all.assignments(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	text, err := top.Set(assignments)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, nil, fmt.Errorf("eyamlkeys: %w", err)
	}
	if out = d.encodeForPuppet(text); len(all) == 0 {
		out = bytes.Clone(document)
	}
	if len(out) > maxText {
		return nil, nil, errDocumentFull
	}
	if err := checkNodes(out); err != nil {
		return nil, nil, err
	}
	// Puppet got none of the secrets from a file that it could not read.
	recoded := len(assignments) == 0 && !bytes.Equal(out, document)
	for _, s := range all {
		if !s.kept || recoded {
			changed = append(changed, s.name)
		}
	}
	return out, changed, nil
}

var errDocumentFull = fmt.Errorf("%w: the document would pass %d MiB", ErrTooLarge, maxText>>20)

// A setting is one secret on its way into a document.
type setting struct {
	name    string
	escaped []byte     // what Puppet interpolates to the secret
	old     *yaml.Node // nil if the document lacks the name
	kept    bool       // old needs no change
}

type settings []*setting // sorted by name

func readSettings(secrets map[string][]byte) (settings, error) {
	all, size := make(settings, len(secrets)), 0
	for i, name := range slices.Sorted(maps.Keys(secrets)) {
		if name == "" || !utf8.ValidString(name) || len(strconv.Quote(name)) > 1000 { // YAML's limit is 1,024
			return nil, errors.New("eyamlkeys: the hiera key must be UTF-8 text of 1 to about 1,000 bytes")
		}
		if len(secrets[name]) > maxSecret {
			return nil, all.blame(name, errSecretTooLarge)
		}
		escaped, err := escapeInterpolation(secrets[name])
		if err != nil {
			return nil, all.blame(name, err)
		}
		if size += len(escaped) + minToken; size > maxText {
			return nil, errDocumentFull
		}
		all[i] = &setting{name: name, escaped: escaped}
	}
	return all, nil
}

// minToken is less than the smallest key adds to a secret.
const minToken = 256

// blame says which of several secrets an error is about.
func (all settings) blame(name string, err error) error {
	if len(all) == 1 {
		return err
	}
	return fmt.Errorf("%w (hiera key %q)", err, name)
}

// find looks each name up in the document.
func (all settings) find(d *hieradata) (*yamlsrc.Mapping, error) {
	if d.notYAML != nil {
		return nil, d.notYAML
	}
	top, err := yamlsrc.Top(d.text, d.roots)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: %w", err)
	}
	for _, s := range all {
		if s.old, err = top.Value(s.name); err != nil {
			return nil, all.blame(s.name, fmt.Errorf("eyamlkeys: %w", err))
		}
	}
	return top, nil
}

// assignments marks the settings that are kept, and encrypts the others.
func (all settings) assignments(ctx context.Context, o SetOptions) ([]yamlsrc.Assignment, error) {
	err := onAllCores(ctx, len(all), func(i int) {
		s := all[i]
		s.kept = o.Key != nil && s.old != nil && delivers(s.old, s.escaped, o)
	})
	if err != nil {
		return nil, err
	}
	replaced := map[*yaml.Node]bool{}
	for _, s := range all {
		replaced[s.old] = s.old != nil && !s.kept
	}
	var due settings
	for _, s := range all {
		// An alias would follow its anchor to another secret.
		if s.kept = s.kept && !replaced[s.old.Alias]; !s.kept {
			due = append(due, s)
		}
	}
	assignments := make([]yamlsrc.Assignment, len(due))
	return assignments, onAllCores(ctx, len(due), func(i int) { assignments[i] = due[i].assignment(o.To) })
}

// assignment encrypts s at once for the form that it will most likely take.
func (s *setting) assignment(to *Certificate) yamlsrc.Assignment {
	encrypt := func(block bool) ([]string, error) {
		token, err := to.Encrypt(guardLineEnding(s.escaped, block))
		if block {
			return pieces(token), err
		}
		return []string{token}, err
	}
	likely := bytes.HasSuffix(s.escaped, []byte("\n")) || s.old != nil && yamlsrc.IsBlock(s.old)
	lines, err := encrypt(likely)
	return yamlsrc.Assignment{Name: s.name, Block: likely, Lines: func(block bool) ([]string, error) {
		if block == likely {
			return lines, err
		}
		return encrypt(block)
	}}
}

// puppetToken is a scalar that is one token, spelled so that Puppet sees it.
var puppetToken = regexp.MustCompile(`^ENC\[(\w+,)?[A-Za-z0-9+/= ]+\]\n?$`)

// delivers reports whether n needs no change for Puppet to interpolate escaped.
func delivers(n *yaml.Node, escaped []byte, o SetOptions) bool {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if !puppetToken.MatchString(n.Value) {
		return false
	}
	held, ok := o.To.holds(n.Value, o.Key)
	_, after, _ := strings.Cut(n.Value, "]")
	return ok && chomp(string(held)+after) == string(escaped)
}
