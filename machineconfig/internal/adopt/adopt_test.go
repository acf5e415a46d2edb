package adopt_test

import (
	"io/fs"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/adopt"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

func parse(t *testing.T, text string) *tree.Node {
	t.Helper()
	documents, err := new(tree.Reader).Read([]byte(text + "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Root
}

func TestUnstatedModeNeverWidens(t *testing.T) {
	for _, c := range []struct {
		version, file string
		want          fs.FileMode
	}{
		{"3.2.0", "{path: /etc/other, mode: 0}", 0o644},
		{"3.2.0", "{path: /etc/a}", 0o644},
		{"3.2.0", "{path: /etc/a, mode: 0755}", 0o644},
		{"3.2.0", "{path: /etc/a, mode: 0640}", 0o640},
		{"3.2.0", "{path: /etc/a, mode: 0}", 0},
		{"2.1.0", "{path: /etc/a}", 0},
	} {
		existing := adopt.Read(parse(t, "spec: {config: {ignition: {version: "+c.version+"}, storage: {files: ["+c.file+"]}}}"))
		if got := existing.UnstatedMode("/etc/a"); got != c.want {
			t.Errorf("%s in %s: got %#o", c.file, c.version, got)
		}
	}
}

func TestWithoutAnExistingConfigNothingChanges(t *testing.T) {
	spec := parse(t, "kernelArguments: [a b]\nconfig: {ignition: {version: 3.2.0}}")
	if got := adopt.Read(nil).Apply(spec, "3.2.0"); got != spec {
		t.Errorf("got %s", tree.JSON(got))
	}
}
