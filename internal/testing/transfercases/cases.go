//go:build unix

// Package transfercases holds the behaviour of package transfer as one table,
// which runs against the stand-in and against each real server.
package transfercases

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

type fixture struct {
	*testing.T
	client *sshx.Client
	remote string // relative to the login's folder
	local  string // the same folder, as the test sees it
	o      transfer.Options
}

// Run runs every case. The login's folder must be home on this machine.
func Run(t *testing.T, client *sshx.Client, home string, o transfer.Options) {
	for name, test := range map[string]func(fixture){
		"modes-and-names": modesAndNames, "skip": skip, "interrupted": interrupted,
		"reuse": reuse, "collisions": collisions, "trees": trees, "read-and-remove": readAndRemove,
		"leftovers": leftovers, "one-of-many-fails": oneOfManyFails, "coupled-readers": coupledReaders,
		"links": links, "in-place": inPlace, "tree-keeps-folders": treeKeepsFolders, "spent-readers": spentReaders,
		"stat": stat, "edit": edit, "racing-edits": racingEdits, "cancelled-report": cancelledReport,
		"round-trip": func(f fixture) { RoundTrip(f.T, f.client, f.remote, f.o) },
	} {
		t.Run(name, func(t *testing.T) { test(fixture{t, client, name, filepath.Join(home, name), o}) })
	}
	_ = filepath.WalkDir(home, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && d.Name() == "MARK" {
			t.Errorf("a name ran as a command, and made %s", path)
		}
		return nil
	})
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) file(name, content string, mode fs.FileMode) transfer.File {
	// The wrapper hides the reader's size.
	return transfer.File{Path: f.remote + "/" + name, Mode: mode, Content: struct{ io.Reader }{strings.NewReader(content)}}
}

func (f fixture) upload(files ...transfer.File) transfer.Report {
	f.Helper()
	report, err := transfer.Upload(f.Context(), f.client, files, f.o)
	f.check(err)
	return report
}

func (f fixture) want(path, content string, mode fs.FileMode) {
	f.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.local, path)
	}

	info, err := os.Lstat(path)
	f.check(err)
	if got, _ := os.ReadFile(path); string(got) != content || info.Mode() != mode {
		f.Errorf("%s has %d bytes (%.20q) and mode %s, want %d (%.20q) and %s", path, len(got), got, info.Mode(), len(content), content, mode)
	}
}

func (f fixture) temporaries() []string {
	found, _ := filepath.Glob(filepath.Join(f.local, ".latchkey-*"))
	return found
}

func (f fixture) eventually(what string, ok func() bool) {
	f.Helper()
	for start := time.Now(); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			f.Fatalf("never happened: %s", what)
		}
	}
}

func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return string(data)
}

