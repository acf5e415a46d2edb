package neutron

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A test binary that dies sends the script a signal for each of its threads.
func TestRepeatedSignalsStopTheServer(t *testing.T) {
	s := Start(t, Options{})
	listed, err := os.ReadFile(filepath.Join(s.dir, "pids"))
	if err != nil {
		t.Fatal(err)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(listed)))
	if err != nil {
		t.Fatal(err)
	}
	for range 50 {
		_ = s.script.Process.Signal(syscall.SIGTERM) // it may have ended
		time.Sleep(100 * time.Microsecond)
	}
	s.Close()
	for deadline := time.Now().Add(10 * time.Second); syscall.Kill(pid, 0) == nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("Neutron outlived its script; killing it: %v", syscall.Kill(-pid, syscall.SIGKILL))
		}
	}
}
