package latchkey_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/latchkey/latchkey"

// The packages of ours, and the other modules, that each package may compile.
// gitclone may also have whatever go-git brings.
var allowed = map[string]string{
	"sshx":                    "golang.org/x/crypto golang.org/x/net golang.org/x/sys golang.org/x/text github.com/youmark/pkcs8",
	"sshx/transfer":           "sshx github.com/pkg/sftp github.com/kr/fs golang.org/x/sync",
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
			plumbing := strings.Contains(name, "internal/") && !strings.HasSuffix(name, "test")
			if !plumbing && !slices.Contains(may, name) {
				t.Errorf("%s compiles %s", pkg, name)
			}
		}
	}
}

func TestGoModStaysFitForImporters(t *testing.T) {
	data, err := os.ReadFile("go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`replace|k8s\.io|terraform|ignition`).Find(data); found != nil {
		t.Errorf("go.mod has %s", found)
	}
	// Requiring a newer one would force it on every holder of a v1 client.
	if !regexp.MustCompile(`gophercloud/gophercloud v1\.13\.0\s`).Match(data) {
		t.Error("gophercloud v1 is not at v1.13.0")
	}
}
