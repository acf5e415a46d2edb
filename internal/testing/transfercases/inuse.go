//go:build unix

package transfercases

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing/fstest"

	"github.com/latchkey/latchkey/sshx/transfer"
)

func (f fixture) link(target, name string) {
	f.Helper()
	f.check(os.Symlink(target, filepath.Join(f.local, name)))
}

func (f fixture) wantLink(name, target string) {
	f.Helper()
	if got, err := os.Readlink(filepath.Join(f.local, name)); got != target {
		f.Errorf("%s leads to %q, want %q; %v", name, got, target, err)
	}
}

func (f fixture) refused(words string, files ...transfer.File) {
	f.Helper()
	report, err := transfer.Upload(f.Context(), f.client, files, f.o)
	if !strings.Contains(fmt.Sprint(err), words) || len(report.Changed) > 0 {
		f.Errorf("%v: %q, %v; want a refusal with %q", files, report, err, words)
	}
}

func links(f fixture) {
	f.upload(f.file("target", "kept", 0o644))
	f.link("target", "link")
	f.link("nowhere", "dangling")

	for _, f.o.InPlace = range []bool{false, true} {
		f.refused("target", f.file("first", "x", 0), f.file("link", "new", 0))
		f.refused("ReplaceLinks", f.file("dangling", "new", 0))
	}

	f.wantLink("link", "target")
	if _, err := os.Stat(filepath.Join(f.local, "first")); err == nil {
		f.Error("a file was written before the refusal")
	}

	f.o.ReplaceLinks = true
	f.upload(f.file("link", "in place", 0))
	f.want("link", "in place", 0o600)
	f.want("target", "kept", 0o644)
}

func inPlace(f fixture) {
	f.o.InPlace = true
	f.o.SkipUnchanged = true
	f.upload(f.file("sub/f", noise(100_000), 0o644))
	before, err := os.Stat(filepath.Join(f.local, "sub/f"))
	f.check(err)

	for _, changes := range []int{1, 0} {
		if report := f.upload(f.file("sub/f", "short", 0o600)); len(report.Changed) != changes {
			f.Errorf("report = %q", report)
		}
	}

	f.want("sub/f", "short", 0o600)

	_, err = transfer.Edit(f.Context(), f.client, f.remote+"/sub/f", f.o, appending("er"))
	f.check(err)
	f.want("sub/f", "shorter", 0o600)
	if after, _ := os.Stat(filepath.Join(f.local, "sub/f")); !os.SameFile(before, after) {
		f.Error("the file was replaced")
	}
}

func treeKeepsFolders(f fixture) {
	f.upload(transfer.File{Path: f.remote + "/tmp", Mode: fs.ModeDir | fs.ModeSticky | 0o777}, transfer.File{Path: f.remote + "/root", Mode: fs.ModeDir})
	f.link("root", "linked")

	tree := fstest.MapFS{"tmp/a": {Mode: 0o444}, "root/b": {Mode: 0o444}, "linked/c": {Mode: 0o444}, "new/d": {Mode: 0o444}}
	files, err := transfer.Tree(tree, f.remote)
	f.check(err)
	f.upload(files...)

	f.want("tmp", "", fs.ModeDir|fs.ModeSticky|0o777)
	f.want("root", "", fs.ModeDir|0o700)
	f.want("root/c", "", 0o444)
	f.want("new", "", fs.ModeDir|0o755)
}

func spentReaders(f fixture) {
	content := noise(600_000)
	opened, err := fstest.MapFS{"f": {Data: []byte(content)}}.Open("f")
	f.check(err)
	var both sync.WaitGroup
	for _, name := range []string{"a", "b"} {
		both.Go(func() {
			if _, err := transfer.Upload(f.Context(), f.client, []transfer.File{{Path: f.remote + "/" + name, Content: opened}}, f.o); err != nil {
				f.Error(err)
			}
		})
	}

	both.Wait()
	f.want("a", content, 0o600)
	f.want("b", content, 0o600)

	once := f.file("a", "once", 0)
	f.upload(once)
	drained := strings.NewReader("x")
	_, _ = io.Copy(io.Discard, drained)
	for _, f.o.InPlace = range []bool{false, true} {
		f.refused("spent", once)
		f.refused("spent", transfer.File{Path: once.Path, Content: drained})
	}

	f.want("a", "once", 0o600)
}

