package gitclone_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
)

// refusedWithin counts the server's allocations too. Its callers are not parallel.
func refusedWithin(t *testing.T, megabytes uint64, words string, f func() error) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := f()
	runtime.ReadMemStats(&after)
	wantError(t, err, nil, words)
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > megabytes {
		t.Errorf("%s: %d MiB allocated, want at most %d", words, used, megabytes)
	}
}

// replying serves a list of refs, and then reply to any request.
func replying(t *testing.T, refs func(io.Writer), reply []byte) *gitclone.Remote {
	url, c := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
			refs(w)
			return
		}
		w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
		_, _ = w.Write(reply)
	}))
	return open(t, url, c)
}

var someHash = strings.Repeat("1", 40)

func lines(lines ...string) func(io.Writer) {
	return func(w io.Writer) { _ = pktline.NewEncoder(w).EncodeString(lines...) }
}

func TestOddListsOfRefs(t *testing.T) {
	t.Parallel()
	old := replying(t, lines("version 1\n", someHash+" HEAD\x00\n", someHash+" refs/heads/trunk\n", someHash+" refs/heads/../../config\n", "shallow "+someHash, ""), nil)
	if refs := must(old.List(bounded(t))); len(refs) != 1 || !refs[0].Default {
		t.Errorf("refs = %v, want only trunk, as the default", refs)
	}
	wantError(t, second(old.Read(bounded(t), "")), io.ErrUnexpectedEOF) // an empty reply is no success
	wantError(t, second(replying(t, lines(strings.Repeat("1", 64)+" HEAD\x00object-format=sha256", ""), nil).List(bounded(t))), errors.ErrUnsupported, "SHA-256")
	wantError(t, second(replying(t, lines("ERR access denied\n"), nil).List(bounded(t))), gitclone.ErrAuth)
	wantError(t, second(replying(t, func(w io.Writer) { fmt.Fprintln(w, "Welcome!") }, nil).List(bounded(t))), nil, "login scripts")
}

func TestEndlessServers(t *testing.T) {
	line := pktline.NewEncoder
	remote := replying(t, func(w io.Writer) {
		for padded := []byte(someHash + " .have\x00" + strings.Repeat(" ", 60000)); line(w).Encode(padded) == nil; {
			continue
		}
	}, nil)
	refusedWithin(t, 300, "larger than 64 MiB", func() error { return second(remote.List(bounded(t))) })

	s := start(t, gittest.Options{Intercept: func(s *sshtest.Session, _ func() int) int {
		_, _ = s.Stderr.Write(bytes.Repeat([]byte("chatter\n"), 1<<17))
		return 1
	}})
	if _, err := s.open(t).List(bounded(t)); err == nil || len(err.Error()) > 65<<10 {
		t.Errorf("the error is nil or too long: %.100v", err)
	}
	refusedWithin(t, 1, "8 KiB", func() error { return second(gitclone.Open(strings.Repeat("a", 9<<10), s.config)) })
}

func TestPacksThatWouldNotFit(t *testing.T) {
	pack := func(count uint32, header, content []byte) []byte {
		out := bytes.NewBuffer(binary.BigEndian.AppendUint32([]byte("0008NAK\nPACK\x00\x00\x00\x02"), count))
		out.Write(header)
		z := zlib.NewWriter(out)
		_, _ = z.Write(content)
		z.Close()
		return out.Bytes()
	}
	delta := binary.AppendUvarint([]byte{1}, 1<<40)
	for _, reply := range [][]byte{
		pack(1<<31, nil, nil),
		pack(1, binary.AppendUvarint([]byte{0xb0}, 1<<36), nil),
		pack(1, append([]byte{0x70 | byte(len(delta))}, make([]byte, 20)...), delta),
	} {
		remote := replying(t, lines(someHash+" refs/heads/main\x00\n", ""), reply)
		refusedWithin(t, 10, "MaxMemory", func() error { return second(remote.Read(bounded(t), "main")) })
	}
}

// nest points main at a tree whose every level holds the one below under each of names.
func nest(repo *gittest.Repo, content string, levels int, names ...string) {
	repo.Write("main", "leaf", content)
	commit := repo.Log("main")[0]
	repo.With(func(s storage.Storer) {
		for range levels {
			tree := &object.Tree{}
			for _, name := range names {
				tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: commit.TreeHash})
			}
			commit.TreeHash = gittest.Store(s, tree.Encode)
		}
		commit.ParentHashes = nil
		_ = s.SetReference(plumbing.NewHashReference(plumbing.Main, gittest.Store(s, commit.Encode)))
	})
}