var awkward = []string{"a b", "it's", `$(touch x)`, "-rf", "new\nline", `back\slash`, "*", "é", "%s",
	"a\ntouch MARK\nb", "wow!x", "ends\n", " ends ", `a\`, `\101`, "a:", `"; touch MARK; "`, "`touch MARK`", "\x01\x7f\t\r"}

func modesAndNames(f fixture) {
	big := noise(700_001)
	files := []transfer.File{
		f.file("deep/er/key", "secret", 0), f.file("empty", "", 0o444), f.file("big", big, 0o666),
		f.file("tool", "#!/bin/sh\n", 0o755|fs.ModeSetuid), f.file("private/key", "k", 0o640),
		{Path: "~/" + f.remote + "/private", Mode: fs.ModeDir},
	}
	for _, name := range awkward {
		files = append(files, f.file(name, name, 0o644))
	}

	progress := map[string]int64{}
	f.o.Progress = func(p transfer.Progress) { progress[p.Path] = p.Bytes }
	if report := f.upload(files...); len(report.Changed) != len(files) || !slices.IsSorted(report.Changed) {
		f.Errorf("report = %q", report)
	}
	if got := progress[f.remote+"/big"]; got != int64(len(big)) {
		f.Errorf("progress ended at %d", got)
	}

	f.want("deep/er/key", "secret", 0o600)
	f.want("empty", "", 0o444)
	f.want("big", big, 0o666)
	f.want("tool", "#!/bin/sh\n", 0o755|fs.ModeSetuid)
	f.want("private", "", fs.ModeDir|0o700)
	for _, name := range awkward {
		f.want(name, name, 0o644)
	}
}

func skip(f fixture) {
	f.o.SkipUnchanged = true
	big := noise(32<<10 + 128<<10)
	folder := transfer.File{Path: f.remote, Mode: fs.ModeDir | 0o750}
	f.upload(folder)
	for _, step := range []struct {
		content string
		mode    fs.FileMode
	}{{big, 0o600}, {big, 0o644}, {big + "x", 0o644}, {big + "y", 0o644}, {big, 0o644}, {big[:5], 0o644}, {"", 0o644}} {
		if report := f.upload(f.file("f", step.content, step.mode)); len(report.Changed) != 1 {
			f.Errorf("%d bytes, %s: report = %q", len(step.content), step.mode, report)
		}

		f.want("f", step.content, step.mode)
		before, _ := os.Stat(filepath.Join(f.local, "f"))
		report := f.upload(folder, f.file("f", step.content, step.mode))
		after, _ := os.Stat(filepath.Join(f.local, "f"))
		if len(report.Changed) != 0 || len(report.Unchanged) != 2 || !os.SameFile(before, after) {
			f.Errorf("%d bytes again: report = %q", len(step.content), report)
		}
	}

	f.eventually("no temporary file is left", func() bool { return len(f.temporaries()) == 0 })
}

func interrupted(f fixture) {
	f.upload(f.file("f", "old", 0o644))
	for _, cause := range []error{io.ErrUnexpectedEOF, fmt.Errorf("body: %w", io.EOF)} {
		broken := transfer.File{Path: f.remote + "/f", Content: io.MultiReader(strings.NewReader(noise(100_000)), iotest.ErrReader(cause))}
		report, err := transfer.Upload(f.Context(), f.client, []transfer.File{broken}, f.o)
		if err == nil || !strings.Contains(err.Error(), cause.Error()) || len(report.Changed) != 0 {
			f.Errorf("with a reader that fails: %q, %v", report, err)
		}
		f.eventually("no temporary file is left", func() bool { return len(f.temporaries()) == 0 })
	}

	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()

	stalled, feed := io.Pipe()
	defer feed.Close()

	ended := make(chan error, 1)
	go func() {
		file := transfer.File{Path: f.remote + "/f", Mode: 0o644, Content: io.MultiReader(strings.NewReader(noise(100_000)), stalled)}
		_, err := transfer.Upload(ctx, f.client, []transfer.File{file}, f.o)
		ended <- err
	}()

	f.eventually("part of the file arrives", func() bool {
		for _, name := range f.temporaries() {
			if info, err := os.Stat(name); err == nil && info.Mode() != 0o600 {
				f.Fatalf("the partial file has mode %s", info.Mode())
			} else if err == nil && info.Size() > 0 {
				return true
			}
		}
		return false
	})
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		f.Errorf("cancelled: %v", err)
	}

	f.eventually("no temporary file is left", func() bool { return len(f.temporaries()) == 0 })
	f.want("f", "old", 0o644)
}

func reuse(f fixture) {
	source := f.TempDir()
	content := noise(100_000)
	f.check(os.WriteFile(source+"/tree", []byte(content), 0o600))
	files, err := transfer.Tree(os.DirFS(source), f.remote)
	f.check(err)
	opened, err := os.Open(source + "/tree")
	f.check(err)
	defer opened.Close()

	for name, r := range map[string]io.Reader{
		"strings": strings.NewReader(content), "bytes": bytes.NewReader([]byte(content)), "buffer": bytes.NewBufferString(content), "file": opened,
	} {
		files = append(files, transfer.File{Path: f.remote + "/" + name, Content: r})
	}

	var twice sync.WaitGroup
	for range 2 {
		twice.Go(func() {
			if _, err := transfer.Upload(f.Context(), f.client, files, f.o); err != nil {
				f.Error(err)
			}
		})
	}

	twice.Wait()
	f.upload(files...)
	for _, file := range files {
		f.want(filepath.Base(file.Path), content, 0o600)
	}
}

func collisions(f fixture) {
	f.o.ReplaceLinks = true
	f.upload(f.file("dir/target", "kept", 0o644))
	f.check(os.Symlink("dir/target", filepath.Join(f.local, "link")))
	f.check(os.Symlink("dir", filepath.Join(f.local, "dirlink")))
	f.check(syscall.Mkfifo(filepath.Join(f.local, "fifo"), 0o644))
	for _, file := range []transfer.File{
		f.file("dir", "x", 0), f.file("dirlink", "x", 0), f.file("fifo", "x", 0), f.file("dir/target/below", "x", 0),
		{Path: f.remote + "/dir/target", Mode: fs.ModeDir},
	} {
		_, err := transfer.Upload(f.Context(), f.client, []transfer.File{file}, f.o)
		if failed, ok := errors.AsType[*fs.PathError](err); !ok || failed.Path != file.Path {
			f.Errorf("%v: error = %v", file, err)
		}
	}

	f.upload(f.file("link", "new", 0))
	f.check(os.Symlink("dir/target", filepath.Join(f.local, "gone")))
	_, err := transfer.Remove(f.Context(), f.client, []string{f.remote + "/gone"}, f.o)
	if _, left := os.Lstat(filepath.Join(f.local, "gone")); err != nil || left == nil {
		f.Errorf("Remove left the link: %v", err)
	}

	f.want("link", "new", 0o600)
	f.want("dir/target", "kept", 0o644)
	f.eventually("no temporary file is left", func() bool { return len(f.temporaries()) == 0 })
}

func trees(f fixture) {
	tree := fstest.MapFS{"sub": {Mode: fs.ModeDir | 0o550}, "sub/key": {Data: []byte("k"), Mode: 0o400}, "empty": {Mode: fs.ModeDir | 0o771}}
	for _, name := range awkward {
		tree[name] = &fstest.MapFile{Data: []byte(name), Mode: 0o755}
	}

	files, err := transfer.Tree(tree, f.remote)
	f.check(err)
	f.upload(files...)
	f.check(os.Symlink("/", filepath.Join(f.local, "out")))

	dest := filepath.Join(f.TempDir(), "new")
	f.o.SkipUnchanged = true
	for run, changed := range []int{len(awkward) + 1, 0} {
		report, err := transfer.Download(f.Context(), f.client, f.remote, dest, f.o)
		f.check(err)
		if len(report.Changed) != changed || !slices.Equal(report.Ignored, []string{"out"}) {
			f.Errorf("run %d: report = %q", run, report)
		}
	}

	f.want(dest, "", fs.ModeDir|0o700)
	f.want(dest+"/sub/key", "k", 0o400)
	f.want(dest+"/empty", "", fs.ModeDir|0o771)
	for _, name := range awkward {
		f.want(dest+"/"+name, name, 0o755)
	}

	f.check(os.WriteFile(dest+"/key", []byte("K"), 0o400))
	watching := f.o
	watching.Progress = func(transfer.Progress) {
		partial, _ := filepath.Glob(dest + "/.latchkey-*")
		if info, err := os.Stat(strings.Join(partial, "")); err != nil || info.Mode() != 0o600 {
			f.Errorf("the partial download %v is not private (%v)", partial, err)
		}
	}

	_, err = transfer.Download(f.Context(), f.client, f.remote+"/sub/key", dest, watching)
	f.check(err)
	f.want(dest+"/key", "k", 0o400)

	dest = f.TempDir()
	outside := f.TempDir()
	f.check(os.Symlink(outside, dest+"/sub"))
	_, err = transfer.Download(f.Context(), f.client, f.remote, dest, f.o)
	if escaped, _ := os.ReadDir(outside); err == nil || len(escaped) > 0 {
		f.Errorf("through a link out of the destination: wrote %v, error %v", escaped, err)
	}
	if _, err := transfer.Download(f.Context(), f.client, f.remote+"/absent", dest, f.o); !errors.Is(err, fs.ErrNotExist) {
		f.Errorf("an absent tree: %v", err)
	}
}

func readAndRemove(f fixture) {
	content := noise(200_000)
	path := f.remote + "/f"
	f.upload(f.file("f", content, 0o750|fs.ModeSetuid))
	var got bytes.Buffer
	if mode, err := transfer.Read(f.Context(), f.client, path, &got, f.o); err != nil || mode != 0o750|fs.ModeSetuid || got.String() != content {
		f.Errorf("Read = %s, %d bytes, %v", mode, got.Len(), err)
	}

	full, failing := io.Pipe()
	full.CloseWithError(syscall.ENOSPC)
	if _, err := transfer.Read(f.Context(), f.client, path, failing, f.o); !errors.Is(err, syscall.ENOSPC) {
		f.Errorf("Read to a full disk: %v", err)
	}
	if _, err := transfer.Read(f.Context(), f.client, f.remote, &got, f.o); err == nil || !strings.Contains(err.Error(), "folder") {
		f.Errorf("Read of a folder: %v", err)
	}

	report, err := transfer.Remove(f.Context(), f.client, []string{path, path + "2"}, f.o)
	if err != nil || !slices.Equal(report.Changed, []string{path}) || !slices.Equal(report.Unchanged, []string{path + "2"}) {
		f.Errorf("Remove = %q, %v", report, err)
	}
	if _, err := transfer.Read(f.Context(), f.client, path, &got, f.o); !errors.Is(err, fs.ErrNotExist) {
		f.Errorf("Read after Remove: %v", err)
	}
	if _, err := transfer.Remove(f.Context(), f.client, []string{f.remote}, f.o); err == nil {
		f.Error("Remove took a folder")
	}
}
