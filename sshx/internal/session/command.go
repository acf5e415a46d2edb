package session

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

const (
	// A longer command makes the server drop the whole connection.
	maxLine         = 250 << 10
	maxDropbearLine = 9000

	maxSetenv = 8 << 10
	maxHeader = 1 << 20
	// maxArgument is what Linux passes to a program in one argument or variable.
	maxArgument = 128 << 10
)

var (
	userName     = regexp.MustCompile(`^\w[\w.@\\ $+-]{0,254}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// A shell would drop these, or refuse them with a message that shows the value.
	reservedVariable = regexp.MustCompile(`^(_|OPTIND|LINENO|S?RANDOM|SECONDS|PPID|E?UID|GROUPS|HISTCMD|(SHELL|BASH)OPTS|BASHPID|BASH_VERSINFO|EPOCH(SECONDS|REALTIME))$`)
)

// A Command is as sshx's.
type Command struct {
	Line      string
	Env       map[string]string // if not nil, Line runs in sh
	Sudo      bool
	User      string
	Terminal  bool
	Subsystem bool
	Setenv    string

	// A nil Stdin or Stdout becomes a pipe of the [Process].
	Stdin  io.Reader
	Stdout io.Writer
	Stderr io.Writer
}

func (cmd Command) validate() error {
	validSetenv := strings.Index(cmd.Setenv, "=") > 0 && !strings.Contains(cmd.Setenv, "\x00") && len(cmd.Setenv) <= maxSetenv
	switch {
	case strings.TrimSpace(cmd.Line) == "" || strings.Contains(cmd.Line, "\x00"):
		return errors.New("it is empty or holds a NUL byte")
	case cmd.Sudo && cmd.Subsystem:
		return errors.New("a subsystem cannot run under sudo")
	case cmd.User != "" && !cmd.Sudo:
		return errors.New("its User needs Sudo")
	case cmd.User != "" && !userName.MatchString(cmd.User):
		return errors.New("its User must be the name of an account")
	case cmd.Setenv != "" && !validSetenv:
		return errors.New("its Setenv must be NAME=value, without a NUL and of at most 8 KiB")
	case len(cmd.Env) > 0 && cmd.Subsystem:
		return errors.New("a subsystem cannot take variables")
	case len(cmd.Env) > 0 && cmd.Terminal:
		return errors.New("a terminal could echo or change the variables; leave out Terminal or WithEnv")
	}

	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		if err := validateVariable(name, cmd.Env[name]); err != nil {
			return err
		}
	}

	return nil
}

func validateVariable(name, value string) error {
	switch {
	case !variableName.MatchString(name):
		// The name stays out of the message: it may be NAME=value.
		return errors.New("a variable's name must be letters, digits and underscores, and not start with a digit")
	case reservedVariable.MatchString(name):
		return fmt.Errorf("the variable %s is the shell's own; choose another name", name)
	case strings.Contains(value, "\x00"):
		return fmt.Errorf("the variable %s holds a NUL byte; send it on Stdin", name)
	case len(name)+len("=")+len(value) >= maxArgument:
		return fmt.Errorf("the variable %.100s is larger than 128 KiB; send it on Stdin", name)
	}
	return nil
}

// A host is what a plan depends on, of the server and the login.
type host struct {
	rootLogin       bool
	hasSudoPassword bool
	dropbear        bool
}

// A plan is how a Command goes to the host.
type plan struct {
	command string // what the server is asked to run
	// supervised says that the line runs under the shells of package launch, as spec describes.
	supervised bool
	spec       launch.Spec
}

func (p plan) mayPrompt() bool {
	return p.spec.Mode == launch.SudoAsking
}

func newPlan(cmd Command, h host, withTTY bool) (plan, error) {
	if err := cmd.validate(); err != nil {
		return plan{}, err
	}

	limit := maxLine
	if h.dropbear {
		limit = maxDropbearLine
	}

	p := plan{command: cmd.Line}
	p.supervised = cmd.Sudo || cmd.Env != nil && !cmd.Subsystem
	if p.supervised {
		p.spec = launch.Spec{Line: cmd.Line, Env: cmd.Env, Mode: launchMode(cmd, h), User: cmd.User, Nonce: rand.Text()}
		p.spec.TTY = withTTY && p.spec.UsesSudo() && !cmd.Terminal

		fitsInCommand := len(p.spec.Command()) <= min(limit, maxArgument-1)
		p.spec.LineInHeader = !cmd.Terminal && (cmd.Env != nil || !fitsInCommand)
		p.command = p.spec.Command()
	}

	if len(p.command) > limit {
		return plan{}, fmt.Errorf("it is longer than the %d bytes that the server takes; upload it as a script, or send it on Stdin", limit)
	}
	if len(p.spec.Header()) > maxHeader {
		return plan{}, errors.New("it is larger than 1 MiB with its variables; upload it as a script, or send the data on Stdin")
	}

	return p, nil
}

func launchMode(cmd Command, h host) launch.Mode {
	asRoot := cmd.User == "" || cmd.User == "root"
	switch {
	case !cmd.Sudo:
		return launch.AsLogin
	case h.rootLogin && asRoot:
		return launch.AsRoot
	case h.hasSudoPassword:
		return launch.SudoAsking
	}

	return launch.SudoSilent
}
