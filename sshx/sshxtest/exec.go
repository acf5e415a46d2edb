package sshxtest

import (
	"bufio"
	"fmt"
	"io"
	"maps"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx/internal/fileshell"
	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// exec plays the login shell, sudo and sh.
func (s *Server) exec(session *sshtest.Session) int {
	stdin, stderr := bufio.NewReader(session.Stdin), session.Stderr
	if session.Terminal {
		stderr = session.Stdout
	}
	spec, ok := launch.Parse(session.Command, s.options.User == root)
	if !ok {
		spec = launch.Spec{Line: session.Command}
	}
	if spec.Sudo && !spec.Root && !s.sudo(spec.Nonce, stdin, stderr) {
		return 1
	}
	if spec.Nonce != "" {
		fmt.Fprint(stderr, launch.Ready(spec.Nonce))
	}
	if spec.ReadInput(stdin) != nil {
		return 1
	}
	if spec.Line == fileshell.Script {
		return s.serveScript(spec, stdin, session.Stdout)
	}

	c := Command{Line: spec.Line, Sudo: spec.Sudo, Terminal: session.Terminal, Env: spec.Env}
	s.commandsMu.Lock()
	s.commandsLog = append(s.commandsLog, c)
	s.commandsMu.Unlock()
	if s.options.Run == nil {
		fmt.Fprintln(stderr, "sshxtest: command not found; set Options.Run to answer commands")
		return 127
	}
	c.Env, c.Stdin, c.Stdout, c.Stderr = maps.Clone(c.Env), stdin, session.Stdout, stderr
	return s.options.Run(session.Context, &c)
}

// sudo reports whether the command may run.
func (s *Server) sudo(nonce string, stdin *bufio.Reader, stderr io.Writer) bool {
	switch {
	case s.options.SudoPassword == "":
		return true
	case nonce == "":
		fmt.Fprintln(stderr, "sudo: a password is required")
		return false
	}
	for range 3 {
		fmt.Fprint(stderr, launch.Prompt(nonce))
		answer, err := stdin.ReadString('\n')
		if err != nil {
			fmt.Fprintln(stderr, "sudo: no password was provided")
			return false
		}
		if answer == s.options.SudoPassword+"\n" {
			return true
		}
		s.wrongSudo.Add(1)
		fmt.Fprintln(stderr, "Sorry, try again.")
	}
	return false
}
