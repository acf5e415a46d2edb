package gitclone

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/latchkey/latchkey/sshx"
)

// The causes that callers branch on, with [errors.Is]. Those of package sshx,
// such as [sshx.ErrSHA1Only], come through as well.
var (
	// ErrAuth means that the server refused the login, or refused it this
	// repository. It is [sshx.ErrAuth], also over HTTPS.
	ErrAuth = sshx.ErrAuth
	// ErrRepositoryNotFound means that the server has no such repository. Hosted
	// servers say the same of one that the login may not see.
	ErrRepositoryNotFound = errors.New("gitclone: repository not found")
	// ErrEmptyRepository means that the repository has no commit yet. Such an
	// error matches [ErrRefNotFound] too.
	ErrEmptyRepository = errors.New("gitclone: the repository is empty")
	// ErrRefNotFound means that the branch, tag or commit does not exist.
	ErrRefNotFound = errors.New("gitclone: ref not found")
	// ErrInvalidPath means that a path is malformed, or collides with what the
	// branch holds.
	ErrInvalidPath = errors.New("gitclone: invalid path")
	// ErrConflict means that the branch is not at [Change.Parent], or that other
	// writers won every attempt. Nothing was written.
	ErrConflict = errors.New("gitclone: the branch has moved")
	// ErrUnconfirmed means that a commit was sent but not seen on the branch. It
	// may have landed, so read the branch before working out the change again.
	ErrUnconfirmed = errors.New("gitclone: the commit is not confirmed")
)

// A ServerError is a failure that the server explained.
type ServerError struct {
	StatusCode int    // of HTTP, or 0
	Message    string // every line that the server sent
}

func (e *ServerError) Error() string {
	if e.StatusCode != 0 {
		return strings.TrimSuffix(fmt.Sprintf("the server answered HTTP %d: %s", e.StatusCode, e.Message), ": ")
	}
	return "the server says: " + e.Message
}

// A RejectedError is a push that a hook or a branch rule refused.
type RejectedError struct {
	Branch  string
	Reason  string // such as "pre-receive hook declined"
	Message string // what the hook printed
}

func (e *RejectedError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the server refused the push to %s (%s): %s", e.Branch, e.Reason, e.Message), ": ")
}

// cause gives a sentinel a message of its own.
type cause struct{ kind, detail error }

func because(kind error, format string, args ...any) error {
	return &cause{kind, fmt.Errorf(format, args...)}
}

func (c *cause) Error() string   { return c.detail.Error() }
func (c *cause) Unwrap() []error { return []error{c.kind, c.detail} }

var (
	// errLimit marks input past a limit, which no second try can cure.
	errLimit = errors.New("past a limit")
	// errIncomplete marks a reply that lacks objects.
	errIncomplete = errors.New("incomplete")
)

// SSH has no status codes, so the words of git and the hosted servers decide.
var (
	saysNoRef        = regexp.MustCompile(`not our ref`)
	saysNoRepository = regexp.MustCompile(`(?i)not appear to be a git repo|not a git repo|TF401019|TF200016|(repo|repository|project)\b.*(not (be )?found|not exist)|(cannot find|no such) (repo|project)`)
	saysNoAccess     = regexp.MustCompile(`(?i)permission (to .* )?denied|access denied|authentication failed|(not |un)authorized|read.only|TF401027|not allowed to (push|download)|write access`)
)

func serverSays(message string) error {
	said := &ServerError{Message: message}
	switch {
	case saysNoRef.MatchString(message):
		return &cause{ErrRefNotFound, said}
	case saysNoRepository.MatchString(message):
		return &cause{ErrRepositoryNotFound, said}
	case saysNoAccess.MatchString(message):
		return &cause{ErrAuth, said}
	}
	return said
}

const maxMessage = 64 << 10

// A transcript collects what a server says beside the protocol.
type transcript struct {
	mu      sync.Mutex
	text    []byte
	secrets []string
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, p...); len(t.text) > 2*maxMessage {
		t.text = append(t.text[:0], t.text[len(t.text)-maxMessage:]...)
	}
	return len(p), nil
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var shown []byte
	for line := range bytes.Lines(t.text[max(0, len(t.text)-maxMessage):]) {
		// A progress meter overwrites itself, and only its last state counts.
		line = bytes.TrimRight(line, " \r\n")
		shown = append(append(shown, line[bytes.LastIndexByte(line, '\r')+1:]...), '\n')
	}
	return t.clean(string(shown))
}

// clean keeps a server's words from driving a terminal or echoing a credential.
func (t *transcript) clean(s string) string {
	for _, secret := range t.secrets {
		if secret != "" {
			s = strings.ReplaceAll(s, secret, "[secret]")
		}
	}
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, strings.TrimSpace(s))
}
