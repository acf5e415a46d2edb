package hostkeys

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// MaxSize is that of the largest known_hosts that [Parse] takes.
const MaxSize = 32 << 20

const (
	maxUnusable = 100_000 // different lines
	// maxFields covers a marker, the hosts, the key's type and the key.
	maxFields = 4

	problemKeyType = "has a type of key that is not supported, such as DSA"
)

var (
	lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	keyStart    = regexp.MustCompile(`[ \t]AAAA[\w+/]{40}`)
)

// An entry is one line of known_hosts.
type entry struct {
	line      int // 0 for a key that is not from the file
	authority bool
	revoked   bool
	hosts     string
	key       ssh.PublicKey // nil if the line cannot be used
	problem   string        // why not
}

// Parse reads the contents of a known_hosts file. It skips a line that it cannot use,
// and fails if no line is usable, lines have run together or a @revoked line is damaged.
func Parse(data []byte) (*DB, error) {
	if len(data) > MaxSize {
		return nil, errors.New("known_hosts is larger than 32 MiB; pass only the lines for the hosts you dial")
	}

	p := parser{unusable: map[string]bool{}}
	number := 0
	for line := range strings.Lines(lineEndings.Replace(string(text.Decode(data)))) {
		number++
		if err := p.add(line, number); err != nil {
			return nil, err
		}
	}

	if !p.anyUsable && p.firstProblem != nil {
		return nil, p.firstProblem
	}

	return &DB{entries: p.entries}, nil
}

type parser struct {
	entries      []entry
	anyUsable    bool
	unusable     map[string]bool
	firstProblem error
}

func (p *parser) add(line string, number int) error {
	// Files that were joined carry a byte order mark in the middle.
	line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
	if line == "" || line[0] == '#' || p.unusable[line] {
		return nil
	}
	if holdsSeveralKeys(line) {
		return fmt.Errorf("known_hosts line %d holds several keys; restore the line breaks between them", number)
	}

	e := parseEntry(line)
	e.line = number
	// Even a broken line keeps its host from counting as new.
	if e.hosts != "" {
		p.entries = append(p.entries, e)
	}

	if e.key != nil {
		p.anyUsable = true
		return nil
	}

	// Skipping a revocation would trust its key.
	if e.revoked && e.problem != problemKeyType {
		return e.err()
	}
	if p.firstProblem == nil {
		p.firstProblem = e.err()
	}

	p.unusable[line] = true
	if len(p.unusable) > maxUnusable {
		return fmt.Errorf("%w, and over 100,000 more lines are unusable", p.firstProblem)
	}

	return nil
}

func (e entry) err() error {
	return fmt.Errorf("known_hosts line %d %s", e.line, e.problem)
}

func holdsSeveralKeys(line string) bool {
	// Counting first spares most lines the pattern.
	candidates := strings.Count(line, " AAAA") + strings.Count(line, "\tAAAA")
	return candidates > 1 && len(keyStart.FindAllStringIndex(line, 2)) > 1
}

func parseEntry(line string) entry {
	var fields []string
	for field := range strings.FieldsSeq(line) {
		fields = append(fields, field)
		if len(fields) == maxFields {
			break
		}
	}

	marker := ""
	if strings.HasPrefix(fields[0], "@") {
		marker = fields[0]
		fields = fields[1:]
	}

	e := entry{authority: marker == "@cert-authority", revoked: strings.EqualFold(marker, "@revoked")}
	if len(fields) > 0 {
		e.hosts = fields[0]
	}
	if !strings.HasPrefix(e.hosts, "|") {
		e.hosts = strings.ToLower(e.hosts)
	}

	switch {
	case strings.Contains(line, "PRIVATE KEY-----"):
		e.problem = "starts a private key; pass the output of ssh-keyscan"
	case len(fields) > 1 && strings.HasPrefix(fields[1], "AAAA"):
		e.problem = "lacks the host's name or the key's type; write `HOST TYPE KEY`"
	case len(fields) < 3:
		e.problem = "is not `HOST TYPE KEY`; pass the file's contents, with each key on one line"
	case marker != "" && !e.authority && !e.revoked:
		e.problem = "has an unknown marker; use @cert-authority or @revoked"
	default:
		e.key, e.problem = parseKey(policy.KeyType(fields[1]), fields[2])
	}

	return e
}

func parseKey(keyType, encoded string) (key ssh.PublicKey, problem string) {
	blob, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil {
		key, err = ssh.ParsePublicKey(blob)
	}
	if err == nil && key.Type() == keyType {
		return key, ""
	}

	supported := slices.ContainsFunc(policy.HostKeyAlgorithms(), func(a string) bool { return policy.KeyType(a) == keyType })
	if err == nil || supported {
		return nil, "has a damaged, cut-off or mislabelled key"
	}

	return nil, problemKeyType
}
