package keysurvey

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

type discard struct{ io.Writer }

func (discard) Close() error { return nil }

func survey(output string) ([]Account, error) {
	return Survey(Request{Marker: "M", OpenSSH: true}, discard{io.Discard}, strings.NewReader(strings.ReplaceAll(output, "|", "\nM ")))
}

const answer = "noise|match Address 10.0.0.0/8\n|setting /office/%U # a comment\n|match User b\n|setting unused\n|default .ssh/keys /all/*\n" +
	"|account a:1:2:/home/a\n|account b:3:4:/home/b\n|files %h/%%%u none\n|ready\n" +
	"|pattern /home/a/.ssh/keys\n|nofolder\n|pattern /all/*\n|file /all/1\nno final newline|file /all/2\nM\n\n" +
	"|pattern /home/b/%b\n|file /home/b/%b\n|unreadable\n|end\n"

func TestSurvey(t *testing.T) {
	want := []Account{
		{Name: "a", UID: "1", GID: "2", Home: "/home/a", Files: []File{
			{Path: "/home/a/.ssh/keys", NoFolder: true},
			{Path: "/all/1", Content: "no final newline", Exists: true, Shared: true},
			{Path: "/all/2", Content: "M\n\n", Exists: true, Shared: true},
			{Path: "/office/1", OtherClients: true},
		}},
		{Name: "b", UID: "3", GID: "4", Home: "/home/b", Files: []File{
			{Path: "/home/b/%b", Exists: true, Err: errUnreadable},
			{Path: "/office/3", OtherClients: true},
		}},
	}

	got, err := survey(answer)
	if diff := cmp.Diff(want, got, cmpopts.EquateErrors()); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestAnAnswerThatIsCutShortIsNoEmptyOne(t *testing.T) {
	for end := range len(answer) {
		if _, err := survey(answer[:end]); !errors.Is(err, ErrCutShort) {
			t.Fatalf("after %d bytes: got %v", end, err)
		}
	}
}

func FuzzSurvey(f *testing.F) {
	f.Add(answer)
	f.Fuzz(func(t *testing.T, output string) {
		if _, err := survey(output); err == nil && !strings.Contains(output, "end") {
			t.Error("an answer without an end was accepted")
		}
	})
}
