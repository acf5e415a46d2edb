// Package localexec lets an sshtest server run programs of this machine. It is apart
// from sshtest so that the public test servers cannot.
package localexec

import (
	"io"
	"os/exec"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
)

// Run runs cmd on the session's streams, and returns its exit status.
func Run(s *sshtest.Session, cmd *exec.Cmd) int {
	cmd.Stdout = s.Stdout
	cmd.Stderr = s.Stderr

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
