package draft

import (
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/store"
)

func FuzzPath(f *testing.F) {
	for _, p := range []string{"a/b", "../a", ".git/x", "GIT~1/x", ".g\u200cit", "é/ü"} {
		f.Add(p)
	}
	f.Fuzz(func(t *testing.T, p string) {
		if names.CheckPath(p) != nil {
			return
		}
		d, err := Apply(store.Snapshot{}, Change{Write: map[string][]byte{p: nil}})
		if err != nil {
			t.Fatal(err)
		}
		objects := memory.NewStorage()
		for _, o := range d.added {
			_, _ = objects.SetEncodedObject(store.Encoded(o.Type, o.Data))
		}
		commit, err := object.GetCommit(objects, d.Commit)
		if err == nil {
			_, err = commit.File(p) // go-git checks the path for itself
		}
		if err != nil || path.Clean(p) != p {
			t.Errorf("%q was let through: %v", p, err)
		}
	})
}

// Random edits of a tree agree with the same edits of a map.
func TestEditsMatchAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomPath := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = []string{"a", "a.b", "b"}[random.IntN(3)]
		}
		return path.Join(parts...)
	}
	var base store.Snapshot
	model := map[string]string{}
	for range 1500 {
		c, next, refused := Change{Write: map[string][]byte{}}, maps.Clone(model), false
		for range random.IntN(3) {
			c.Write[randomPath()] = []byte{"xy"[random.IntN(2)]}
		}
		for range random.IntN(3) {
			p := randomPath() + []string{"", "/"}[random.IntN(2)]
			c.Delete = append(c.Delete, p)
			rewritten := slices.ContainsFunc(slices.Collect(maps.Keys(c.Write)), func(name string) bool { return strings.HasPrefix(name, p+"/") })
			maps.DeleteFunc(next, func(name, _ string) bool {
				refused = refused || strings.HasPrefix(name, p+"/") && !rewritten
				return name == p || strings.HasSuffix(p, "/") && strings.HasPrefix(name, p)
			})
		}
		for p, content := range c.Write {
			next[p] = string(content)
		}
		for a := range next {
			for b := range next {
				refused = refused || strings.HasPrefix(b, a+"/")
			}
		}
		d, err := Apply(base, c)
		if refused != (err != nil) {
			t.Fatalf("%v on %v: error = %v", c, model, err)
		} else if refused {
			continue
		}
		if maps.Equal(model, next) != (d.Commit == base.Hash) {
			t.Fatalf("%v on %v: commit %v after %v", c, model, d.Commit, base.Hash)
		} else if d.Commit.IsZero() {
			continue
		}
		objects, err := d.Pack(t.Context())
		if err == nil {
			base, err = base.With(objects).At(t.Context(), d.Commit, false)
		}
		if base = base.Compact(t.Context(), 1<<20); err != nil {
			t.Fatal(err)
		}
		entries, err := store.List(t.Context(), base, base.Tree, names.Selection{})
		got := map[string]string{}
		for _, entry := range entries {
			file, _ := base.Open(entry.Hash)
			got[entry.Name] = string(file.Data)
		}
		if model = next; err != nil || !maps.Equal(got, model) {
			t.Fatalf("%v gives %v (%v), want %v", c, got, err, model)
		}
	}
}
