//go:build unix

package sshconfig

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTokens(t *testing.T) {
	t.Setenv("SET", "%h")
	s := parseSettings(hop{host: "alias"}, "hostname real\r\nport 2\nuser me\nproxyjump a,you@b:3\n")
	me := localUser()
	machine, _ := os.Hostname()
	for value, want := range map[string]string{
		"%h %p %r %n %k %j %%h": "real 2 me alias alias b %h", "${SET}/~": "%h/~", "%u %i %l": me.Username + " " + me.Uid + " " + machine,
		"~/a": me.HomeDir + "/a", "%d/a": me.HomeDir + "/a", "~" + me.Username + "/a": me.HomeDir + "/a", "~nobody-here/a": "~nobody-here/a",
	} {
		if got, err := s.expandPath(value); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", value, got, err, want)
		}
	}
	if got, _ := s.expandPath("%C"); !regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString(got) {
		t.Errorf("%%C gives %q", got)
	}
	if got, err := s.expandProxy("~/${SET} %h"); got != "~/${SET} real" || err != nil {
		t.Errorf("a command gives %q, %v", got, err)
	}
}

func TestSplitPaths(t *testing.T) {
	exists := func(path string) bool { return slices.Contains([]string{"/there", "/there too", "my hosts"}, path) }
	for joined, want := range map[string]string{
		"/a /b": "/a|/b", "/My Keys/a /My Keys/b": "/My Keys/a|/My Keys/b", "/there too": "/there too", "/there near": "/there|near",
		"a b": "a|b", "my hosts b": "my hosts|b", "": "",
	} {
		if got := strings.Join(splitPaths(joined, exists), "|"); got != want {
			t.Errorf("%q gives %q, want %q", joined, got, want)
		}
	}
}

func FuzzHop(f *testing.F) {
	for _, seed := range []string{"me@node:22", "[::1]", "fe80::1%eth0", "-x", "a;b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		h, err := parseHop(given)
		if err == nil && (strings.ContainsAny(h.user+h.host+h.port, " \t\n\r'\"`$\\;&|<>(){}[]*?!~#,=\x00") || h.host[0] == '-' || strings.HasPrefix(h.user, "-")) {
			t.Errorf("%q gives %+v", given, h)
		}
	})
}
