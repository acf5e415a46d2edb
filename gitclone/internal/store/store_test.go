package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// objects counts its reads.
type objects struct {
	all   map[plumbing.Hash]pack.Object
	reads int
}

func (o *objects) Has(hash plumbing.Hash) bool { return o.all[hash].Type.Valid() }

func (o *objects) Open(hash plumbing.Hash) (pack.Object, error) {
	if o.reads++; !o.Has(hash) {
		return pack.Object{}, plumbing.ErrObjectNotFound
	}
	return o.all[hash], nil
}

func (o *objects) add(kind plumbing.ObjectType, content string) plumbing.Hash {
	if o.all == nil {
		o.all = map[plumbing.Hash]pack.Object{}
	}
	hash := plumbing.ComputeHash(kind, []byte(content))
	o.all[hash] = pack.NewObject(kind, []byte(content))
	return hash
}

func (o *objects) commit(seconds int, parent plumbing.Hash) plumbing.Hash {
	text := "tree " + o.add(plumbing.TreeObject, "").String() + "\n"
	if !parent.IsZero() {
		text += "parent " + parent.String() + "\n"
	}
	return o.add(plumbing.CommitObject, fmt.Sprintf("%sauthor A <a> 1 +0000\ncommitter A <a> %d +0000\n\n%d\n", text, seconds, len(o.all)))
}

