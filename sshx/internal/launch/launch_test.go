//go:build unix

package launch

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

func FuzzSpecsComeBack(f *testing.F) {
	for flags := range uint8(16) {
		f.Add("id", "", flags)
		f.Add("-a\n'b' \\101 % !\xff \"$1\"", "x\n' ; \\=\"$1\"", flags)
	}
	f.Fuzz(func(t *testing.T, line, value string, flags uint8) {
		want := Spec{Line: line, Header: flags&1 != 0, Sudo: flags&2 != 0 || flags&1 == 0, Root: flags&4 != 0}
		if want.Header {
			want.Env = map[string]string{"A": value, "B": ""}
		}
		if want.Sudo && !want.Root && flags&8 != 0 {
			want.Nonce = "NONCE"
		}
		if line == "" || strings.HasSuffix(line, fromHeader) {
			return
		}
		command, stdin := want.Command(), bufio.NewReader(strings.NewReader(want.Input()+"rest"))
		got, ok := Parse(command, want.Root)
		err := got.ReadInput(stdin)
		if rest, _ := io.ReadAll(stdin); !ok || err != nil || !reflect.DeepEqual(got, want) || string(rest) != "rest" {
			t.Errorf("%s came back as %+v, %t, %v", command, got, ok, err)
		}
		if strings.ContainsFunc(command, odd) {
			t.Errorf("a login shell may act on %q", command)
		}
	})
}

func TestOtherCommandsAreNoSpecs(t *testing.T) {
	for _, command := range []string{"", "id", "sh -c 'id'", "sudo id", "sudo -n -- sh -c id", "echo sudo -n -- sh -c 'id'"} {
		if _, ok := Parse(command, false); ok {
			t.Errorf("%q was taken", command)
		}
	}
	if err := (&Spec{Header: true}).ReadInput(bufio.NewReader(strings.NewReader("x\n"))); err == nil {
		t.Error("a line was taken for a header")
	}
}

func TestMarkersAreNotInTheCommand(t *testing.T) {
	command := Spec{Line: "id", Sudo: true, Nonce: "N"}.Command()
	if strings.Contains(command, Prompt("N")) || strings.Contains(command, Ready("N")) {
		t.Error(command)
	}
}

// With only sh on PATH, no other program can have got a value as its argument.
func TestShGetsLineAndValuesWhole(t *testing.T) {
	bin := t.TempDir()
	if err := os.Symlink("/bin/sh", bin+"/sh"); err != nil {
		t.Fatal(err)
	}
	run := func(s Spec, input string) string {
		cmd := exec.Command("/bin/sh", "-c", s.Command())
		cmd.Env, cmd.Stdin = []string{"PATH=" + bin}, strings.NewReader(input)
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	var text string
	for c := range 255 {
		text += string([]byte{byte(c + 1)})
	}
	for _, s := range []Spec{
		{Line: `read -r x; printf %s%s "$A" "$x$#"`, Header: true, Env: map[string]string{"A": text}},
		{Line: "read -r x\nprintf %s%s " + Quote(text) + ` "$x$#"`},
	} {
		if got := run(s, s.Input()+"input\n"); got != text+"input0" || strings.Contains(s.Command(), "ABC") == s.Header {
			t.Errorf("%s printed %q", s.Command(), got)
		}
	}
	broken := Spec{Line: "echo ran; (", Header: true, Env: map[string]string{"A": "hunter2"}}
	if got := run(broken, broken.Input()); strings.Contains(got, "hunter2") {
		t.Errorf("a syntax error printed %q", got)
	}
	cut := Spec{Line: "echo ran", Header: true}
	if got := run(cut, strings.TrimSuffix(cut.Input(), "\n")); got != "" {
		t.Errorf("a header that was cut off printed %q", got)
	}
}

func TestConceal(t *testing.T) {
	s := Spec{Line: "use\nhunter2", Sudo: true}
	got, found := s.Conceal(`may not execute '/bin/sh -c ` + fromOctal + ` sh use\012hunter2' as root`)
	if !found || got != "may not execute '/bin/sh -c …" {
		t.Errorf("got %q", got)
	}
	if got, found := s.Conceal("use: not found"); found || got != "use: not found" {
		t.Errorf("got %q", got)
	}
}
