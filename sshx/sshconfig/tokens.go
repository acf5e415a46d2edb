package sshconfig

import (
	"cmp"
	"crypto/fips140"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strings"
)

var (
	token           = regexp.MustCompile(`%.?`)
	tokenOrVariable = regexp.MustCompile(`%.?|\$\{[^}]*\}`)
)

// localUser has the home folder that ssh uses, which is not $HOME's.
func localUser() *user.User {
	if u, err := user.Current(); err == nil {
		return u
	}
	home, _ := os.UserHomeDir()
	return &user.User{HomeDir: home}
}

// proxyTokens are those that ssh_config(5) gives ProxyCommand and ProxyJump.
func (s settings) proxyTokens() map[string]string {
	return map[string]string{
		"%%": "%",
		"%h": s.one("hostname"),
		"%n": s.hop.host,
		"%p": s.one("port"),
		"%r": s.one("user"),
		"%k": cmp.Or(s.one("hostkeyalias"), s.hop.host),
	}
}

// pathTokens are those that ssh_config(5) gives the names of files.
func (s settings) pathTokens() map[string]string {
	t := s.proxyTokens()
	me := localUser()
	t["%d"] = me.HomeDir
	t["%i"] = me.Uid
	t["%u"] = me.Username
	t["%l"], _ = os.Hostname()
	t["%L"], _, _ = strings.Cut(t["%l"], ".")

	jumps := s.one("proxyjump")
	lastJump, _ := parseHop(jumps[strings.LastIndexByte(jumps, ',')+1:]) // a bad one fails as a jump
	t["%j"] = lastJump.host

	// SHA-1 only names a file here.
	fips140.WithoutEnforcement(func() {
		sum := sha1.Sum([]byte(t["%l"] + t["%h"] + t["%p"] + t["%r"] + t["%j"]))
		t["%C"] = hex.EncodeToString(sum[:])
	})
	return t
}

// expandProxy does to a ProxyCommand or ProxyJump what ssh -G leaves undone.
func (s settings) expandProxy(value string) (string, error) {
	return expand(value, token, s.proxyTokens())
}

// expandPath does the same to a file's name, which may also have ~ and ${NAME}.
func (s settings) expandPath(value string) (string, error) {
	home, rest := cutTilde(value)
	rest, err := expand(rest, tokenOrVariable, s.pathTokens())
	return home + rest, err
}

func expand(value string, pattern *regexp.Regexp, tokens map[string]string) (string, error) {
	var err error
	expanded := pattern.ReplaceAllStringFunc(value, func(name string) string {
		replacement, known := tokens[name]
		if name[0] == '$' {
			replacement, known = os.LookupEnv(name[len("${") : len(name)-len("}")])
		}
		if !known {
			err = fmt.Errorf("%q is unknown or not set", name)
		}

		return replacement
	})
	return expanded, err
}

// cutTilde returns the folder that path starts with, if it does with ~ or ~user.
func cutTilde(path string) (home, rest string) {
	first, _, _ := strings.Cut(path, "/")
	if first == "~" {
		return localUser().HomeDir, path[1:]
	}

	if name, ok := strings.CutPrefix(first, "~"); ok {
		if u, err := user.Lookup(name); err == nil {
			return u.HomeDir, path[len(first):]
		}
	}

	return "", path
}
