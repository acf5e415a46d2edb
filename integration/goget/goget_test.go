// Package goget_test installs the library as its users do, into modules outside
// the checkout.
package goget_test

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const latchkey = "github.com/latchkey/latchkey"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A shell runs commands in one folder.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s %v: %v\n%s%s", program, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (s shell) write(name, content string) {
	path := filepath.Join(s.dir, name)
	must(0, os.MkdirAll(filepath.Dir(path), 0o755))
	must(0, os.WriteFile(path, []byte(content), 0o644))
}

func TestGoGet(t *testing.T) {
	checkout := shell{t: t, dir: must(filepath.Abs("../.."))}
	checkout.run("go", "mod", "download")
	// The library's dependencies come from the machine's module cache, and the
	// made-up versions of the library itself stay out of it.
	dependencies := "file://" + checkout.run("go", "env", "GOMODCACHE") + "/cache/download"
	base := []string{"GOMODCACHE=" + t.TempDir(), "GOSUMDB=off", "GOWORK=off", "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GOPROXY=" + dependencies}
	fresh := func(t *testing.T, env ...string) shell {
		s := shell{t, t.TempDir(), slices.Concat(base, env)}
		s.run("go", "mod", "init", "example.org/user")
		return s
	}
	runMainJob := func(s shell, version string) {
		s.run("go", "get", latchkey+"/examples/bootstrap@"+version)
		if out := s.run("go", "run", latchkey+"/examples/bootstrap"); !strings.Contains(out, "Nothing changed") {
			s.t.Errorf("the main job printed:\n%s", out)
		}
	}

	t.Run("from a Git URL", func(t *testing.T) {
		mirror := shell{t: t, dir: t.TempDir()}
		mirror.run("git", "init", "--bare", "--initial-branch", "main")
		git := []string{"--git-dir", mirror.dir, "--work-tree", checkout.dir, "-c", "user.name=test", "-c", "user.email=test@example.org"}
		checkout.run("git", append(git, "add", ".")...)
		checkout.run("git", append(git, "commit", "--no-gpg-sign", "-m", "Snapshot")...)
		runMainJob(fresh(t, "GOPRIVATE="+latchkey, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+mirror.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+latchkey), "main")
	})

	proxy := shell{t: t, dir: t.TempDir()}
	proxy.write(latchkey+"/@v/v0.1.0.info", `{"Version": "v0.1.0"}`)
	proxy.write(latchkey+"/@v/v0.1.0.mod", string(must(os.ReadFile(checkout.dir+"/go.mod"))))
	archive := must(os.Create(filepath.Join(proxy.dir, latchkey, "@v/v0.1.0.zip")))
	must(0, zip.CreateFromDir(archive, module.Version{Path: latchkey, Version: "v0.1.0"}, checkout.dir))
	must(0, archive.Close())
	viaProxy := "GOPROXY=file://" + proxy.dir + "," + dependencies

	t.Run("from a module zip", func(t *testing.T) { runMainJob(fresh(t, viaProxy), "v0.1.0") })

	t.Run("one package links only its own dependencies", func(t *testing.T) {
		const (
			crypto, sftp, goGit = "golang.org/x/crypto", "github.com/pkg/sftp", "github.com/go-git/go-git/v5"
			pkcs7, yaml         = "github.com/fullsailor/pkcs7", "go.yaml.in/yaml/v3"
			cloudV1, cloudV2    = "github.com/gophercloud/gophercloud", "github.com/gophercloud/gophercloud/v2"
		)
		for pkg, own := range map[string][]string{
			"sshx": {crypto}, "gitclone": {crypto, goGit}, "eyamlkeys": {pkcs7, yaml}, "secgroups": {cloudV2, yaml}, "machineconfig": {crypto, yaml},
		} {
			s := fresh(t, viaProxy)
			s.write("main.go", "package main\nimport _ \""+latchkey+"/"+pkg+"\"\nfunc main() {}\n")
			s.run("go", "get", latchkey+"/"+pkg+"@v0.1.0")
			s.run("go", "build", "-o", "program")
			var linked []string
			for _, dep := range must(buildinfo.ReadFile(s.dir + "/program")).Deps {
				linked = append(linked, dep.Path)
			}
			for _, dep := range []string{crypto, sftp, goGit, pkcs7, yaml, cloudV1, cloudV2} {
				if slices.Contains(linked, dep) != slices.Contains(own, dep) {
					t.Errorf("%s links %v; wrong about %s", pkg, linked, dep)
				}
			}
		}
	})
}
