package wire

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
)

// A ServerMessageError is a failure that the server explained.
type ServerMessageError struct {
	StatusCode int // of HTTP, or 0
	Message    string
	RetryAfter time.Duration
}

func (e *ServerMessageError) Error() string {
	if e.StatusCode == 0 {
		return "the server says: " + e.Message
	}

	status := fmt.Sprintf("the server answered HTTP %d", e.StatusCode)
	if e.RetryAfter > 0 {
		status += fmt.Sprintf(", try again in %v", e.RetryAfter)
	}

	return strings.TrimSuffix(status+": "+e.Message, ": ")
}

// SSH has no status codes, so the messages of git and the hosted servers decide.
var (
	matchesNoRef        = regexp.MustCompile(`not our ref|want [0-9a-f]{40} not valid`)
	matchesNotOurRef    = regexp.MustCompile(`not our ref`)
	matchesFilter       = regexp.MustCompile(`(?i)\bfilter`)
	matchesNotNow       = regexp.MustCompile(`(?i)temporarily read.only|read.only GitLab instance|rate limit`)
	matchesSignOn       = regexp.MustCompile(`SAML (SSO|enforcement)`)
	matchesNoRepository = regexp.MustCompile(`(?i)not appear to be a git repo|not a git repo|TF401019|TF200016|(repo|repository|project)\b.*(not (be )?found|not exist)|(cannot find|no such) (repo|project)`)
	matchesNoAccess     = regexp.MustCompile(`(?i)permission (to .* )?denied|access denied|authentication failed|(not |un)authorized|read.only|TF401027|not allowed to (push|download)|write access`)
)

// kind returns the cause that callers branch on, or nil.
func (e *ServerMessageError) kind() error {
	switch status := e.StatusCode; {
	case matchesNoRef.MatchString(e.Message):
		return fault.ErrRefNotFound
	case status == 401:
		return sshx.ErrAuth
	case e.RetryAfter > 0 || matchesNotNow.MatchString(e.Message):
		return nil
	case status == 403 || status == 203: // the latter is Azure's sign-in page
		return sshx.ErrAuth
	case status == 404:
		return fault.ErrRepositoryNotFound
	case status != 0:
		return nil
	case matchesSignOn.MatchString(e.Message):
		return sshx.ErrAuth
	case matchesNoRepository.MatchString(e.Message):
		return fault.ErrRepositoryNotFound
	case matchesNoAccess.MatchString(e.Message):
		return sshx.ErrAuth
	}
	return nil
}

func (e *ServerMessageError) typed() error {
	if kind := e.kind(); kind != nil {
		return errs.Mark(kind, e)
	}
	return e
}

const maxMessage = 64 << 10

// A messageLog collects what a server says beside the protocol.
type messageLog struct {
	mu      sync.Mutex
	text    []byte
	secrets []string
}

func (t *messageLog) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if len(t.text) > 2*maxMessage {
		t.text = append(t.text[:0], t.text[len(t.text)-maxMessage:]...)
	}
	return len(p), nil
}

func (t *messageLog) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()

	var shown []byte
	for line := range bytes.Lines(t.text[max(0, len(t.text)-maxMessage):]) {
		// A progress meter overwrites itself, and only its last state counts.
		line = bytes.TrimRight(line, " \r\n")
		shown = append(append(shown, line[bytes.LastIndexByte(line, '\r')+1:]...), '\n')
	}

	return t.sanitize(string(shown))
}

// sanitize keeps a server's message from driving a terminal or echoing a credential.
func (t *messageLog) sanitize(s string) string {
	for _, secret := range t.secrets {
		if secret != "" {
			s = strings.ReplaceAll(s, secret, "[secret]")
		}
	}
	return text.Printable(s)
}

// IsDeclined reports whether the server turned down the request itself, as opposed to
// the login or the rate of requests.
func IsDeclined(err error) bool {
	serverErr, ok := errors.AsType[*ServerMessageError](err)
	if !ok || isRefusalOfClient(err) {
		return false
	}

	return serverErr.StatusCode <= http.StatusBadRequest || errors.Is(err, fault.ErrRefNotFound)
}

// messageMatches reports whether err holds a message of the server's that matches pattern.
func messageMatches(err error, pattern *regexp.Regexp) bool {
	serverErr, ok := errors.AsType[*ServerMessageError](err)

	return ok && pattern.MatchString(serverErr.Message)
}
