package sshx

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// A longer command makes the server drop the whole connection.
const (
	maxLine         = 250 << 10
	maxDropbearLine = 9000
	maxSetenv       = 8 << 10
	maxHeader       = 1 << 20
)

// A plan is how a Command goes to the host.
type plan struct {
	launch.Spec
	command, input string
}

// A target is what a plan depends on, of the host and the login.
type target struct{ root, sudoPassword, dropbear bool }

func (cmd Command) plan(t target) (plan, error) {
	p := plan{Spec: launch.Spec{Line: cmd.Line, Sudo: cmd.Sudo, Root: t.root}, command: cmd.Line}
	if cmd.env != nil {
		p.Env = (*cmd.env)()
	}
	switch {
	case strings.TrimSpace(cmd.Line) == "" || strings.Contains(cmd.Line, "\x00"):
		return p, errors.New("it is empty or holds a NUL byte")
	case cmd.Sudo && cmd.Subsystem:
		return p, errors.New("a subsystem cannot run under sudo")
	case cmd.Setenv != "" && (strings.Index(cmd.Setenv, "=") < 1 || strings.Contains(cmd.Setenv, "\x00") || len(cmd.Setenv) > maxSetenv):
		return p, errors.New("its Setenv must be NAME=value, without a NUL and of at most 8 KiB")
	case len(p.Env) > 0 && cmd.Subsystem:
		return p, errors.New("a subsystem cannot take variables")
	case len(p.Env) > 0 && cmd.Terminal:
		return p, errors.New("a terminal could echo or change the variables; leave out Terminal or WithEnv")
	}
	if err := checkEnv(p.Env); err != nil {
		return p, err
	}
	if cmd.Sudo && !t.root && t.sudoPassword {
		p.Nonce = rand.Text()
	}
	limit := maxLine
	if t.dropbear {
		limit = maxDropbearLine
	}
	if cmd.Sudo || cmd.env != nil && !cmd.Subsystem {
		p.Header = !cmd.Terminal && (cmd.env != nil || len(p.Command()) > min(limit, maxVariable-1))
		p.command, p.input = p.Command(), p.Input()
	}
	switch {
	case len(p.command) > limit:
		return p, fmt.Errorf("it is longer than the %d bytes that the server takes; upload it as a script, or send it on Stdin", limit)
	case len(p.input) > maxHeader:
		return p, errors.New("it is larger than 1 MiB with its variables; upload it as a script, or send the data on Stdin")
	}
	return p, nil
}
