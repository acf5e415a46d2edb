package main_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestInstallNeedsNoConfiguration(t *testing.T) {
	w := workspace(t)
	home := t.TempDir()

	// The go command keeps its own folders, although the home moves.
	var goEnv map[string]string
	must(0, json.Unmarshal(must(exec.Command("go", "env", "-json", "GOCACHE", "GOMODCACHE", "GOPATH", "GOENV").Output()), &goEnv))
	install := exec.CommandContext(t.Context(), "go", "run", "./install")
	install.Env = append(os.Environ(), "HOME="+home)
	for name, value := range goEnv {
		install.Env = append(install.Env, name+"="+value)
	}
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	w.Env = []string{"HOME=" + home, "TF_CLI_CONFIG_FILE="}
	w.Configure(`output "m" { value = provider::latchkey::ssh_machineconfig("worker", ["` + newKey().AuthorizedKey() + `"]) }`)
	equal(t, "a version was installed", strings.Contains(string(w.Raw("init", "-no-color")), "Installed localhost/dev/latchkey v0."), true)
	w.Apply()
	equal(t, "the provider ran", strings.Contains(w.Output("m"), "99-worker-ssh"), true)
}
