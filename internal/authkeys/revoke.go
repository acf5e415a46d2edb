package authkeys

import (
	"regexp"
	"strings"
)

// A Revocation holds the [Line.Identity] of each key or bad line to remove.
type Revocation map[string]bool

var fingerprintPattern = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

// NamesOneKey reports whether the line is a fingerprint, or holds a single key.
func (l Line) NamesOneKey() bool {
	return fingerprintPattern.MatchString(l.Raw) || l.Fingerprint != "" && gluedKeys(l.Raw) == nil
}

// Strip is s without the revoked lines, and without a revoked key that is glued
// to the end of another line. All other bytes stay.
func (r Revocation) Strip(s string) (rest string, found bool) {
	lines := strings.SplitAfter(s, "\n")
	for _, k := range Lines(s) {
		if r[k.Identity()] {
			clear(lines[k.Number : k.Number+k.span])
			found = true
			continue
		}
		for _, glued := range gluedKeys(k.Raw) {
			if public := decodeKey(glued.data); public != nil && r[public.fingerprint] {
				lines[k.Number] = strings.Replace(lines[k.Number], k.Raw, strings.TrimSpace(k.Raw[:glued.start]), 1)
				found = true
				break
			}
		}
	}

	return strings.Join(lines, ""), found
}

// AppearsIn reports whether a revoked key's data stands anywhere in text.
func (r Revocation) AppearsIn(text string) bool {
	for _, blob := range base64Word.FindAllString(text, -1) {
		public := decodeKey(blob)
		if public != nil && r[public.fingerprint] {
			return true
		}
	}
	return false
}
