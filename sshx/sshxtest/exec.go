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
	stdin := bufio.NewReader(session.Stdin)
	stderr := session.Stderr
	if session.Terminal {
		stderr = session.Stdout
	}

	spec, ok := parseCommand(session.Command)
	if !ok {
		spec = launch.Spec{Line: session.Command, Mode: launch.AsLogin}
	} else if !s.launch(&spec, stdin, session.Stdout, stderr) {
		return 1
	}

	if spec.Line == fileshell.Script() {
		return s.serveScript(spec, stdin, session.Stdout)
	}

	c := Command{Line: spec.Line, Sudo: spec.Mode != launch.AsLogin, User: spec.User, Terminal: session.Terminal, Env: spec.Env}
	s.commandsMu.Lock()
	s.commandsLog = append(s.commandsLog, c)
	s.commandsMu.Unlock()
	if s.options.Run == nil {
		fmt.Fprintln(stderr, "sshxtest: command not found; set Options.Run to answer commands")
		return 127
	}

	c.Env = maps.Clone(c.Env)
	c.Stdin = stdin
	c.Stdout = session.Stdout
	c.Stderr = stderr
	return s.options.Run(session.Context, &c)
}

// launch plays the shells of package launch. It completes spec from the header, and
// reports whether the line may run.
func (s *Server) launch(spec *launch.Spec, stdin *bufio.Reader, stdout, stderr io.Writer) bool {
	// The client signals no pid of 0.
	fmt.Fprint(stderr, spec.Nonce, launch.MarkPIDs, "0 0;")
	if spec.UsesSudo() && !s.sudo(*spec, stdin, stderr) {
		return false
	}

	fmt.Fprint(stderr, spec.Nonce, launch.MarkReady)
	fmt.Fprint(stdout, spec.Nonce, launch.MarkOutput)
	return readHeader(spec, stdin) == nil
}

// sudo reports whether the command may run.
func (s *Server) sudo(spec launch.Spec, stdin *bufio.Reader, stderr io.Writer) bool {
	switch {
	case s.options.SudoPassword == "":
		return true
	case spec.Mode == launch.SudoSilent:
		fmt.Fprintln(stderr, "sudo: a password is required")
		return false
	}

	for range 3 {
		fmt.Fprint(stderr, spec.Nonce, launch.MarkPrompt)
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
