package sshd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Shells are the values of Options.Shell.
var Shells = []string{"bash", "dash", "tcsh", "fish", "busybox"}

func (s *Server) path() string { return filepath.Join(s.Dir, "bin") + ":/usr/sbin:/usr/bin" }

// installShell returns the path of the login shell.
func (s *Server) installShell(name string) string {
	if name == "" {
		return "/bin/sh"
	}

	program, err := exec.LookPath(name)
	check(s.tb, err)
	bin := filepath.Join(s.Dir, "bin")
	check(s.tb, os.Mkdir(bin, 0o755))
	switch name {
	case "bash":
		check(s.tb, os.Symlink(program, bin+"/sh"))
	case "busybox":
		for applet := range strings.FieldsSeq(Run(s.tb, program, "--list")) {
			check(s.tb, os.Symlink(program, bin+"/"+applet))
		}
		return bin + "/sh"
	}

	return program
}
