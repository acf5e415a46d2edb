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

const (
	maxName          = 1000 // YAML allows a key 1,024 characters
	minTokenOverhead = 256  // less than the smallest key adds to a secret
)

// A setting is one secret on its way into a document.
type setting struct {
	name     string
	path     yamlsrc.Path
	escaped  []byte     // what Puppet interpolates to the secret
	old      *yaml.Node // nil if the document lacks the name
	upToDate bool       // old needs no change
}

// parseSettings returns the secrets sorted by name.
func parseSettings(secrets map[string][]byte) ([]*setting, error) {
	var settings []*setting
	var paths yamlsrc.PathSet
	size := 0

	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if name == "" || !utf8.ValidString(name) || len(strconv.Quote(name)) > maxName {
			return nil, errors.New("eyamlkeys: the hiera key must be UTF-8 text of 1 to about 1,000 bytes")
		}

		s, err := parseSetting(name, secrets[name])
		if err != nil {
			return nil, withName(err, name, len(secrets))
		}
		if other := paths.Add(name, s.path); other != "" {
			return nil, fmt.Errorf("eyamlkeys: the hiera keys %q and %q name the same value, or one is inside the other", other, name)
		}

		size += len(s.escaped) + minTokenOverhead
		if size > maxText {
			return nil, errDocumentFull
		}

		settings = append(settings, s)
	}

	return settings, nil
}

func parseSetting(name string, secret []byte) (*setting, error) {
	if len(secret) > maxSecret {
		return nil, errSecretTooLarge
	}

	path, err := yamlsrc.ParsePath(name)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: %w", err)
	}

	escaped, err := escapeInterpolation(secret)
	if err != nil {
		return nil, err
	}

	return &setting{name: name, path: path, escaped: escaped}, nil
}

// withName says which of several secrets an error is about.
func withName(err error, name string, count int) error {
	if count == 1 {
		return err
	}
	return fmt.Errorf("%w (hiera key %q)", err, name)
}

func findOldValues(editor *yamlsrc.Document, settings []*setting) error {
	for _, s := range settings {
		old, err := editor.Value(s.path)
		if err != nil {
			return withName(fmt.Errorf("eyamlkeys: %w", err), s.name, len(settings))
		}
		s.old = old
	}
	return nil
}

func markUpToDate(ctx context.Context, settings []*setting, o SetOptions) error {
	err := onAllCores(ctx, len(settings), func(i int) {
		s := settings[i]
		s.upToDate = o.Key != nil && s.old != nil && s.oldValueDelivers(o)
	})
	if err != nil {
		return err
	}

	// An alias would follow its anchor to another secret.
	replaced := map[*yaml.Node]bool{}
	for _, s := range settings {
		if s.old != nil && !s.upToDate {
			replaced[s.old] = true
		}
	}

	for _, s := range settings {
		s.upToDate = s.upToDate && !replaced[s.old.Alias]
	}

	return nil
}

// puppetToken is a scalar that is one token, in a form that Puppet finds.
var puppetToken = regexp.MustCompile(`^ENC\[(\w+,)?[A-Za-z0-9+/= ]+\]\n?$`)

// oldValueDelivers reports whether a lookup of the old value returns the secret.
func (s *setting) oldValueDelivers(o SetOptions) bool {
	value := cmp.Or(s.old.Alias, s.old).Value
	if !puppetToken.MatchString(value) {
		return false
	}

	held, ok := o.To.holds(value, o.Key)
	_, afterToken, _ := strings.Cut(value, "]")
	return ok && chomp(string(held)+afterToken) == string(s.escaped)
}

// encryptSettings encrypts the settings that are not up to date, on all cores.
func encryptSettings(ctx context.Context, settings []*setting, to *Certificate) ([]yamlsrc.Assignment, error) {
	outdated := slices.DeleteFunc(slices.Clone(settings), func(s *setting) bool { return s.upToDate })

	assignments := make([]yamlsrc.Assignment, len(outdated))
	err := onAllCores(ctx, len(outdated), func(i int) {
		assignments[i] = outdated[i].assignment(to)
	})
	return assignments, err
}

// assignment encrypts s ahead of time, for the form that it will most likely take.
func (s *setting) assignment(to *Certificate) yamlsrc.Assignment {
	encrypt := func(block bool) ([]string, error) {
		token, err := to.seal(guardLineEnding(s.escaped, block))
		if block {
			return wrapToken(token), err
		}
		return []string{token}, err
	}

	wasBlock := s.old != nil && yamlsrc.IsBlock(s.old)
	wantBlock := wasBlock || bytes.HasSuffix(s.escaped, []byte("\n"))
	prepared, err := encrypt(wantBlock)

	lines := func(block bool) ([]string, error) {
		if block == wantBlock {
			return prepared, err
		}
		return encrypt(block)
	}

	return yamlsrc.Assignment{Path: s.path, Block: wantBlock, Lines: lines}
}
