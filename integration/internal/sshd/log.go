package sshd

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	offerLine = regexp.MustCompile(`userauth_pubkey: (?:in)?valid user \S+ querying public key (\S+)`)
	usedLine  = regexp.MustCompile(`(?:kex: algorithm:|kex: host key algorithm:| MAC:|(?:querying|attempting) public key) (\S+)`)
)

// Offers returns the algorithm of each key that clients put to OpenSSH.
func (s *Server) Offers() (algorithms []string) {
	for _, match := range offerLine.FindAllStringSubmatch(s.Log(), -1) {
		algorithms = append(algorithms, match[1])
	}
	return algorithms
}

// RequireNoSHA1 fails the test if OpenSSH's log shows SHA-1 in a key exchange,
// host signature, MAC or user signature, or shows no algorithm at all.
func (s *Server) RequireNoSHA1() {
	s.tb.Helper()
	used := usedLine.FindAllStringSubmatch(s.Log(), -1)
	if len(used) == 0 {
		s.tb.Errorf("the log names no algorithm:\n%s", s.Log())
	}

	for _, match := range used {
		if strings.Contains(match[1], "sha1") || strings.HasPrefix(match[1], "ssh-rsa") {
			s.tb.Errorf("the server's log shows SHA-1: %s", match[0])
		}
	}
}

// SudoFailures returns how many failures pam_faillock has on record for User.
func (s *Server) SudoFailures() int {
	const recordSize = 64
	records, _ := os.ReadFile(filepath.Join(s.Dir, "faillock", User))
	return len(records) / recordSize
}
