package sshtest

import (
	"io"
	"os/exec"
)

// Run runs a program of this machine on the session's streams, and returns its exit status.
func (s *Session) Run(cmd *exec.Cmd) int {
	cmd.Stdout, cmd.Stderr = s.Stdout, s.Stderr
	// With Stdin set, Run would wait for the client to end its input.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 255
	}
	go func() {
		_, _ = io.Copy(stdin, s.Stdin) // the program need not read it all
		stdin.Close()
	}()
	_ = cmd.Run() // the status is all that matters
	return cmd.ProcessState.ExitCode()
}
