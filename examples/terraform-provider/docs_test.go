package main_test

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
)

var update = flag.Bool("update", false, "write docs/ anew")

func tree(dir string) map[string]string {
	files := map[string]string{}
	must(0, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files[path] = read(filepath.Join(dir, path))
		}
		return err
	}))
	return files
}

func TestPagesAreCurrentAndTheirSnippetsValid(t *testing.T) {
	w := workspace(t)
	var snippets []string
	for path, content := range tree("snippets") {
		if strings.HasSuffix(path, ".tf") {
			snippets = append(snippets, content)
		}
	}
	w.Configure(snippets...)
	w.Write("known_hosts", "")
	w.Write("common.eyaml", "")
	w.Write("authorized_keys", newKey().AuthorizedKey())
	w.Write("private_key.pkcs7.pem", string(must(eyamlkeys.GenerateKey()).PrivateKeyPEM()))
	w.Raw("validate")

	// The generator knows a provider by its short name.
	w.Write("schema.json", string(bytes.ReplaceAll(w.Raw("providers", "schema", "-json"), []byte("localhost/dev/"), nil)))
	must(0, os.CopyFS(filepath.Join(w.Dir, "examples"), os.DirFS("snippets")))
	out, err := exec.CommandContext(t.Context(), "go", "run", "github.com/hashicorp/terraform-plugin-docs/cmd/tfplugindocs@v0.25.0", "generate",
		"--provider-name", "latchkey", "--provider-dir", w.Dir, "--providers-schema", filepath.Join(w.Dir, "schema.json")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if *update {
		must(0, os.RemoveAll("docs"))
		must(0, os.CopyFS("docs", os.DirFS(filepath.Join(w.Dir, "docs"))))
	}
	have, want := tree("docs"), tree(filepath.Join(w.Dir, "docs"))
	equal(t, "pages", len(have), len(want))
	for path, page := range want {
		if have[path] != page || !strings.Contains(page, "## Example Usage") {
			t.Errorf("docs/%s is out of date or has no snippet; run go test -run Pages -update", path)
		}
	}
}