func stat(f fixture) {
	files := []transfer.File{{Path: f.remote + "/dir", Mode: fs.ModeDir | 0o750}}
	paths := []string{f.remote + "/absent", f.remote + "/link", "~/" + f.remote + "/dir"}
	for _, name := range awkward {
		files = append(files, f.file(name, name, 0o640))
		paths = append(paths, f.remote+"/"+name)
	}

	f.upload(files...)
	f.link("ends\n", "link")

	infos, err := transfer.Stat(f.Context(), f.client, paths, f.o)
	f.check(err)
	link := infos[f.remote+"/link"]
	dir := infos["~/"+f.remote+"/dir"]
	if len(infos) != len(awkward)+2 || link.Link != "ends\n" || link.Mode.Type() != fs.ModeSymlink || dir.Mode != fs.ModeDir|0o750 {
		f.Errorf("%d entries; the link is %+v, the folder %+v", len(infos), link, dir)
	}

	for _, name := range awkward {
		got := infos[f.remote+"/"+name]
		if got.Mode != 0o640 || got.Size != int64(len(name)) || got.SHA256 != sha256.Sum256([]byte(name)) || got.Owner != dir.Owner {
			f.Errorf("%q: %+v", name, got)
		}
	}
}

func appending(text string) func([]byte) ([]byte, error) {
	return func(old []byte) ([]byte, error) { return append(old, text...), nil }
}

func edit(f fixture) {
	edit := func(name string, wantChange bool, change func([]byte) ([]byte, error)) {
		f.Helper()
		changed, err := transfer.Edit(f.Context(), f.client, f.remote+"/"+name, f.o, change)
		if err != nil || changed != wantChange {
			f.Errorf("Edit(%s) = %t, %v", name, changed, err)
		}
	}

	edit("new/f", false, appending(""))
	edit("new/f", true, appending("created"))
	f.want("new/f", "created", 0o600)

	f.upload(f.file("real/f", "1", 0o755))
	f.link("real/f", "link")
	edit("link", true, appending("2"))
	edit("link", false, appending(""))

	calls := 0
	edit("link", true, func(old []byte) ([]byte, error) {
		calls++
		if calls == 1 {
			f.check(os.WriteFile(filepath.Join(f.local, "real/f"), []byte("other"), 0))
		}
		return append(old, "3"...), nil
	})
	f.want("real/f", "other3", 0o755)
	f.wantLink("link", "real/f")

	declined := errors.New("declined")
	_, err := transfer.Edit(f.Context(), f.client, f.remote+"/link", f.o, func([]byte) ([]byte, error) { return nil, declined })
	if left, _ := os.ReadDir(filepath.Join(f.local, "real")); !errors.Is(err, declined) || len(left) != 1 {
		f.Errorf("left %v; error = %v", left, err)
	}
}

func racingEdits(f fixture) {
	const editors = "abcd"
	f.upload(transfer.File{Path: f.remote, Mode: fs.ModeDir})
	var all sync.WaitGroup
	for _, letter := range editors {
		all.Go(func() {
			if _, err := transfer.Edit(f.Context(), f.client, f.remote+"/f", f.o, appending(string(letter))); err != nil {
				f.Error(err)
			}
		})
	}

	all.Wait()

	got, _ := os.ReadFile(filepath.Join(f.local, "f"))
	slices.Sort(got)
	if string(got) != editors {
		f.Errorf("the file holds %q", got)
	}
}

func cancelledReport(f fixture) {
	var files []transfer.File
	for i := range 100 {
		files = append(files, f.file(fmt.Sprint(i), "x", 0))
	}

	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()

	f.o.Progress = func(p transfer.Progress) {
		if p.Path == files[70].Path {
			cancel()
		}
	}

	report, err := transfer.Upload(ctx, f.client, files, f.o)
	if !errors.Is(err, context.Canceled) {
		f.Errorf("error = %v", err)
	}

	f.eventually("no temporary file is left", func() bool { return len(f.temporaries()) == 0 })
	for i, file := range files {
		_, err := os.Stat(filepath.Join(f.local, fmt.Sprint(i)))
		listed := slices.Contains(report.Changed, file.Path)
		unknown := listed && slices.Contains(report.Unconfirmed, file.Path)
		if listed != (err == nil) && !unknown {
			f.Errorf("%s: listed %t, and on the host: %v", file.Path, listed, err)
		}
	}
}
