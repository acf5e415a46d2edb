package fileshell

import (
	"bufio"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

func FuzzRequest(f *testing.F) {
	f.Add("a\ntouch MARK\n b\\101%\xff")
	f.Fuzz(func(t *testing.T, name string) {
		want := Request{Op: Commit, Size: 5, Mode: 0o640 | fs.ModeSetgid, Owner: "a:b", Skip: true, Temp: TempName(), Path: "/" + name}
		line := want.Line("M")
		got, err := ReadRequest(bufio.NewReader(strings.NewReader(line)), "M")
		want.Path = launch.Octal(want.Path, " ")
		if got != want || err != nil || strings.Count(line, "\n") != 1 || !IsTempName(got.Temp) {
			t.Errorf("%q came back as %+v, %v", line, got, err)
		}
		if _, err := ReadRequest(bufio.NewReader(strings.NewReader(line)), "other"); err == nil {
			t.Error("a line without the marker was taken")
		}
	})
}

func TestSplitterAtEveryBoundary(t *testing.T) {
	output := "hello" + Reply{Status: OK}.Line("MARK") + "MAR MARK\ndata MARK" + Reply{Failed, "a\nb"}.Line("MARK") + "bye"
	for size := 1; size <= len(output); size++ {
		var got string
		s := &Splitter{
			Marker: "MARK",
			Data:   func(p []byte) error { got += string(p); return nil },
			Reply:  func(r Reply) { got += "<" + string(r.Status) + "," + r.Detail + ">" },
		}
		for piece := range slices.Chunk([]byte(output), size) {
			if _, err := s.Write(piece); err != nil {
				t.Fatal(err)
			}
		}
		if got += string(s.Held()); got != "hello<ok,>MAR MARK\ndata MARK<failed,a b>bye" {
			t.Fatalf("in pieces of %d: %q", size, got)
		}
	}
	if _, err := (&Splitter{Marker: "MARK"}).Write([]byte("MARK:" + strings.Repeat("x", maxReply))); err == nil {
		t.Error("an endless reply was held")
	}
}
