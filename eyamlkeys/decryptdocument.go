package eyamlkeys

import (
	"context"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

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
	plaintexts := make([]string, len(d.found))
	err = d.openAll(ctx, o.Keys, func(i int, plaintext []byte, _ *Key) error {
		plaintexts[i] = string(plaintext)
		return nil
	})
	if err != nil {
		return nil, Report{}, err
	}

	var report Report
	inValue := map[*yamlsrc.Scalar][]yamlsrc.Edit{}
	for i, f := range d.found {
		if f.Err != nil {
			report.Skipped = append(report.Skipped, f.Token)
			continue
		}
		report.Changed = append(report.Changed, f.Token)
		inValue[f.scalar] = append(inValue[f.scalar], yamlsrc.Edit{Start: f.from, End: f.to, Text: plaintexts[i]})
	}

	var edits []yamlsrc.Edit
	for s, tokens := range inValue {
		value := chomp(s.Node.Value)
		if last := tokens[len(tokens)-1].End; yamlsrc.IsBlock(s.Node) && strings.Trim(value[last:], " \t") == "" {
			value = value[:last]
		}

		value = string(yamlsrc.Splice(value, tokens...))
		if o.AsPuppet {
			value = chomp(string(yamlsrc.Splice(s.Node.Value, tokens...)))
		}

		// Every escape that Quote writes for valid UTF-8 means the same in YAML.
		spelled := strconv.Quote(value)
		s.Node.Tag = "!!str"
		s.Node.Value = value
		if !utf8.ValidString(value) {
			s.Node.Tag = "!!binary"
			s.Node.Value = base64.StdEncoding.EncodeToString([]byte(value))
			spelled = `!!binary "` + s.Node.Value + `"`
		}

		edits = append(edits, s.Replace(spelled)...)
	}

	out := yamlsrc.Splice(d.text, edits...)
	if !yamlsrc.Means(string(out), d.roots) {
		return nil, Report{}, errors.New("eyamlkeys: the document's layout does not survive quoting its secrets; " +
			"start each block on its key's line, and remove tabs from blank lines")
	}

	return d.encoding.Restore(out), report, nil
}