func TestHistoryCostsWhatLiesBetween(t *testing.T) {
	for name, date := range map[string]func(int) int{"rising dates": func(i int) int { return i }, "one date": func(int) int { return 1 }} {
		o, line := &objects{}, []plumbing.Hash{{}}
		for i := range 5000 {
			line = append(line, o.commit(date(i), line[i]))
		}
		branch, h := o.commit(date(5000), line[4600]), NewHistory(t.Context(), o, SetOf(line[5000], plumbing.Hash{1}), nil)
		passed, edge, err := h.Since([]plumbing.Hash{branch}, nil, func(hash plumbing.Hash) bool { return hash == branch })
		if err != nil || !maps.Equal(passed, SetOf(branch)) || !maps.Equal(edge, SetOf(line[4600])) || o.reads > 410 {
			t.Errorf("%s: passed %d and stopped at %v after %d reads (%v)", name, len(passed), edge, o.reads, err)
		}
		if shared, private := h.Haves(nil, SetOf(line[5000])), h.Haves(nil, nil); len(shared) != 1 || len(private) < maxHaveSearch/haveStride || len(private) > 300 {
			t.Errorf("%s: %d haves for a tip that the server has, and %d for another", name, len(shared), len(private))
		}
		// A commit that is there is not whole for that.
		if _, _, err := h.Since([]plumbing.Hash{o.commit(date(1), o.commit(date(0), plumbing.Hash{2}))}, nil, nil); !errors.As(err, new(*MissingError)) || !h.Contains(line[1]) || h.Contains(plumbing.Hash{2}) {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestToMerge(t *testing.T) {
	small := slices.Repeat([]int64{1}, 49)
	for _, tc := range []struct {
		sizes       []int64
		total, want int
	}{
		{append(small, 1), 50, 0},
		{append(small, 90, 1e6), 51, 50},
		{append(small, 1e3, 1e6), 51, 49},
		{[]int64{1, 1e6}, 60, 2},
		{[]int64{1}, 60, 0},
	} {
		if got := countToMerge(tc.sizes, tc.total); got != tc.want {
			t.Errorf("%v of %d: %d, want %d", tc.sizes, tc.total, got, tc.want)
		}
	}
}

type folder struct {
	*testing.T
	*git.Repository
	dir string
}

func newFolder(t *testing.T) folder {
	dir := t.TempDir()
	return folder{t, must(git.PlainInit(dir, true)), dir}
}

func (f folder) with(do func(*Repo)) {
	r := must(Open(f.Context(), f.Storer, 0))
	defer r.Close()
	do(r)
}

func (f folder) glob(pattern string) []string { return must(fs.Glob(os.DirFS(f.dir), pattern)) }

func (f folder) write(name, content string) {
	check(os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o755))
	_ = os.Remove(filepath.Join(f.dir, name))
	check(os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o644))
}

func (f folder) fetch(content string) plumbing.Hash {
	o := &objects{}
	hash := o.add(plumbing.BlobObject, content)
	f.with(func(r *Repo) {
		check(r.Receive(must(pack.Write(f.Context(), pack.InMemory(1<<20, 0), o, []plumbing.Hash{hash})).Reader()))
		check(r.StoreReceived())
		must(r.MergePacks())
	})
	return hash
}

func (f folder) read(hash plumbing.Hash) string {
	return string(must(io.ReadAll(must(must(object.GetBlob(f.Storer, hash)).Reader()))))
}

func (f folder) move(updates ...Update) (err error) {
	f.with(func(r *Repo) {
		must(r.Refs())
		_, err = r.UpdateRefs(updates)
	})
	return err
}

func TestPacksAreMergedUnderAnOpenRepository(t *testing.T) {
	t.Parallel()
	f, padding := newFolder(t), strings.Repeat("x", 20<<10) // go-git reads what is this large only on demand
	kept := f.fetch("kept")
	f.write(strings.TrimSuffix(f.glob("objects/pack/*.pack")[0], "pack")+"keep", "")
	f.write("objects/pack/multi-pack-index", "")
	var hashes []plumbing.Hash
	for i := range maxPacks {
		hashes = append(hashes, f.fetch(fmt.Sprint(padding, i)))
		f.read(hashes[0])
	}
	for i, hash := range hashes {
		if f.read(hash) != fmt.Sprint(padding, i) {
			t.Errorf("object %d has changed", i)
		}
	}
	if files := f.glob("objects/pack/*"); len(files) != 5 || f.read(kept) != "kept" {
		t.Errorf("the files are %v, want a merged pack and the kept one", files)
	}
}

func TestWhatGoGitLeavesOnAFullDiskIsRepaired(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	a, b := f.fetch("a"), f.fetch("b")
	indexes := f.glob("objects/pack/*.idx")
	f.write(indexes[0], "\xfftOc")
	check(os.Remove(filepath.Join(f.dir, indexes[1])))
	f.write("refs/remotes/origin/main", "")
	check(f.move())
	if f.read(a)+f.read(b) != "ab" || len(f.glob("refs/remotes/origin/*")) != 0 {
		t.Error("an object or the empty ref is not as it should be")
	}
}

func TestManyRefsArePacked(t *testing.T) {
	t.Parallel()
	f, a, b := newFolder(t), plumbing.Hash{1}, plumbing.Hash{2}
	f.write("refs/heads/mine", a.String())
	f.write("refs/tags/loose", a.String())
	f.write("refs/remotes/origin/HEAD", "ref: refs/remotes/origin/x/0\n")
	f.write("logs/refs/remotes/origin/x/0", "")
	var added, removed []Update
	for i := range maxLoose + 1 {
		name := plumbing.ReferenceName(fmt.Sprint("refs/remotes/origin/x/", i))
		added, removed = append(added, Update{name, plumbing.ZeroHash, a}), append(removed, Update{name, a, plumbing.ZeroHash})
	}
	check(f.move(added...))
	check(f.move(Update{added[1].Name, a, b}))
	if loose := f.glob("refs/*/*/x/*"); len(loose) > 1 || len(loose) == 0 && !exists(f.dir+"/HeAd") || len(f.glob("refs/tags/*")) != 0 || must(f.Reference(added[1].Name, false)).Hash() != b || must(f.Reference("refs/tags/loose", false)).Hash() != a {
		t.Errorf("the loose refs are %v, or a value is wrong", loose)
	}
	for _, name := range []plumbing.ReferenceName{"refs/remotes/origin/x", "refs/remotes/origin/x/2/y"} {
		if err := f.move(Update{Name: name, New: a}); err == nil || !strings.Contains(err.Error(), "in its way") {
			t.Errorf("%s: error = %v", name, err)
		}
	}
	removed[1].Old = b
	check(f.move(append([]Update{{Name: "refs/remotes/origin/x", New: b}}, removed...)...))
	f.with(func(r *Repo) {
		want := map[string]plumbing.Hash{"refs/heads/mine": a, "refs/tags/loose": a, "refs/remotes/origin/x": b}
		if got := must(r.Refs()); !maps.Equal(got, want) || len(f.glob("refs/remotes/origin/*"))+len(f.glob("logs/refs/remotes/origin/*")) != 0 {
			t.Errorf("refs = %v, want %v and no files", got, want)
		}
	})
}

func TestOnlyTheLocksOfTheDeadAreBroken(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	dead, alive := must(newTempDir(f.dir, tempPrefix)), must(newTempDir(f.dir, tempPrefix))
	defer alive.remove()
	check(errors.Join(dead.link(f.dir+"/refs/tags/dead.lock"), dead.link(f.dir+"/shallow.lock"), dead.owner.Close(), alive.link(f.dir+"/refs/tags/alive.lock")))
	f.write("refs/tags/gits.lock", "")
	check(f.move(Update{Name: "refs/tags/dead", New: plumbing.Hash{1}}))
	if got := f.glob("refs/tags/*.lock"); exists(dead.path) || !exists(alive.path) || exists(f.dir+"/shallow.lock") || strings.Join(got, " ") != "refs/tags/alive.lock refs/tags/gits.lock" || must(f.Reference("refs/tags/dead", false)).Hash().IsZero() {
		t.Errorf("the files are %v", got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	r := must(Open(ctx, f.Storer, 0))
	defer r.Close()
	must(r.Refs())
	if _, err := r.UpdateRefs([]Update{{Name: "refs/tags/gits", New: plumbing.Hash{1}}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error = %v, want a wait for git's lock", err)
	}
	if _, err := r.UpdateRefs([]Update{{Name: "refs/tags/dead", Old: plumbing.Hash{1}}, {Name: "refs/tags/gits", New: plumbing.Hash{1}}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error = %v, want a wait for git's lock before packed-refs is written", err)
	}
}

func TestSettingsThatGoGitRefuses(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.write("config", "\ufeff[branch.old]\r\n\trebase = merges\r\n[alias]\n\tx = a \\\n[remote \"origin\"] b\n[Remote \"origin\"]\r\n\turl = host:r\r\n\tfetch = ^refs/x ; why\n\tprune\n[remote \"other\"]\n\tfetch = y\n")
	f.with(func(r *Repo) {
		remote := must(r.Config("remote")).Section("remote").Subsection("origin")
		if urls, fetch := remote.OptionAll("url"), remote.OptionAll("fetch"); fmt.Sprint(urls, fetch) != "[host:r] [^refs/x]" {
			t.Errorf("got %q and %q", urls, fetch)
		}
	})
}

func TestLooseAndBorrowedObjects(t *testing.T) {
	t.Parallel()
	f, lender, large := newFolder(t), newFolder(t), strings.Repeat("x", 1<<20+1)
	packed, loose := lender.fetch("packed"), must(lender.Storer.SetEncodedObject(Encoded(plumbing.BlobObject, []byte(large))))
	f.write("objects/info/alternates", "# a comment\n"+must(filepath.Rel(f.dir+"/objects", lender.dir+"/objects"))+"\n")
	f.with(func(r *Repo) {
		if string(must(must(r.Open(packed)).Bytes())) != "packed" || string(must(must(r.Open(loose)).Bytes())) != large {
			t.Error("an object is not as it was stored")
		}
	})
}

func TestAKilledClone(t *testing.T) {
	t.Parallel()
	// killed leaves what a clone of a and b/c does when it dies with that many of them moved up.
	killed := func(dir string, moved int) {
		c := must(newTempDir(dir, stagingPrefix))
		work := filepath.Join(c.path, workFolder)
		check(errors.Join(os.MkdirAll(work+"/b", 0o755), os.WriteFile(work+"/a", nil, 0o644), os.WriteFile(work+"/b/c", nil, 0o644), c.owner.Close()))
		for _, name := range []string{"a", "b"}[:moved] {
			check(errors.Join(os.WriteFile(filepath.Join(c.path, journalFile), []byte("a/b//"), 0o644), os.Rename(filepath.Join(work, name), filepath.Join(dir, name))))
		}
	}
	for name, tc := range map[string]struct {
		leave func(dir string)
		stays string
	}{
		"before its lock": {func(dir string) { check(os.Mkdir(filepath.Join(dir, stagingPrefix+randomName()), 0o755)) }, ""},
		"while fetching":  {func(dir string) { killed(dir, 0) }, ""},
		"during the move": {func(dir string) { killed(dir, 1) }, ""},
		"after the move":  {func(dir string) { killed(dir, 2) }, ""},
		"beside a file":   {func(dir string) { killed(dir, 1); check(os.WriteFile(dir+"/b", nil, 0o644)) }, "b"},
		"and then used": {func(dir string) {
			killed(dir, 2)
			check(os.Chtimes(dir+"/b/c", time.Time{}, time.Now().Add(time.Hour)))
		}, "b/c"},
		"a user's own":     {func(dir string) { check(os.Mkdir(filepath.Join(dir, stagingPrefix+"my-own-notes"), 0o755)) }, ".clone-*-notes"},
		"not yet":          {func(dir string) { t.Cleanup(must(newTempDir(dir, stagingPrefix)).remove) }, ".clone-*/" + ownerFile},
		"only by its name": {func(dir string) { check(os.MkdirAll(filepath.Join(dir, stagingPrefix+randomName(), "mine"), 0o755)) }, ".clone-*/mine"},
	} {
		dir := t.TempDir()
		tc.leave(dir)
		err := FillFolder(dir, func(staging string) error { return os.WriteFile(staging+"/new", nil, 0o644) })
		if all := must(fs.Glob(os.DirFS(dir), "*")); tc.stays == "" && (err != nil || !slices.Equal(all, []string{"new"})) {
			t.Errorf("%s: the folder holds %v (%v)", name, all, err)
		} else if tc.stays != "" && (!errors.Is(err, fs.ErrExist) || len(must(fs.Glob(os.DirFS(dir), tc.stays))) != 1) {
			t.Errorf("%s: error = %v, and the folder holds %v; want %s to stay", name, err, all, tc.stays)
		}
	}
}

func FuzzObjects(f *testing.F) {
	f.Add("100644 a\x00" + strings.Repeat("1", 20))
	f.Add("tree " + strings.Repeat("1", 40) + "\nparent " + strings.Repeat("2", 40) + "\nauthor A <a> 1 +0000\ncommitter A <a> 2 +0000\n\n")
	f.Fuzz(func(t *testing.T, content string) {
		o := &objects{}
		_, _ = ReadCommit(o, o.add(plumbing.CommitObject, content))
		_, _, _, _ = Peel(o, o.add(plumbing.TagObject, content))
		c := &checkout{ctx: t.Context(), objects: o}
		if c.plan(o.add(plumbing.TreeObject, content), names.Selection{}) != nil {
			return
		}
		for _, file := range c.files {
			if !filepath.IsLocal(file.Name) || file.Name == "." || strings.EqualFold(file.Name, ".git") || strings.Contains(file.Name, "/") {
				t.Errorf("%q would be checked out", file.Name)
			}
		}
	})
}

func TestAnUpdateComparesItsOldValue(t *testing.T) {
	t.Parallel()
	old, theirs, ours := plumbing.Hash{1}, plumbing.Hash{2}, plumbing.Hash{3}
	const name, other = "refs/remotes/origin/main", "refs/tags/theirs"

	for _, others := range []int{0, maxLoose + 1} {
		for _, where := range []string{"loose", "packed"} {
			for _, target := range []plumbing.Hash{ours, plumbing.ZeroHash} {
				f := newFolder(t)
				f.write(name, old.String())
				f.write(other, old.String())
				updates := []Update{{name, old, target}}
				for i := range others {
					updates = append(updates, Update{Name: plumbing.ReferenceName(fmt.Sprint("refs/tags/", i)), New: ours})
				}

				f.with(func(r *Repo) {
					must(r.Refs())
					if where == "loose" {
						f.write(name, theirs.String())
						f.write(other, theirs.String())
					} else {
						f.write("packed-refs", fmt.Sprintf("%s %s\n%[1]s %[3]s\n", theirs, name, other))
						check(errors.Join(os.Remove(f.dir+"/"+name), os.Remove(f.dir+"/"+other)))
					}

					made, err := r.UpdateRefs(updates)
					refs := must(r.Refs())
					if !errors.Is(err, fault.ErrStale) || len(made) != others || refs[name] != theirs || refs[other] != theirs {
						t.Errorf("%s, to %s, beside %d: made %d, and the refs are at %s and %s (%v)", where, target, others, len(made), refs[name], refs[other], err)
					}
				})
			}
		}
	}
}

func TestMergeShallow(t *testing.T) {
	a, b, c, d := plumbing.Hash{1}, plumbing.Hash{2}, plumbing.Hash{3}, plumbing.Hash{4}
	if got := must(mergeShallow(SetOf(a, b), SetOf(a, c), SetOf(a, b, d))); !maps.Equal(got, SetOf(a, c, d)) {
		t.Errorf("got %v, want our change and theirs", got)
	}
	if _, err := mergeShallow(SetOf(a), SetOf(a, c), SetOf()); !errors.Is(err, fault.ErrStale) {
		t.Errorf("error = %v after a commit that we rely on has gone", err)
	}
}

func TestAPackThatAppearsLaterIsFound(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.with(func(r *Repo) {
		if !r.Has(f.fetch("a")) || string(must(must(r.Open(f.fetch("b"))).Bytes())) != "b" {
			t.Error("an object is missing")
		}
	})
}

func TestRepositoryFormats(t *testing.T) {
	t.Parallel()
	const version1 = "[core]\n\trepositoryformatversion = 1\n"
	for config, supported := range map[string]bool{
		version1 + "[extensions]\n\trefStorage = files\n\tworktreeConfig\n": true,
		"[extensions]\n\tunknown = 1\n":                                     true,
		version1 + "[Extensions]\n\tunknown = 1\n":                          false,
		version1 + "[extensions]\n\trefstorage = reftable\n":                false,
		version1 + "[extensions]\r\n\tobjectformat = sha256\r\n":            false,
		"[core]\n\trepositoryformatversion = 2\n":                           false,
	} {
		f := newFolder(t)
		f.write("config", config)
		r, err := Open(t.Context(), f.Storer, 0)
		if err == nil {
			r.Close()
		}
		if (err == nil) != supported || err != nil && !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%q: error = %v", config, err)
		}
	}
}

func FuzzSparsePatterns(f *testing.F) {
	f.Add("/*\n!/*/\n/a\\ \n", "apps/[a] b")
	f.Fuzz(func(t *testing.T, patterns, path string) {
		selection, err := names.Select([]string{path})
		if err != nil || selection.IsAll() {
			return
		}
		file := selection.Paths()[0] + "/file"
		parseSparsePatterns([]byte(patterns)).includes(file)
		if !parseSparsePatterns(encodeSparsePatterns(selection)).includes(file) {
			t.Errorf("the pattern for %q leaves out %q", path, file)
		}
	})
}
