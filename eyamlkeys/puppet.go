package eyamlkeys

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// Puppet replaces the tokens in a string, removes one final line ending, and
// then interpolates %{…}. This file holds what follows from how Puppet reads.

// chomp is Ruby's String#chomp.
func chomp(s string) string {
	return strings.TrimSuffix(strings.TrimSuffix(s, "\n"), "\r")
}

// escapeInterpolation returns the bytes that Puppet interpolates to secret.
func escapeInterpolation(secret []byte) ([]byte, error) {
	if !bytes.Contains(secret, []byte("%{")) {
		return secret, nil
	}
	if !utf8.Valid(secret) {
		return nil, errors.New("eyamlkeys: Puppet cannot look up a secret that contains %{ and is not UTF-8; store it as base64")
	}

	// Past the last closing brace, nothing is an expression.
	end := bytes.LastIndexByte(secret, '}') + 1
	const open, escaped = "%{", "%{literal('%')}{"
	if len(secret)+bytes.Count(secret[:end], []byte(open))*(len(escaped)-len(open)) > maxSecret {
		return nil, errSecretTooLarge
	}

	return append(bytes.ReplaceAll(secret[:end], []byte(open), []byte(escaped)), secret[end:]...), nil
}

// guardLineEnding gives chomp something other than the secret's end to remove.
// A block brings a newline of its own.
func guardLineEnding(secret []byte, block bool) []byte {
	switch {
	case bytes.HasSuffix(secret, []byte("\r")):
		return slices.Concat(secret, []byte("\r"))
	case bytes.HasSuffix(secret, []byte("\n")) && !block:
		return slices.Concat(secret, []byte("\n"))
	}
	return secret
}

// encodeForPuppet keeps the source's encoding only if Puppet can read it. Puppet
// reads UTF-8 alone, and takes a byte order mark for indentation: after a first
// line that is not blank or a comment, it fails or silently sees no more keys.
func (s source) encodeForPuppet(text string) []byte {
	firstLine := strings.TrimSpace(text[:yamlsrc.LineEnd(text, 0)])
	toleratesMark := firstLine == "" || firstLine[0] == '#'
	if !toleratesMark {
		return []byte(text)
	}

	restored := s.encoding.Restore([]byte(text))
	if bytes.HasPrefix(restored, []byte("\ufeff")) { // UTF-8, with its mark
		return restored
	}

	return []byte(text)
}
