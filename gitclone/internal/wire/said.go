package wire

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
)

// A SaidError is a failure that the server explained.
type SaidError struct {
	StatusCode int // of HTTP, or 0
	Message    string
	RetryAfter time.Duration
}

func (e *SaidError) Error() string {
	if e.StatusCode == 0 {
		return "the server says: " + e.Message
	}
	status := fmt.Sprintf("the server answered HTTP %d", e.StatusCode)
	if e.RetryAfter > 0 {
		status += fmt.Sprintf(", try again in %v", e.RetryAfter)
	}
	return strings.TrimSuffix(status+": "+e.Message, ": ")
}

// SSH has no status codes, so the words of git and the hosted servers decide.
var (
	saysNoRef        = regexp.MustCompile(`not our ref|want [0-9a-f]{40} not valid`)
	saysNotNow       = regexp.MustCompile(`(?i)temporarily read.only|read.only GitLab instance|rate limit`)
	saysSignOn       = regexp.MustCompile(`SAML (SSO|enforcement)`)
	saysNoRepository = regexp.MustCompile(`(?i)not appear to be a git repo|not a git repo|TF401019|TF200016|(repo|repository|project)\b.*(not (be )?found|not exist)|(cannot find|no such) (repo|project)`)
	saysNoAccess     = regexp.MustCompile(`(?i)permission (to .* )?denied|access denied|authentication failed|(not |un)authorized|read.only|TF401027|not allowed to (push|download)|write access`)
)

// kind returns the cause that callers branch on, or nil.
func (e *SaidError) kind() error {
	switch status := e.StatusCode; {
	case saysNoRef.MatchString(e.Message):
		return fault.ErrRefNotFound
	case status == 401:
		return sshx.ErrAuth
	case e.RetryAfter > 0 || saysNotNow.MatchString(e.Message):
		return nil
	case status == 403 || status == 203: // the latter is Azure's sign-in page
		return sshx.ErrAuth
	case status == 404:
		return fault.ErrRepositoryNotFound
	case status != 0:
		return nil
	case saysSignOn.MatchString(e.Message):
		return sshx.ErrAuth
	case saysNoRepository.MatchString(e.Message):
		return fault.ErrRepositoryNotFound
	case saysNoAccess.MatchString(e.Message):
		return sshx.ErrAuth
	}
	return nil
}

func (e *SaidError) typed() error {
	if kind := e.kind(); kind != nil {
		return fault.Mark(kind, e)
	}
	return e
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
	return text.Printable(s)
}
