package sshx

import (
	"cmp"
	"crypto/fips140"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

const (
	maxKnownHosts = 32 << 20
	maxUnusable   = 100_000 // different lines
)

var (
	lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	keyStart    = regexp.MustCompile(`[ \t]AAAA[\w+/]{40}`)
)

// KnownHosts says which keys prove which hosts. Get one from [ParseKnownHosts]
// or [PinFingerprints]. The zero value knows no host.
type KnownHosts struct {
	fingerprints []string
	otherwise    ssh.PublicKey           // the key of a host without a line
	store        func(line string) error // set in accept-new mode

	accepting sync.Mutex // makes racing first contacts agree on one key and one line

	mu      sync.Mutex
	entries []entry // only ever appended to
}

type entry struct {
	line               int // 0 for a key that was accepted as new
	authority, revoked bool
	hosts              string
	key                ssh.PublicKey // nil if the line cannot be used
	problem            string        // why not
}

// ParseKnownHosts reads the contents of a known_hosts file: plain and hashed
// names, ports, wildcards, negations, @cert-authority and @revoked.
//
// Like OpenSSH it passes over a line that it cannot use; the error for that
// line's host then names it. It fails if no line is usable, lines have run
// together or a @revoked line is damaged.
// An empty file is valid and knows no host.
func ParseKnownHosts(data []byte) (*KnownHosts, error) {
	if len(data) > maxKnownHosts {
		return nil, errors.New("sshx: known_hosts is larger than 32 MiB; pass only the lines for the hosts you dial")
	}
	k := new(KnownHosts)
	var first error
	number, usable, unusable := 0, false, map[string]bool{}
	for line := range strings.Lines(lineEndings.Replace(string(text.Decode(data)))) {
		number++
		// Files that were joined carry a byte order mark in the middle.
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		if line == "" || line[0] == '#' || unusable[line] {
			continue
		}
		if strings.Count(line, " AAAA")+strings.Count(line, "\tAAAA") > 1 && len(keyStart.FindAllStringIndex(line, 2)) > 1 {
			return nil, fmt.Errorf("sshx: known_hosts line %d holds several keys; restore the line breaks between them", number)
		}
		e := parseEntry(line)
		e.line = number
		if e.key != nil {
			usable = true
		} else if fatal := e.revoked && e.problem != problemKeyType; fatal || first == nil {
			first = fmt.Errorf("sshx: known_hosts line %d %s", number, e.problem)
			if fatal {
				return nil, first
			}
		}
		if e.key == nil {
			if unusable[line] = true; len(unusable) > maxUnusable {
				return nil, fmt.Errorf("%w, and over 100,000 more lines are unusable", first)
			}
		}
		if e.hosts != "" {
			k.entries = append(k.entries, e)
		}
	}
	if !usable && first != nil {
		return nil, first
	}
	return k, nil
}

const problemKeyType = "has a type of key that is not supported, such as DSA"

func parseEntry(line string) (e entry) {
	var fields []string
	for field := range strings.FieldsSeq(line) {
		if fields = append(fields, field); len(fields) == 4 {
			break
		}
	}
	marker := ""
	if strings.HasPrefix(fields[0], "@") {
		marker, fields = fields[0], fields[1:]
	}
	e.authority, e.revoked = marker == "@cert-authority", strings.EqualFold(marker, "@revoked")
	// Even a broken line keeps its host from counting as new.
	if len(fields) > 0 {
		if e.hosts = fields[0]; e.hosts[0] != '|' {
			e.hosts = strings.ToLower(e.hosts)
		}
	}
	switch {
	case strings.Contains(line, "PRIVATE KEY-----"):
		e.problem = "starts a private key; pass the output of ssh-keyscan"
		return e
	case len(fields) > 1 && strings.HasPrefix(fields[1], "AAAA"):
		e.problem = "lacks the host's name or the key's type; write `HOST TYPE KEY`"
		return e
	case len(fields) < 3:
		e.problem = "is not `HOST TYPE KEY`; pass the file's contents, with each key on one line"
		return e
	}
	blob, err := base64.StdEncoding.DecodeString(fields[2])
	var key ssh.PublicKey
	if err == nil {
		key, err = ssh.ParsePublicKey(blob)
	}
	keyType := keyTypeOf(fields[1])
	switch {
	case marker != "" && !e.authority && !e.revoked:
		e.problem = "has an unknown marker; use @cert-authority or @revoked"
	case err == nil && key.Type() == keyType:
		e.key = key
	case err == nil || slices.ContainsFunc(hostKeyAlgorithms(), func(a string) bool { return keyTypeOf(a) == keyType }):
		e.problem = "has a damaged, cut-off or mislabelled key"
	default:
		e.problem = problemKeyType
	}
	return e
}

// PinFingerprints trusts the keys with these fingerprints, in the form
// SHA256:… that ssh-keygen -l prints, for whichever host presents one. Give
// each hop its own.
func PinFingerprints(fingerprints ...string) (*KnownHosts, error) {
	if len(fingerprints) == 0 {
		return nil, errors.New("sshx: no fingerprint was given")
	}
	k := new(KnownHosts)
	for i, f := range fingerprints {
		f = strings.TrimRight(strings.TrimSpace(f), "=")
		digest, ok := strings.CutPrefix(f, "SHA256:")
		if sum, err := base64.RawStdEncoding.DecodeString(digest); !ok || err != nil || len(sum) != 32 {
			return nil, fmt.Errorf("sshx: fingerprint %d is not `SHA256:` and 43 characters, as `ssh-keygen -l` prints it; MD5 is not accepted", i+1)
		}
		k.fingerprints = append(k.fingerprints, f)
	}
	return k, nil
}

// AcceptNew returns a copy of k, which may be nil, that trusts the first key it
// sees for a host that k has no line for. It calls store once for that host,
// with the line to keep, before any credential is sent; an error from store
// refuses the host. From then on the copy holds the host to that key. A changed
// key is refused as ever, and pinned fingerprints leave no host new.
func (k *KnownHosts) AcceptNew(store func(line string) error) *KnownHosts {
	k = cmp.Or(k, new(KnownHosts))
	return &KnownHosts{fingerprints: k.fingerprints, entries: k.snapshot(), otherwise: k.otherwise, store: store}
}

func (k *KnownHosts) snapshot() []entry {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clip(k.entries)
}

// KnownHostsLine returns the known_hosts line, without a newline, that trusts
// key for addr.
func KnownHostsLine(addr string, key ssh.PublicKey) (string, error) {
	a, err := parseAddress(addr)
	if err != nil {
		return "", err
	}
	if key == nil {
		return "", errors.New("sshx: the host key is nil")
	}
	return a.line(key), nil
}

func (a address) line(key ssh.PublicKey) string { return a.knownAs() + " " + keyText(key) }

// names reports whether the entry names an address, and whether it rules it out.
func (e entry) names(a address) (named, negated bool) {
	if named, negated = e.matches(a.knownAs()); named || negated || a.spelled == "" {
		return named, negated
	}
	return e.matches(address{host: a.spelled, port: a.port}.knownAs())
}

func (e entry) matches(name string) (named, negated bool) {
	if hashed, ok := strings.CutPrefix(e.hosts, "|1|"); ok {
		encodedSalt, want, _ := strings.Cut(hashed, "|")
		salt, err := base64.StdEncoding.DecodeString(encodedSalt)
		// SHA-1 only hides the name here. It proves nothing, so the policy allows it.
		fips140.WithoutEnforcement(func() {
			mac := hmac.New(sha1.New, salt)
			mac.Write([]byte(name))
			named = err == nil && base64.StdEncoding.EncodeToString(mac.Sum(nil)) == want
		})
		return named, false
	}
	for pattern := range strings.SplitSeq(e.hosts, ",") {
		pattern, negative := strings.CutPrefix(pattern, "!")
		if wildcard(pattern, name) || pattern == "["+name+"]:22" {
			if negative {
				return false, true
			}
			named = true
		}
	}
	return named, false
}

// wildcard matches * and ?. path.Match would take [host] for a class.
func wildcard(pattern, name string) bool {
	p, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p, n = p+1, n+1
		case star >= 0:
			resume++
			p, n = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
