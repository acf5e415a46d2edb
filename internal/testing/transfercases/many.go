//go:build unix

package transfercases

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/latchkey/latchkey/sshx/transfer"
)

func leftovers(f fixture) {
	f.upload(f.file("f", "1", 0))
	dest := f.TempDir()
	stale := ".latchkey-" + strings.Repeat("A", 26)
	fresh := ".latchkey-" + strings.Repeat("B", 26)
	foreign := ".latchkey-notes"
	for name, age := range map[string]time.Duration{stale: 62 * time.Minute, fresh: 58 * time.Minute, foreign: 24 * time.Hour} {
		for _, dir := range []string{f.local, dest} {
			f.check(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
			f.check(os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age)))
		}
	}

	f.upload(f.file("f", "2", 0))
	_, err := transfer.Download(f.Context(), f.client, f.remote+"/f", dest, f.o)
	f.check(err)
	for _, dir := range []string{f.local, dest} {
		if left, _ := filepath.Glob(dir + "/.latchkey-*"); !slices.Equal(left, []string{dir + "/" + fresh, dir + "/" + foreign}) {
			f.Errorf("left: %q", left)
		}
	}
}

func oneOfManyFails(f fixture) {
	f.upload(f.file("20/folder", "", 0))
	var files []transfer.File
	for i := range 40 {
		files = append(files, f.file(fmt.Sprint(i), noise(i*1000), 0))
	}

	report, err := transfer.Upload(f.Context(), f.client, files, f.o)
	if failed, ok := errors.AsType[*fs.PathError](err); !ok || failed.Path != files[20].Path || !strings.Contains(err.Error(), "folder") {
		f.Errorf("error = %v", err)
	}

	for i, file := range files {
		if slices.Contains(report.Changed, file.Path) {
			f.want(fmt.Sprint(i), noise(i*1000), 0o600)
		} else if _, err := os.Stat(filepath.Join(f.local, fmt.Sprint(i))); err == nil && i != 20 {
			f.Errorf("%s was written and is not in the report", file.Path)
		}
	}

	f.eventually("no temporary file is left", func() bool { return len(f.temporaries()) == 0 })
}

// coupledReaders yield only while both are read.
func coupledReaders(f fixture) {
	content := noise(3 << 20)
	first, toFirst := io.Pipe()
	second, toSecond := io.Pipe()
	go func() {
		_, err := io.Copy(io.MultiWriter(toFirst, toSecond), struct{ io.Reader }{strings.NewReader(content)})
		toFirst.CloseWithError(err)
		toSecond.CloseWithError(err)
	}()

	f.upload(transfer.File{Path: f.remote + "/a", Content: first}, transfer.File{Path: f.remote + "/b", Content: second})
	f.want("a", content, 0o600)
	f.want("b", content, 0o600)
}
