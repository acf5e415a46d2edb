package sshx_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// A cancelled call ends the script's input and signals its process group. Here
// the signal comes at the worst moment, since rm itself sends it.
func TestSignalDuringCleanupLeavesNoFile(t *testing.T) {
	const dir = "../../sshx/internal/fileshell/"
	serve, write, bin := read(dir+"serve.sh"), saved(t, read(dir+"write.sh")), t.TempDir()
	if err := os.WriteFile(bin+"/rm", []byte("#!/bin/sh\nkill -TERM 0\nexec /bin/rm \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, shell := range []string{"dash", "bash"} {
		home := t.TempDir()
		cmd := exec.CommandContext(bounded(t), shell, "-c", serve)
		cmd.Env = []string{"LATCHKEY_MARKER=M", "HOME=" + home, "PATH=" + bin + ":/usr/bin:/bin"}
		cmd.Stdin = strings.NewReader("M load 0 0 - - - /\n. " + write + "\nM begin 1 0644 - - .temporary-A ./f\nx")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		out, err := cmd.Output()
		if left := must(os.ReadDir(home)); len(left) != 0 || string(out) != "M:ok\nM:ok\n" {
			t.Errorf("%s left %v after it said %q, %v", shell, left, out, err)
		}
	}
}
