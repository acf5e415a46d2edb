package cases

import (
	"os"
	"strings"
	"testing"
)

// Openrc makes the settings, each like "USERNAME=demo", the only OS_ variables
// until the test ends, so that no test can reach its developer's own cloud.
func Openrc(t *testing.T, settings ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OS_") {
			t.Setenv(name, "") // for its clean-up
			os.Unsetenv(name)
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("OS_"+name, value)
	}
}
