package eyamlkeys

import (
	"context"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// DecryptOptions name the keys for [DecryptDocument].
type DecryptOptions struct {
	Keys []*Key
	// AsPuppet gives the strings that Puppet sees, so that the plain YAML backend
	// answers every lookup as eyaml did. A secret outside a block then loses its
	// final line ending, and one inside gains any spaces left after its token.
	// A %{ that SetSecrets escaped stays escaped, as %{literal('%')}{.
	AsPuppet bool
}

// DecryptDocument returns a YAML document with its secrets in the clear. Each
// scalar that held tokens becomes a double-quoted string, or !!binary if it is
// not UTF-8, and the rest of the file stays as it is. A scalar that held just a
// token, also in a block, becomes exactly that token's plaintext.
//
// A token that is wrapped over lines of a | block is decrypted too, though Puppet
// does not find it there.
//
// Tokens in comments and mapping keys, and those of other schemes, are skipped.
// Like [Rotate] it is all or nothing, and fails with a [*DocumentError].
func DecryptDocument(ctx context.Context, document []byte, o DecryptOptions) ([]byte, Report, error) {
	if err := checkKeys(o.Keys); err != nil {
		return nil, Report{}, err
	}

	d, err := readDocument(document)
	if err != nil {
		return nil, Report{}, err
	}
	if d.notYAML != nil {
		return nil, Report{}, d.notYAML
	}

	d.skip(InKey, InComment)
	plaintexts := make([]string, len(d.tokens))
	err = d.decryptAll(ctx, o.Keys, func(i int, plaintext []byte, _ *Key) error {
		plaintexts[i] = string(plaintext)
		return nil
	})
	if err != nil {
		return nil, Report{}, err
	}

	var report Report
	inValue := map[*yamlsrc.Scalar][]yamlsrc.Edit{}
	for i, t := range d.tokens {
		if t.Err != nil {
			report.Skipped = append(report.Skipped, t.Token)
			continue
		}
		report.Changed = append(report.Changed, t.Token)
		inValue[t.scalar] = append(inValue[t.scalar], yamlsrc.Edit{Start: t.valueStart, End: t.valueEnd, Text: plaintexts[i]})
	}

	var edits []yamlsrc.Edit
	for scalar, secrets := range inValue {
		edits = append(edits, replaceScalar(scalar, o.decryptedValue(scalar.Node, secrets))...)
	}

	out := yamlsrc.Splice(d.text, edits...)
	if !yamlsrc.ParsesTo(string(out), d.roots) {
		return nil, Report{}, errors.New("eyamlkeys: the document's layout does not survive quoting its secrets; " +
			"start each block on its key's line, and remove tabs from blank lines")
	}

	return d.encoding.Restore(out), report, nil
}

// decryptedValue is a scalar's value with its tokens replaced by their secrets.
func (o DecryptOptions) decryptedValue(scalar *yaml.Node, secrets []yamlsrc.Edit) string {
	if o.AsPuppet {
		return chomp(string(yamlsrc.Splice(scalar.Value, secrets...)))
	}

	// A block's line end, and the spaces before it, are not part of the secret.
	value := chomp(scalar.Value)
	lastEnd := secrets[len(secrets)-1].End
	if yamlsrc.IsBlock(scalar) && strings.Trim(value[lastEnd:], " \t") == "" {
		value = value[:lastEnd]
	}

	return string(yamlsrc.Splice(value, secrets...))
}

// replaceScalar returns the edits that give a scalar another value. It updates the
// node too, for the result to be checked against.
func replaceScalar(scalar *yamlsrc.Scalar, value string) []yamlsrc.Edit {
	if !utf8.ValidString(value) {
		scalar.Node.Tag = "!!binary"
		scalar.Node.Value = base64.StdEncoding.EncodeToString([]byte(value))
		return scalar.Replace(`!!binary "` + scalar.Node.Value + `"`)
	}

	// Every escape that Quote writes for valid UTF-8 means the same in YAML.
	scalar.Node.Tag = "!!str"
	scalar.Node.Value = value
	return scalar.Replace(strconv.Quote(value))
}
