package machineconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
)

var (
	// ErrLastKey means that a change would leave a pool with no usable SSH key.
	ErrLastKey = errors.New("no usable SSH key would be left")
	// ErrKeyInFile means that a key to be revoked is in a file that a config
	// writes, or in a repository's file that cannot be edited. See [RotateOptions.AllowFileEdits].
	ErrKeyInFile = errors.New("a key in a file would still open the nodes")
	// ErrTooLarge means that input is past one of the package's limits.
	ErrTooLarge = errors.New("machineconfig: input is too large")

	errNoManifest = errors.New("machineconfig: empty MachineConfig; get one from Build or Parse")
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

func publicProblems(problems problem.List) []Problem {
	var out []Problem
	for _, p := range problems {
		out = append(out, Problem{
			Config:   p.Config,
			Field:    p.Field,
			Line:     p.Line,
			Severity: Severity(p.Severity),
			Message:  p.Message,
			tooLarge: p.Code == problem.TooLarge,
		})
	}

	return out
}

// validationError is nil if there are no problems.
func validationError(problems problem.List) error {
	if len(problems) == 0 {
		return nil
	}
	return &ValidationError{publicProblems(problems)}
}

var obstacleAdvice = map[keyset.Obstacle]string{
	keyset.EditNotAllowed: "a rotation with AllowFileEdits takes it out, which reboots the pool",
	keyset.Unreadable:     "its content cannot be read here; give it a valid data: URL of at most 1.5 MiB, or remove it",
	keyset.Script:         "it holds the key and names authorized_keys, so it may install the key; edit it by hand",
}

// leftoversError is nil if there are no leftovers.
func leftoversError(leftovers []keyset.Leftover) error {
	var errs []error
	for _, l := range leftovers {
		errs = append(errs, keyInFileError(l.Config, l.Path, obstacleAdvice[l.Obstacle]))
	}
	return errors.Join(errs...)
}

func keyInFileError(config, path, advice string) error {
	return fmt.Errorf("machineconfig: %s: file %q: %w; %s", schema.SafeName(config), path, ErrKeyInFile, advice)
}

func badRoleError(role Role) error {
	return fmt.Errorf("machineconfig: role %q names no pool: a pool's name has only %s", role, manifest.NameAdvice)
}
