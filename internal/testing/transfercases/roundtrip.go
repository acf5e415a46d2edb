//go:build unix

package transfercases

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// RoundTrip looks at the host only through package transfer, so it also suits
// one whose files are not on this machine. It works in the new folder remote.
func RoundTrip(t *testing.T, client *sshx.Client, remote string, o transfer.Options) {
	f := fixture{T: t, client: client, remote: remote, o: o}
	f.o.SkipUnchanged = true
	modes := map[string]fs.FileMode{"sub/big": 0o640, "empty": 0o444, "tool": 0o750 | fs.ModeSetuid, "a\ntouch MARK\nb!": 0o600}
	contents := map[string]string{"sub/big": noise(200_000), "tool": "#!/bin/sh\n", "a\ntouch MARK\nb!": "x"}
	for _, changed := range []int{len(modes) + 1, 0} {
		files := []transfer.File{{Path: "~/" + remote + "/sub", Mode: fs.ModeDir | 0o750}}
		for name, mode := range modes {
			files = append(files, f.file(name, contents[name], mode))
		}
		if report := f.upload(files...); len(report.Changed) != changed || len(report.Unchanged) != len(files)-changed {
			t.Errorf("report = %q, want %d changed", report, changed)
		}
	}

	dest := t.TempDir()
	report, err := transfer.Download(t.Context(), client, remote, dest, o)
	if err != nil || len(report.Changed) != len(modes) {
		t.Fatalf("Download = %q, %v", report, err)
	}

	f.want(dest+"/sub", "", fs.ModeDir|0o750)
	for name, want := range modes {
		f.want(dest+"/"+name, contents[name], want.Perm())
		var got strings.Builder
		if mode, err := transfer.Read(t.Context(), client, remote+"/"+name, &got, o); err != nil || mode != want || got.String() != contents[name] {
			t.Errorf("Read(%q) = %s, %d bytes, %v", name, mode, got.Len(), err)
		}
	}

	if changed, err := transfer.Edit(t.Context(), client, remote+"/empty", o, appending("edited")); !changed || err != nil {
		t.Errorf("Edit = %t, %v", changed, err)
	}

	infos, err := transfer.Stat(t.Context(), client, []string{remote + "/empty", remote + "/sub", remote + "/absent"}, o)
	if edited := infos[remote+"/empty"]; err != nil || len(infos) != 2 || edited.Mode != 0o444 || edited.SHA256 != sha256.Sum256([]byte("edited")) {
		t.Errorf("Stat = %+v, %v", infos, err)
	}

	for _, file := range []transfer.File{f.file("sub", "x", 0), f.file("tool/below", "x", 0), {Path: remote + "/tool", Mode: fs.ModeDir}} {
		_, err := transfer.Upload(t.Context(), client, []transfer.File{file}, o)
		if failed, ok := errors.AsType[*fs.PathError](err); !ok || failed.Path != file.Path {
			t.Errorf("%v: error = %v", file, err)
		}
	}

	report, err = transfer.Remove(t.Context(), client, []string{remote + "/tool", remote + "/absent"}, o)
	if err != nil || len(report.Changed) != 1 || len(report.Unchanged) != 1 {
		t.Errorf("Remove = %q, %v", report, err)
	}
	if _, err := transfer.Remove(t.Context(), client, []string{remote + "/sub"}, o); err == nil {
		t.Error("Remove took a folder")
	}
	if _, err := transfer.Read(t.Context(), client, remote+"/sub", io.Discard, o); err == nil || !strings.Contains(err.Error(), "folder") {
		t.Errorf("Read of a folder: %v", err)
	}
	if _, err := transfer.Read(t.Context(), client, remote+"/tool", io.Discard, o); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Read after Remove: %v", err)
	}
}
