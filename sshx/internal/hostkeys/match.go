package hostkeys

import (
	"crypto/fips140"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"strings"
)

// A match is how the hosts of an entry relate to an address.
type match int

const (
	unrelated match = iota
	named
	negated // a pattern with ! rules the address out
)

func (e entry) match(a Address) match {
	m := matchHosts(e.hosts, a.knownHostsName())
	if m != unrelated || a.givenHost == "" {
		return m
	}
	return matchHosts(e.hosts, Address{host: a.givenHost, port: a.port}.knownHostsName())
}

func matchHosts(hosts, name string) match {
	if hashed, ok := strings.CutPrefix(hosts, "|1|"); ok {
		return matchHashed(hashed, name)
	}

	result := unrelated
	for pattern := range strings.SplitSeq(hosts, ",") {
		pattern, negative := strings.CutPrefix(pattern, "!")
		if !matchWildcard(pattern, name) && pattern != "["+name+"]:22" {
			continue
		}
		if negative {
			return negated
		}

		result = named
	}

	return result
}

func matchHashed(hashed, name string) match {
	encodedSalt, want, _ := strings.Cut(hashed, "|")
	salt, err := base64.StdEncoding.DecodeString(encodedSalt)
	if err != nil {
		return unrelated
	}

	// SHA-1 only hides the name here. It proves nothing, so the policy allows it.
	var sum []byte
	fips140.WithoutEnforcement(func() {
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(name))
		sum = mac.Sum(nil)
	})

	if base64.StdEncoding.EncodeToString(sum) != want {
		return unrelated
	}

	return named
}

// matchWildcard knows * and ?. path.Match would take [host] for a class.
func matchWildcard(pattern, name string) bool {
	var p, n int   // the positions in pattern and name
	lastStar := -1 // in pattern
	starEnd := 0   // in name: where the text that the last star covers ends
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			lastStar = p
			starEnd = n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p++
			n++
		case lastStar >= 0:
			// Let the star cover one more character, and try again from there.
			starEnd++
			p = lastStar + 1
			n = starEnd
		default:
			return false
		}
	}

	return strings.Trim(pattern[p:], "*") == ""
}
