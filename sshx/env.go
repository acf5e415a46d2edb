package sshx

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxVariable is what Linux passes to a program in one argument or variable.
const maxVariable = 128 << 10

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// A shell would drop these, or refuse them with a message that shows the value.
	shellsOwn = regexp.MustCompile(`^(_|OPTIND|LINENO|S?RANDOM|SECONDS|PPID|E?UID|GROUPS|HISTCMD|(SHELL|BASH)OPTS|BASHPID|BASH_VERSINFO|EPOCH(SECONDS|REALTIME))$`)
)

// An environment is behind a pointer so that a Command stays comparable, and
// is a func so that fmt cannot see into it.
type environment func() map[string]string

// WithEnv returns a copy of c whose Line runs in sh with these variables, beside
// those of earlier calls. The server needs no AcceptEnv, and Sudo keeps them.
//
// A value may hold any text without a NUL. Values travel ahead of Stdin, so they
// are in no process's arguments and no error. Run refuses a name that is not
// a shell's, and variables together with Terminal or Subsystem.
func (c Command) WithEnv(env map[string]string) Command {
	all := map[string]string{}
	if c.env != nil {
		maps.Copy(all, (*c.env)())
	}
	maps.Copy(all, env)
	c.env = new(environment(func() map[string]string { return all }))
	return c
}

func checkEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch {
		case !variableName.MatchString(name):
			// The name stays out of the message: it may be NAME=value.
			return errors.New("a variable's name must be letters, digits and underscores, and not start with a digit")
		case shellsOwn.MatchString(name):
			return fmt.Errorf("the variable %s is the shell's own; choose another name", name)
		case strings.Contains(env[name], "\x00"):
			return fmt.Errorf("the variable %s holds a NUL byte; send it on Stdin", name)
		case len(name)+len("=")+len(env[name]) >= maxVariable:
			return fmt.Errorf("the variable %.100s is larger than 128 KiB; send it on Stdin", name)
		}
	}
	return nil
}
