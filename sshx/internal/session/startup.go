package session

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// Of a long start-up the beginning is kept, since sudo's refusal ends with the
// command. So is enough of the end to complete a marker.
const (
	keptHead = maxStderr
	keptTail = 256
)

// A startup reads what the host prints before a supervised line runs: the output of
// start-up files, sudo's messages, and the markers of package launch.
type startup struct {
	nonce   string
	pidsTag *regexp.Regexp

	began   chan struct{} // closed when our first shell runs, and the pids are known
	ready   chan struct{} // closed when the supervisor runs
	changed chan struct{} // gets a value when there is more to report

	mu        sync.Mutex
	stdout    []byte
	stderr    []byte
	terminal  bool
	leaderPID int
	sudoPID   int
	prompts   int
}

// A startupReport is what the host has printed so far. It never repeats the command.
type startupReport struct {
	message string // on stderr, or on the terminal
	printed string // on stdout
	began   bool   // message is from sudo or doas, and not from the login shell
	cut     bool   // message went on to repeat the command
	prompts int
}

func newStartup(nonce string) *startup {
	return &startup{
		nonce:   nonce,
		pidsTag: regexp.MustCompile(regexp.QuoteMeta(nonce+launch.MarkPIDs) + `(\d{1,9}) (\d{1,9});`),
		began:   make(chan struct{}),
		ready:   make(chan struct{}),
		changed: make(chan struct{}, 1),
	}
}

// filter returns writers that hold back what comes before the line's own output.
// It looks for every marker on both, since a terminal or a start-up file may merge them.
func (s *startup) filter(stdout, stderr io.Writer, terminal bool) (io.Writer, io.Writer) {
	s.terminal = terminal
	return s.until(launch.MarkOutput, &s.stdout, stdout), s.until(launch.MarkReady, &s.stderr, stderr)
}

// until collects a stream in held until marker, and passes the rest on.
func (s *startup) until(marker string, held *[]byte, next io.Writer) io.Writer {
	passed := false
	return writerFunc(func(data []byte) {
		if !passed {
			data, passed = s.scan(held, data, marker)
		}
		if len(data) > 0 {
			_, _ = next.Write(data)
		}
	})
}

func (s *startup) scan(held *[]byte, data []byte, lastMarker string) (rest []byte, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	text := append(*held, data...)
	isReady := bytes.Contains(text, []byte(s.nonce+launch.MarkReady))
	text, rest, found = bytes.Cut(text, []byte(s.nonce+lastMarker))

	pids := s.pidsTag.FindSubmatchIndex(text)
	if pids != nil && !isClosed(s.began) {
		s.leaderPID, _ = strconv.Atoi(string(text[pids[2]:pids[3]])) // the pattern admits only digits
		s.sudoPID, _ = strconv.Atoi(string(text[pids[4]:pids[5]]))
		close(s.began)
		text = text[pids[1]:] // what came before is the login shell's
	}

	prompt := []byte(s.nonce + launch.MarkPrompt)
	s.prompts += bytes.Count(text, prompt)
	text = bytes.ReplaceAll(text, prompt, nil)

	if len(text) > keptHead+keptTail {
		text = append(text[:keptHead], text[len(text)-keptTail:]...)
	}

	*held = text

	if isReady && !isClosed(s.ready) {
		close(s.ready)
	}

	select {
	case s.changed <- struct{}{}:
	default:
	}

	return rest, found
}

func (s *startup) report() startupReport {
	s.mu.Lock()
	defer s.mu.Unlock()

	message := string(s.stderr)
	printed := string(s.stdout)
	if s.terminal {
		message = printed
		printed = ""
	}

	r := startupReport{began: isClosed(s.began), prompts: s.prompts}
	r.message, r.cut = launch.Conceal(message)
	r.printed, _ = launch.Conceal(strings.TrimSpace(printed))
	return r
}

// pids returns those of the session leader and of sudo. They are 0 until began is closed.
func (s *startup) pids() (leader, sudo int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaderPID, s.sudoPID
}
