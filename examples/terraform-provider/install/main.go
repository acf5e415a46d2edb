// Command install builds the provider into a folder where tofu init finds it with no
// configuration. Run it with go run ./install, and with -h for help.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
)

const (
	source         = "localhost/dev/latchkey"
	mainPackage    = "github.com/latchkey/latchkey/examples/terraform-provider"
	defaultVersion = "0.3.0"
)

var semanticVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-[\w.-]+)?$`)

type target struct {
	dir, version, os, arch string
}

func main() {
	var t target
	flag.StringVar(&t.dir, "dir", "", "the mirror to build into (default: your plugin folder)")
	flag.StringVar(&t.version, "version", defaultVersion, "the version to give the build")
	flag.StringVar(&t.os, "os", runtime.GOOS, "the system to build for")
	flag.StringVar(&t.arch, "arch", runtime.GOARCH, "the processor to build for")
	flag.Parse()

	path, err := install(t)
	if err != nil {
		fmt.Fprintln(os.Stderr, "install:", err)
		os.Exit(1)
	}

	fmt.Printf("Installed %s\nRequire it with: latchkey = { source = %q, version = %q }\n", path, source, t.version)
}

func install(t target) (string, error) {
	if !semanticVersion.MatchString(t.version) || flag.NArg() > 0 {
		return "", errors.New("give only flags, and a version such as 1.2.3; see -h")
	}

	mirror := t.dir
	if mirror == "" {
		var err error
		mirror, err = pluginFolder()
		if err != nil {
			return "", err
		}
	}

	path := filepath.Join(mirror, source, t.version, t.os+"_"+t.arch, "terraform-provider-latchkey_v"+t.version)
	if t.os == "windows" {
		path += ".exe"
	}

	// Without the commit in it, the same source gives the same build, and lock files stay valid.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-X main.version="+t.version, "-o", path, mainPackage)
	build.Env = append(os.Environ(), "GOOS="+t.os, "GOARCH="+t.arch)
	build.Stdout = os.Stdout
	build.Stderr = os.Stderr

	return path, build.Run()
}

func pluginFolder() (string, error) {
	if runtime.GOOS == "windows" {
		appData, err := os.UserConfigDir()
		return filepath.Join(appData, "terraform.d", "plugins"), err
	}

	home, err := os.UserHomeDir()

	return filepath.Join(home, ".terraform.d", "plugins"), err
}
