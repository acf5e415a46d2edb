package machineconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
)

var (
	// ErrLastKey means that a change would leave a pool with no usable SSH key.
	ErrLastKey = errors.New("no usable SSH key would be left")
	// ErrKeyInFile means that a key to be revoked is in a file that a config
	// writes, or may be. See [RotateOptions.AllowFileEdits].
	ErrKeyInFile = errors.New("a key in a file would still open the nodes")
	// ErrTooLarge means that input is past one of the package's limits.
	ErrTooLarge = errors.New("machineconfig: input is too large")
)

// A ParseError is a file that cannot be decoded.
type ParseError struct {
	Line    int // from 1; 0 if it concerns the whole file
	Message string

	tooLarge bool
}

func (e *ParseError) Error() string {
	if e.Line == 0 {
		return "machineconfig: " + e.Message
	}
	return fmt.Sprintf("machineconfig: line %d: %s", e.Line, e.Message)
}

// Is matches [ErrTooLarge] if a limit is the cause.
func (e *ParseError) Is(target error) bool { return e.tooLarge && target == ErrTooLarge }

// A Severity says what a cluster does about a Problem.
type Severity string

// The severities.
const (
	// Refused stops the API server, the operator or the nodes.
	Refused Severity = "refused"
	// InstallOnly is fine when installing, but cannot change on a running cluster.
	InstallOnly Severity = "install only"
	// Suspect rolls out, and does not do what was meant: a mistyped key, an ignored field.
	Suspect Severity = "suspect"
)

// A Problem is one thing wrong with a config. It holds no file contents or hashes.
type Problem struct {
	Config   string // the config's name; empty if it concerns the pool
	Field    string // such as spec.config.storage.files[0].mode
	Line     int    // in the parsed file; 0 if there is none
	Severity Severity
	Message  string

	tooLarge bool
}

func (p Problem) String() string {
	parts := []string{p.Config, "", p.Field, p.Message}
	if p.Line > 0 {
		parts[1] = fmt.Sprintf("line %d", p.Line)
	}
	return text.Printable(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": "))
}

// A ValidationError lists everything that is wrong.
type ValidationError struct {
	Problems []Problem
}

func (e *ValidationError) Error() string {
	if len(e.Problems) == 1 {
		return "machineconfig: " + e.Problems[0].String()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "machineconfig: %d problems:", len(e.Problems))
	for _, p := range e.Problems {
		b.WriteString("\n  " + p.String())
	}
	return b.String()
}

// Is matches [ErrTooLarge] if a limit is among the causes.
func (e *ValidationError) Is(target error) bool {
	return target == ErrTooLarge && slices.ContainsFunc(e.Problems, func(p Problem) bool { return p.tooLarge })
}

func asError(problems []Problem) error {
	if len(problems) == 0 {
		return nil
	}
	return &ValidationError{problems}
}
