package latchkey_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/latchkey/latchkey"

// The packages of ours, and the other modules, that each package may compile.
// gitclone may also have whatever go-git brings.
var allowed = map[string]string{
	"sshx":                    "golang.org/x/crypto golang.org/x/net golang.org/x/sys golang.org/x/text github.com/youmark/pkcs8",
	"sshx/transfer":           "sshx github.com/pkg/sftp github.com/kr/fs golang.org/x/sync",
	"sshx/authorizedkeys":     "sshx sshx/transfer github.com/pkg/sftp github.com/kr/fs golang.org/x/sync",
	"sshx/sshconfig":          "sshx",
	"gitclone":                "sshx golang.org/x/sync github.com/klauspost/compress",
	"eyamlkeys":               "github.com/fullsailor/pkcs7 go.yaml.in/yaml/v3 golang.org/x/text",
	"secgroups":               "github.com/gophercloud/gophercloud/v2 go.yaml.in/yaml/v3 golang.org/x/text",
	"secgroups/gophercloudv1": "secgroups github.com/gophercloud/gophercloud",
	"machineconfig":           "golang.org/x/crypto golang.org/x/sys go.yaml.in/yaml/v3 golang.org/x/text",
	"machineconfig/cluster":   "machineconfig",
}

// compiled names each dependency of a package: ours by folder, others by module.
func compiled(t *testing.T, pkg string) (names []string) {
	const format = `{{if .Module}}{{if .Module.Main}}{{.ImportPath}}{{else}}{{.Module.Path}}{{end}}{{end}}`
	out, err := exec.Command("go", "list", "-deps", "-f", format, pkg).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pkg, err)
	}
	names = strings.Fields(strings.ReplaceAll(string(out), module+"/", ""))
	slices.Sort(names)
	return slices.Compact(names)
}

func TestEachPackageCompilesOnlyItsOwnJob(t *testing.T) {
	for pkg, list := range allowed {
		may := append(strings.Fields(list), pkg)
		for _, name := range strings.Fields(list) {
			may = append(may, strings.Fields(allowed[name])...)
		}
		if pkg == "gitclone" {
			may = append(may, compiled(t, "github.com/go-git/go-git/v5")...)
		}
		for _, name := range compiled(t, "./"+pkg) {
			plumbing := strings.Contains(name, "internal/") && !within(name, "internal/testing")
			if !plumbing && !slices.Contains(may, name) {
				t.Errorf("%s compiles %s", pkg, name)
			}
		}
	}
}

func TestThePublicTestServersStartNoProgram(t *testing.T) {
	for _, pkg := range []string{"sshx/sshxtest", "secgroups/secgroupstest", "machineconfig/cluster/clustertest"} {
		deps := strings.Fields(string(must(exec.Command("go", "list", "-deps", "./"+pkg).Output())))
		if slices.Contains(deps, "os/exec") {
			t.Errorf("%s links os/exec", pkg)
		}
	}

	// go-git itself imports os/exec, so here only our own packages can be held to it.
	const format = `{{if .Module}}{{if .Module.Main}}{{join .Imports " "}}{{end}}{{end}}`
	imports := strings.Fields(string(must(exec.Command("go", "list", "-deps", "-f", format, "./gitclone/gitclonetest").Output())))
	if slices.Contains(imports, "os/exec") {
		t.Error("a package of ours below gitclonetest imports os/exec")
	}
}

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// wrongWay says why one of our packages may not import another, or nothing. Tests may import anything.
func wrongWay(from, to string) string {
	owner, _, layered := strings.Cut(from, "/internal/")
	switch toPublic := !strings.Contains(to, "internal/"); {
	case within(from, "internal/testing"):
	case within(from, "examples") && !toPublic:
		return "an example must be fit to copy"
	case within(to, "internal/testing") && !strings.HasSuffix(from, "test"):
		return "only the public test servers may use the stand-ins"
	case within(from, "internal") && !within(to, "internal"):
		return "a shared helper knows none of the five"
	case layered && toPublic && within(to, owner):
		return "a protocol or format knows nothing of the package above it"
	}
	return ""
}

func TestImportsRunDownwards(t *testing.T) {
	for _, c := range [][2]string{
		{"gitclone/internal/wire", "gitclone"}, {"internal/text", "sshx"}, {"secgroups", "internal/testing/neutrontest"}, {"examples/gitops", "internal/text"},
	} {
		if wrongWay(c[0], c[1]) == "" {
			t.Errorf("the rules let %s import %s", c[0], c[1])
		}
	}
	// Reading the files covers every platform's, and the examples that are modules of their own.
	layers := map[string]bool{}
	must(0, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		path = filepath.ToSlash(path)
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || within(path, "integration") || path == "examples/bootstrap/sandbox.go" {
			return err
		}
		from := filepath.ToSlash(filepath.Dir(path))
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		if strings.Contains(from, "/internal/") {
			layers[from] = layers[from] || file.Doc != nil
		}
		for _, imported := range file.Imports {
			if to, ours := strings.CutPrefix(must(strconv.Unquote(imported.Path.Value)), module+"/"); ours && wrongWay(from, to) != "" {
				t.Errorf("%s imports %s: %s", path, to, wrongWay(from, to))
			}
		}
		return nil
	}))
	for layer, documented := range layers {
		if !documented || len(must(filepath.Glob(layer+"/*_test.go"))) == 0 {
			t.Errorf("%s needs a package comment, and tests of its own", layer)
		}
	}
}

func TestGoModStaysFitForImporters(t *testing.T) {
	data, err := os.ReadFile("go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`replace|k8s\.io|terraform|ignition|fluxcd`).Find(data); found != nil {
		t.Errorf("go.mod has %s", found)
	}
	// Requiring a newer one would force it on every holder of a v1 client.
	if !regexp.MustCompile(`gophercloud/gophercloud v1\.13\.0\s`).Match(data) {
		t.Error("gophercloud v1 is not at v1.13.0")
	}
}
