package latchkey_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

var snippetImports = map[string]string{
	"context": "context", "errors": "errors", "netip": "net/netip", "ssh": "golang.org/x/crypto/ssh",
	"git": "github.com/go-git/go-git/v5", "gophercloud": "github.com/gophercloud/gophercloud/v2",
	"sshx": module + "/sshx", "gitclone": module + "/gitclone", "eyamlkeys": module + "/eyamlkeys",
	"secgroups": module + "/secgroups", "machineconfig": module + "/machineconfig",
}

func TestSnippetsCompile(t *testing.T) {
	var imports, code string
	for _, page := range []string{"README.md", "docs/embedding.md"} {
		snippets := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(must(os.ReadFile(page)), -1)
		if len(snippets) == 0 {
			t.Errorf("%s has no snippet", page)
		}
		for _, snippet := range snippets {
			code += string(snippet[1])
		}
	}
	for name, path := range snippetImports {
		if regexp.MustCompile(`\b` + name + `\.[A-Z]`).MatchString(code) {
			imports += fmt.Sprintf("import %q\n", path)
		}
	}
	file := filepath.Join(t.TempDir(), "snippets.go")
	must(0, os.WriteFile(file, []byte("package snippets\n"+imports+code), 0o600))
	if out, err := exec.Command("go", "build", file).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
