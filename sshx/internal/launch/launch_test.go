//go:build unix

package launch

import (
	"os/exec"
	"strings"
	"testing"
)

func TestCommandIsPrintableAndHoldsNoMarker(t *testing.T) {
	for _, tty := range []bool{false, true} {
		command := Spec{Line: "a\n'b' !\xff", Mode: SudoAsking, Nonce: "N", TTY: tty}.Command()
		if strings.ContainsFunc(command, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("a login shell may act on %q", command)
		}
		for _, marker := range []string{MarkPIDs, MarkPrompt, MarkReady, MarkOutput} {
			if strings.Contains(command, "N"+marker) {
				t.Errorf("the command holds %q", marker)
			}
		}
	}
}

// run returns what the line printed on both streams.
func run(s Spec, input string) string {
	s.Mode = AsLogin
	s.Nonce = "N"
	cmd := exec.Command("/bin/sh", "-c", s.Command())
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	_, printed, _ := strings.Cut(string(out), "N"+MarkOutput)
	return printed
}

func everyByte() string {
	var all []byte
	for c := range 255 {
		all = append(all, byte(c+1))
	}
	return string(all)
}

func TestShGetsLineAndValuesWhole(t *testing.T) {
	for _, s := range []Spec{
		{Line: `read -r x; printf %s%s "$A" "$x$#"`, LineInHeader: true, Env: map[string]string{"A": everyByte()}},
		{Line: "read -r x\nprintf %s%s " + Quote(everyByte()) + ` "$x$#"`},
	} {
		if got := run(s, s.Header()+"input\n"); got != everyByte()+"input0" {
			t.Errorf("%s printed %q", s.Command(), got)
		}
		if strings.Contains(s.Command(), "ABC") == s.LineInHeader {
			t.Errorf("LineInHeader is %t, and the command is %s", s.LineInHeader, s.Command())
		}
	}
}

func TestSyntaxErrorShowsNoValue(t *testing.T) {
	s := Spec{Line: "echo ran; (", LineInHeader: true, Env: map[string]string{"A": "hunter2"}}
	if got := run(s, s.Header()); got == "" || strings.Contains(got, "hunter2") {
		t.Errorf("printed %q", got)
	}
}

func TestLineRunsOnlyAfterTheWholeHeader(t *testing.T) {
	for _, inHeader := range []bool{false, true} {
		s := Spec{Line: "echo ran", LineInHeader: inHeader}
		if got := run(s, strings.TrimSuffix(s.Header(), "\n")); got != "" {
			t.Errorf("a header that was cut off printed %q", got)
		}
	}
}

func TestConceal(t *testing.T) {
	got, cut := Conceal(`may not execute '/bin/sh -c script sh use hunter2' as root`)
	if !cut || got != "may not execute '/bin/sh -c …" {
		t.Errorf("got %q", got)
	}
	if got, cut := Conceal("use: not found"); cut || got != "use: not found" {
		t.Errorf("got %q", got)
	}
}
