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

// tokens are those of ssh_config(5). A path has more of them than a proxy.
func (s settings) tokens(isPath bool) map[string]string {
	t := map[string]string{
		"%%": "%", "%h": s.one("hostname"), "%n": s.hop.host, "%p": s.one("port"), "%r": s.one("user"),
		"%k": cmp.Or(s.one("hostkeyalias"), s.hop.host),
	}
	if !isPath {
		return t
	}
	me := localUser()
	t["%d"], t["%i"], t["%u"], t["%j"] = me.HomeDir, me.Uid, me.Username, ""
	if jumps := s.one("proxyjump"); jumps != "" {
		last, _ := parseHop(jumps[strings.LastIndexByte(jumps, ',')+1:]) // a bad one fails as a jump
		t["%j"] = last.host
	}
	t["%l"], _ = os.Hostname()
	t["%L"], _, _ = strings.Cut(t["%l"], ".")
	// SHA-1 only names a file here.
	fips140.WithoutEnforcement(func() {
		sum := sha1.Sum([]byte(t["%l"] + t["%h"] + t["%p"] + t["%r"] + t["%j"]))
		t["%C"] = hex.EncodeToString(sum[:])
	})
	return t
}

// expand does what ssh -G leaves undone. A path may also have ~ and ${NAME}.
func (s settings) expand(value string, isPath bool) (_ string, err error) {
	tokens, pattern, home := s.tokens(isPath), token, ""
	if isPath {
		pattern = tokenOrVariable
		home, value = cutTilde(value)
	}
	value = pattern.ReplaceAllStringFunc(value, func(name string) string {
		replacement, ok := tokens[name]
		if name[0] == '$' {
			replacement, ok = os.LookupEnv(name[2 : len(name)-1])
		}
		if !ok {
			err = fmt.Errorf("%q is unknown or not set", name)
		}
		return replacement
	})
	return home + value, err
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
