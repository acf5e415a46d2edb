// Package tofutest runs OpenTofu with the example provider, and no registry. It
// needs tofu and go on PATH.
package tofutest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Requirements is the block that a configuration needs to find the provider.
const Requirements = `terraform {
  required_providers {
    latchkey = { source = "localhost/dev/latchkey" }
  }
}
`

// With no "direct" method, tofu has nowhere to download from.
const cliConfig = `provider_installation {
  dev_overrides {
    "localhost/dev/latchkey" = %[1]q
    %[2]s
  }
  filesystem_mirror { path = %[1]q }
}
`

// A Provider is the built provider.
type Provider struct {
	// Source is the folder that it was built from.
	Source string

	dir string
}

// Build compiles the provider in the folder source. The caller has to call Close.
func Build(source string) (*Provider, error) {
	if _, err := exec.LookPath("tofu"); err != nil {
		return nil, fmt.Errorf("%w; run integration/install and source integration/env", err)
	}
	// This is tofu's TMPDIR too, and must be short enough for a socket's path.
	dir, err := os.MkdirTemp("", "tofu")
	if err != nil {
		return nil, err
	}
	p := &Provider{Source: source, dir: dir}
	out, err := exec.Command("go", "build", "-C", source, "-o", filepath.Join(dir, "terraform-provider-latchkey")).CombinedOutput()
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "tofurc"), fmt.Appendf(nil, cliConfig, dir, ""), 0o600)
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("building the provider: %w\n%s", err, out)
	}
	return p, nil
}

// Close removes what Build made.
func (p *Provider) Close() { os.RemoveAll(p.dir) }

// A Workspace is a folder with a configuration and its state. Its methods fail
// the test when tofu does not do as they say.
type Workspace struct {
	Dir string
	// Vars are the input variables. Lists and objects are given as JSON.
	Vars map[string]string
	// Env holds further variables, each like NAME=value.
	Env []string
	// Provider may be swapped between commands, as by an upgrade.
	Provider *Provider

	tb      testing.TB
	written map[string][]byte // every state, plan and output so far
}

// Workspace returns an empty workspace that lasts as long as the test.
func (p *Provider) Workspace(tb testing.TB) *Workspace {
	return &Workspace{Dir: tb.TempDir(), Vars: map[string]string{}, Provider: p, tb: tb, written: map[string][]byte{}}
}

// environment leaves out the developer's own settings and credentials.
func (w *Workspace) environment() []string {
	dir := w.Provider.dir
	env := append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "TF_CLI_CONFIG_FILE=" + filepath.Join(dir, "tofurc")}, w.Env...)
	for name, value := range w.Vars {
		env = append(env, "TF_VAR_"+name+"="+value)
	}
	return env
}

// AddProvider lets the workspace use the provider in that folder too.
func (w *Workspace) AddProvider(source, folder string) {
	w.tb.Helper()
	w.Write("tofurc", fmt.Sprintf(cliConfig, w.Provider.dir, fmt.Sprintf("%q = %q", source, folder)))
	w.Env = append(w.Env, "TF_CLI_CONFIG_FILE="+filepath.Join(w.Dir, "tofurc"))
}

// Write puts a file in the workspace.
func (w *Workspace) Write(name, content string) {
	w.tb.Helper()
	w.check(os.WriteFile(filepath.Join(w.Dir, name), []byte(content), 0o600))
}

// Configure makes the parts, with Requirements, the whole of main.tf.
func (w *Workspace) Configure(parts ...string) {
	w.tb.Helper()
	w.Write("main.tf", Requirements+strings.Join(parts, "\n")+"\n")
}

func (w *Workspace) check(err error) {
	w.tb.Helper()
	if err != nil {
		w.tb.Fatal(err)
	}
}
