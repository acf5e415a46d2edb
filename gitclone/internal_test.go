package gitclone

import (
	"bufio"
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/memory"
)

// Each URL gives user@address and the command's argument, or else is refused.
var urls = map[string]string{
	"ssh://git@Host/r.git":                       "git@host:22 '/r.git'",
	"git+ssh://host:2222/~me/r":                  "@host:2222 '~me/r'",
	"ssh://host:/r":                              "@host:22 '/r'",
	"ssh://me%40corp@[::1]:2222/r":               "me@corp@[::1]:2222 '/r'",
	"ssh://[fe80::1%25eth0]/r":                   "@[fe80::1%eth0]:22 '/r'",
	"ssh://host/a%20b c/100%/x?y#z":              "@host:22 '/a b c/100%/x?y#z'",
	"host:r":                                     "@host:22 'r'",
	"git@host:2222/r":                            "git@host:22 '2222/r'",
	"me@corp@host:/srv/r":                        "me@corp@host:22 '/srv/r'",
	"git@[::1]:r":                                "git@[::1]:22 'r'",
	"[git@host:2222]:r":                          "git@host:2222 'r'",
	"git@ssh.dev.azure.com:v3/org/My%20Proj/r":   "git@ssh.dev.azure.com:22 'v3/org/My%20Proj/r'",
	"ssh://git@ssh.dev.azure.com/v3/o/My%20P/r":  "git@ssh.dev.azure.com:22 '/v3/o/My P/r'",
	`git@host:it's "a" \b!$(c)`:                  `git@host:22 'it'\''s "a" \b'\!'$(c)'`,
	"https://org@dev.azure.com/org/P%20Q/_git/r": "@dev.azure.com:443 ''",
	"HTTP://[::1]:8080/r":                        "@[::1]:8080 ''",

	"": "", "/srv/r": "", "./a:b": "", `C:\r`: "", "file:///r": "", "git://host/r": "", "ext::sh -c x": "", "host:": "", "ssh://host": "",
	"ssh://host:org/r": "", "ssh://host:0/r": "", "ssh://-oProxyCommand=x/r": "", "host:--upload-pack=x": "", "ssh://host/a%0Ab": "", "host:a\nb": "",
	"https:///r": "", "https:/host/r": "", "git clone git@host:r": "",
}

func TestParseURL(t *testing.T) {
	for raw, want := range urls {
		got := ""
		l, err := parseURL(raw)
		if err == nil {
			got = l.user + "@" + l.addr() + l.command("")
		}
		if got != want {
			t.Errorf("%q gives %q (%v), want %q", raw, got, err, want)
		}
	}
	for _, tc := range [][3]string{
		{"git@host:org/r.git", "../s.git", "git@host:org/s.git"},
		{"git@host:r", "../s", "git@host:s"},
		{"ssh://host:2/org/r/", "../../o/s/", "ssh://host:2/o/s"},
		{"https://me:pw@host/r", "./s", "https://host/r/s"},
	} {
		parent, _ := parseURL(tc[0])
		if got, err := parent.resolve(tc[1]); err != nil || got.String() != tc[2] {
			t.Errorf("%s + %s = %s (%v), want %s", tc[0], tc[1], got, err, tc[2])
		}
	}
}

func FuzzURL(f *testing.F) {
	for raw := range urls {
		f.Add(raw, "../x")
	}
	f.Fuzz(func(t *testing.T, raw, relative string) {
		l, err := parseURL(raw)
		if err != nil {
			return
		}
		stored, err := parseURL(l.String())
		if err != nil || stored.origin() != l.origin() || stored.path != l.path || stored.userinfo != nil {
			t.Errorf("%q is stored as %q, which gives %+v, %v", raw, l, stored, err)
		}
		if sub, err := l.resolve("../" + relative); err == nil && sub.origin() != l.origin() {
			t.Errorf("%q leads from %q to another host: %q", relative, raw, sub)
		}
	})
}

func FuzzPath(f *testing.F) {
	for _, p := range []string{"a/b", "../a", ".git/x", "GIT~1/x", ".g\u200cit", "é/ü"} {
		f.Add(p)
	}
	f.Fuzz(func(t *testing.T, p string) {
		if checkPath(p) != nil {
			return
		}
		d, err := apply(snapshot{}, Change{Write: map[string][]byte{p: nil}})
		if err != nil {
			t.Fatal(err)
		}
		commit, err := object.GetCommit(d.store, d.commit)
		if err == nil {
			_, err = commit.File(p) // go-git checks the path for itself
		}
		if err != nil || path.Clean(p) != p {
			t.Errorf("%q was let through: %v", p, err)
		}
	})
}

func FuzzReply(f *testing.F) {
	hash := strings.Repeat("1", 40)
	var reply, pack bytes.Buffer
	d, _ := apply(snapshot{}, Change{Write: map[string][]byte{"a": []byte("a")}})
	_, _ = packfile.NewEncoder(&pack, d.store, false).Encode(d.added.sorted(), 0)
	_ = pktline.NewEncoder(&reply).EncodeString(hash+" HEAD\x00symref=HEAD:refs/heads/a", hash+" refs/heads/a", hash+" refs/tags/v^{}", "",
		"shallow "+hash, "", "ACK "+hash+" common", "NAK", "\x02hello\r", "\x01"+pack.String(), "")
	f.Add(reply.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bufio.NewReader(bytes.NewReader(data))
		refs, err := readRefs(in)
		if err != nil {
			return
		}
		for name := range refs.References {
			if !strings.HasPrefix(name, "refs/") || path.Clean(name) != name {
				t.Errorf("the ref %q was let through", name)
			}
		}
		_, _ = resolve(refs, "")
		if _, err := readAcknowledgements(in); err == nil {
			said := &transcript{}
			_ = storePack(t.Context(), memory.NewStorage(), &bands{lines: pktline.NewScanner(in), said: said, progress: io.Discard}, 1<<20)
			if strings.ContainsAny(said.String(), "\x1b\r") {
				t.Errorf("the server's words keep a control character: %q", said)
			}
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
	var base snapshot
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
		d, err := apply(base, c)
		if refused != (err != nil) {
			t.Fatalf("%v on %v: error = %v", c, model, err)
		} else if refused {
			continue
		}
		if maps.Equal(model, next) != (d.commit == base.commit) {
			t.Fatalf("%v on %v: commit %v after %v", c, model, d.commit, base.commit)
		} else if d.commit.IsZero() {
			continue
		}
		if base, err = newSnapshot(t.Context(), d.store, d.commit, false); err != nil {
			t.Fatal(err)
		}
		r, got := reader{ctx: t.Context(), at: base, files: map[string]File{}, left: 1 << 20}, map[string]string{}
		err = r.read("", object.TreeEntry{Mode: filemode.Dir, Hash: base.tree}, "")
		for name, file := range r.files {
			got[name] = string(file.Content)
		}
		if model = next; err != nil || !maps.Equal(got, model) {
			t.Fatalf("%v gives %v (%v), want %v", c, got, err, model)
		}
	}
}
