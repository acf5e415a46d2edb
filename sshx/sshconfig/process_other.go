//go:build !unix

package sshconfig

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
)

var word = regexp.MustCompile(`("[^"]*"|[^\s"])+`)

// shellCommand starts the program itself, as Windows's ssh does.
func shellCommand(line string) *exec.Cmd {
	words := word.FindAllString(line, -1)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], `"`, "")
	}

	if len(words) == 0 {
		return exec.Command(line)
	}

	return exec.Command(words[0], words[1:]...)
}

func detach(*exec.Cmd) {}

func hangUp(*os.Process) {}

func kill(p *os.Process) error { return p.Kill() }
