//go:build unix

package tofutest

import (
	"os/exec"
	"syscall"
	"time"
)

// KillApply starts an apply, and kills tofu with its provider once started reports true.
func (w *Workspace) KillApply(started func() bool) {
	w.tb.Helper()
	cmd := exec.Command("tofu", "apply", "-auto-approve", "-input=false")
	cmd.Dir = w.Dir
	cmd.Env = w.environment()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	w.check(cmd.Start())
	defer func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have ended by itself
		_ = cmd.Wait()                                      // it was killed
	}()

	for deadline := time.Now().Add(2 * time.Minute); !started(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.tb.Fatal("the apply never got that far")
		}
	}
}
