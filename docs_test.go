package latchkey_test

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The packages that a snippet may use without importing them.
const snippetImports = `bytes cmp context crypto/sha256 os/signal sync errors fmt io io/fs log log/slog maps net net/http net/netip os slices
	strings testing time golang.org/x/crypto/ssh golang.org/x/crypto/ssh/agent github.com/go-git/go-git/v5
	github.com/go-git/go-git/v5/plumbing github.com/go-git/go-git/v5/plumbing/object
	github.com/go-git/go-git/v5/storage/memory github.com/go-git/go-billy/v5/memfs github.com/gophercloud/gophercloud/v2
	./sshx ./sshx/transfer ./sshx/sshconfig ./sshx/authorizedkeys ./sshx/sshxtest
	./gitclone ./gitclone/gitclonetest ./eyamlkeys
	./secgroups ./secgroups/secgroupstest ./machineconfig ./machineconfig/cluster ./machineconfig/cluster/clustertest`

func pages() []string {
	return append(must(filepath.Glob("docs/*.md")), must(filepath.Glob("*.md"))...)
}

// importsOf returns the import lines that code needs.
func importsOf(t *testing.T, page, code string) (lines string) {
	file, err := parser.ParseFile(token.NewFileSet(), page, "package snippets\n"+code, 0)
	if err != nil {
		t.Fatal(err)
	}
	used := map[string]bool{}
	ast.Inspect(file, func(n ast.Node) bool {
		if s, ok := n.(*ast.SelectorExpr); ok {
			if name, ok := s.X.(*ast.Ident); ok && name.Obj == nil {
				used[name.Name] = true
			}
		}
		return true
	})
	for _, p := range strings.Fields(strings.ReplaceAll(snippetImports, "./", module+"/")) {
		if used[strings.TrimPrefix(path.Base(regexp.MustCompile(`/v\d$`).ReplaceAllString(p, "")), "go-")] {
			lines += fmt.Sprintf("import %q\n", p)
		}
	}
	return lines
}

func TestLinksLeadSomewhere(t *testing.T) {
	headings, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range append(pages(), must(filepath.Glob("examples/*/README.md"))...) {
		prose := regexp.MustCompile("(?s)```.*?```").ReplaceAllString(string(must(os.ReadFile(page))), "")
		for _, link := range regexp.MustCompile(`\]\(([^):#\s]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(prose, -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, err := os.Stat(target)
			if err != nil || link[2] != "" && !slices.ContainsFunc(headings.FindAllStringSubmatch(string(must(os.ReadFile(target))), -1), func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == link[2]
			}) {
				t.Errorf("%s: the link %s leads nowhere", page, link[0])
			}
		}
	}
}

// The snippets guard the names that the docs show. Those that are tests run too.
func TestSnippets(t *testing.T) {
	for _, page := range pages() {
		var code string
		for _, snippet := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(must(os.ReadFile(page)), -1) {
			code += string(snippet[1])
		}
		if code == "" {
			continue
		}

		command := []string{"build", filepath.Join(t.TempDir(), "snippets.go")}
		if strings.Contains(code, "func Test") {
			command = []string{"test", filepath.Join(t.TempDir(), "snippets_test.go")}
		}

		must(0, os.WriteFile(command[1], []byte("package snippets\n"+importsOf(t, page, code)+code), 0o600))
		if out, err := exec.Command("go", command...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", page, err, out)
		}
	}
}