func TestTreesThatWouldNotFit(t *testing.T) {
	for words, build := range map[string]func(*gittest.Repo){
		"2 million paths":       func(r *gittest.Repo) { nest(r, "", 40, "a", "b") },
		"more than 512 deep":    func(r *gittest.Repo) { nest(r, "", 600, "a") },
		"files are larger than": func(r *gittest.Repo) { nest(r, strings.Repeat("x", 100<<10), 12, "a", "b") },
		"objects are larger":    func(r *gittest.Repo) { r.Write("main", "zeros", strings.Repeat("0", 2<<20)) },
	} {
		s := start(t, gittest.Options{})
		s.config.MaxMemory = 1 << 20
		build(s.repo)
		refusedWithin(t, 40, words, func() error { return second(s.open(t).Read(bounded(t), "main")) })
		refusedWithin(t, 40, words, func() error { return second(s.open(t).CloneInMemory(bounded(t), gitclone.CloneOptions{})) })
	}
}

func TestUnsafeRepositoriesWriteNothing(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	refuse := func(name, words string) {
		t.Helper()
		dir := t.TempDir()
		wantError(t, second(open(t, s.URL(name), s.config).Clone(bounded(t), dir+"/clone", gitclone.CloneOptions{Submodules: true})), nil, words)
		if left := tree(dir); len(left) != 0 {
			t.Errorf("%s left %v", words, left)
		}
	}
	for _, name := range []string{"..", ".git", ".GIT. ", "git~1", ".git::$INDEX_ALLOCATION", `a\..`} {
		nest(s.Create("r"), "", 1, name)
		refuse("r", "invalid path")
		wantError(t, second(s.open(t).Read(bounded(t), "main")), gitclone.ErrInvalidPath)
	}
	for _, name := range []string{".gitmodules", ".GitModules .", "gitmod~1", "gi7eba~9", `a\gitmod~2`} {
		s.Create("r").Commit("main", map[string]gittest.File{name: {Content: "elsewhere", Mode: filemode.Symlink}})
		refuse("r", "in place of .gitmodules")
	}
	tip := s.Create("0").Write("main", "n", "n")
	link := gittest.File{Content: tip.String(), Mode: filemode.Submodule}
	for words, modules := range map[string]string{
		"URL must be": "[submodule \"a\"]\npath = a\nurl = file:///etc",
		"climbs out":  "[submodule \"a\"]\npath = a\nurl = ../../../0",
		"lies inside": "[submodule \"a\"]\npath = a\nurl = ../0\n[submodule \"a/hooks\"]\npath = b\nurl = ../0",
		"in use":      "[submodule \"a\"]\npath = a\nurl = ../0\n[submodule \"b\"]\npath = a\nurl = ../0",
		"1 MiB":       strings.Repeat("\n", 2<<20),
	} {
		s.Create("r").Commit("main", map[string]gittest.File{".gitmodules": {Content: modules}, "a": link, "b": link})
		refuse("r", words)
	}
	for i := range 9 {
		tip = s.Create(fmt.Sprint(i+1)).Commit("main", cases.WithSubmodule(fmt.Sprint("../", i), tip))
	}
	refuse("9", "more than 8 deep")
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	t.Parallel()
	s, outside := start(t, gittest.Options{}), t.TempDir()
	target := s.repo.Commit("link", map[string]gittest.File{"a": {Content: outside, Mode: filemode.Symlink}})
	for _, mode := range []filemode.FileMode{filemode.Regular, filemode.Symlink} {
		s.repo.Commit("folder", map[string]gittest.File{"a/b/c": {Content: "c", Mode: mode}})
		folder := must(s.repo.Log("folder")[0].Tree()).Entries[0]
		link := must(s.repo.Log("link")[0].Tree()).Entries[0]
		var both plumbing.Hash
		s.repo.With(func(store storage.Storer) {
			commit := must(object.GetCommit(store, target))
			commit.TreeHash = gittest.Store(store, (&object.Tree{Entries: []object.TreeEntry{link, folder}}).Encode)
			both = gittest.Store(store, commit.Encode)
		})
		s.repo.SetRef(plumbing.Main, both)
		_, err := s.open(t).Clone(bounded(t), t.TempDir(), gitclone.CloneOptions{})
		if written := tree(outside); len(written) != 0 {
			t.Errorf("%v was written outside the clone; error = %v", written, err)
		}
	}
}
