package fileshell

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
)

func FuzzRequestIsOneLineOfEightFields(f *testing.F) {
	f.Add("a\ntouch MARK\n b\\101%\xff")
	f.Fuzz(func(t *testing.T, name string) {
		r := Request{Op: Commit, Size: 5, Mode: 0o640 | fs.ModeSetgid, Flags: []Flag{Edit, Follow}, Temp: TempName(), Path: name}
		line := r.Line("M")
		fields := strings.Fields(line)
		if len(fields) != 8 || strings.Count(line, "\n") != 1 || !strings.HasPrefix(line, "M commit 5 2640 - edit,follow ") || !IsTempName(fields[6]) {
			t.Errorf("the line is %q", line)
		}
	})
}

func TestSplitterAtEveryBoundary(t *testing.T) {
	const output = "helloMARK:ok\nMAR MARK\ndata MARKMARK:failed a b\nbye"
	for size := 1; size <= len(output); size++ {
		var got string
		s := &splitter{
			marker:  "MARK",
			onData:  func(p []byte) error { got += string(p); return nil },
			onReply: func(r Reply) { got += "<" + string(r.Status) + "," + r.Detail + ">" },
		}
		for piece := range slices.Chunk([]byte(output), size) {
			if _, err := s.Write(piece); err != nil {
				t.Fatal(err)
			}
		}

		got += string(s.held)
		if got != "hello<ok,>MAR MARK\ndata MARK<failed,a b>bye" {
			t.Fatalf("in pieces of %d: %q", size, got)
		}
	}

	endless := "MARK:" + strings.Repeat("x", maxReply)
	if _, err := (&splitter{marker: "MARK"}).Write([]byte(endless)); err == nil {
		t.Error("an endless reply was held")
	}
}

var sampleStat = "absent \x00link a\nb\x00batch \x00unsafe /l\x00" +
	"lrwxrwxrwx 1 2 3 a:domain users\n89a0 7 8 9 UNKNOWN:g\n" + strings.Repeat("ab", 32) + "\n"

func TestParseStat(t *testing.T) {
	entries, err := parseStat(sampleStat, 4)
	if err != nil {
		t.Fatal(err)
	}

	link, file := entries[1], entries[2]
	if entries[0].Problem.Status != Absent || entries[3].Problem != (Reply{UnsafeLink, "/l"}) {
		t.Errorf("the problems are %v and %v", entries[0].Problem, entries[3].Problem)
	}
	if link.Link != "a\nb" || link.Mode != fs.ModeSymlink|0o777 || link.Group != "domain users" {
		t.Errorf("the link is %+v", link)
	}
	if file.Mode != fs.ModeSetuid|0o640 || file.User != "7" || file.Size != 9 || len(file.SHA256) != 32 {
		t.Errorf("the file is %+v", file)
	}

	for cut := range len(sampleStat) {
		if _, err := parseStat(sampleStat[:cut], 4); err == nil {
			t.Errorf("the first %d bytes were taken", cut)
		}
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add(sampleStat, uint8(4))
	f.Fuzz(func(t *testing.T, answer string, count uint8) {
		entries, err := parseStat(answer, int(count))
		if err == nil && len(entries) != int(count) {
			t.Errorf("%d entries for %d paths", len(entries), count)
		}
	})
}
