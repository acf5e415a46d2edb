package disks

import (
	"strings"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

func TestEscapePath(t *testing.T) {
	for path, want := range map[string]string{
		"/var":                 "var",
		"/var/lib/my-data_1.d": `var-lib-my\x2ddata_1.d`,
		"/.a b/é:":             `\x2ea\x20b-\xc3\xa9:`,
	} {
		if got := escapePath(path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestAVolumeThatTangUnlocksIsMountedWithTheNetwork(t *testing.T) {
	volume := tree.StringMap(map[string]string{"name": "data"}).Set(tree.ListOf(tree.EmptyObject()), "clevis", "tang")
	storage := tree.ObjectOf(tree.Field("luks", tree.ListOf(volume)))

	for device, want := range map[string]bool{"/dev/mapper/data": true, "/dev/disk/by-id/dm-name-data": true, "/dev/mapper/other": false} {
		filesystem := tree.StringMap(map[string]string{"device": device, "format": "xfs", "path": "/var/data"})
		unit := mountUnit(filesystem, storage).Get("contents").Text()

		if strings.Contains(unit, "Options=_netdev\n") != want || strings.Contains(unit, "remote-fs.target") != want {
			t.Errorf("for %s:\n%s", device, unit)
		}
	}
}
