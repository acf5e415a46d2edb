package machineconfig_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_5"

	"github.com/latchkey/latchkey/machineconfig"
)

func some[T any](r *rand.Rand, generate func() T) []T {
	var values []T
	for range pick(r, 0, 0, 1, 1, 2) {
		values = append(values, generate())
	}
	return values
}

// randomDisks is often slightly wrong.
func randomDisks(r *rand.Rand) machineconfig.Builder {
	coin := func() bool { return r.IntN(2) == 0 }
	rarely := func() bool { return r.IntN(8) == 0 }
	device := func() string {
		return pick(r, "/dev/sda", "/dev/sdb", "/dev/sdc", "/dev/mapper/a", machineconfig.BootDisk)
	}
	tang := func() machineconfig.Tang {
		return machineconfig.Tang{URL: pick(r, "http://a", "https://b"), Thumbprint: "t", Advertisement: pick(r, "", "", "", "{}")}
	}

	b := machineconfig.Builder{
		Name: "x", Role: "worker", Options: machineconfig.Options{AtInstall: true},
		IgnitionVersion: pick(r, "", "3.0.0", "3.3.0", "3.4.0", "3.5.0", "3.5.0"),
		Disks: some(r, func() machineconfig.Disk {
			return machineconfig.Disk{Device: device(), WipeTable: rarely(), Partitions: some(r, func() machineconfig.Partition {
				return machineconfig.Partition{
					Label: pick(r, "", "a", "b", "c d", "root-1"), Number: pick(r, 0, 0, 5, 6), StartMiB: pick(r, 0, 25000, 30000),
					SizeMiB: pick(r, 0, 1000, 9000), Resize: rarely(), WipeEntry: rarely(), Delete: rarely(),
				}
			})}
		}),
		RAID: some(r, func() machineconfig.RAID {
			return machineconfig.RAID{Name: pick(r, "a", "b", "md-root"), Level: pick(r, "raid0", "raid1"), Devices: []string{"/dev/sdd", device()}, Spares: pick(r, 0, 0, 1)}
		}),
		LUKS: some(r, func() machineconfig.LUKS {
			return machineconfig.LUKS{
				Name: pick(r, "a", "b", "root"), Device: device(), Key: machineconfig.Text(pick(r, "", "\x00key")),
				TPM2: coin(), Tang: some(r, tang), Threshold: pick(r, 0, 0, 1), Discard: rarely(), Wipe: coin(),
			}
		}),
		Filesystems: some(r, func() machineconfig.Filesystem {
			return machineconfig.Filesystem{
				Device: device(), Path: pick(r, "/var", "/var/a-b", "/var/é d"), Format: pick(r, "xfs", "ext4", "swap"),
				Label: pick(r, "", "data"), MountUnit: coin(), MountOptions: pick(r, nil, []string{"ro"}), Wipe: coin(),
			}
		}),
		Directories: some(r, func() machineconfig.Directory {
			return machineconfig.Directory{Path: pick(r, "/var/d", "/var/e"), User: pick(r, "", "core")}
		}),
		Links: some(r, func() machineconfig.Link {
			return machineconfig.Link{Path: pick(r, "/var/l", "/var/m", "/var/d"), Target: pick(r, "/var/e", "x"), Hard: rarely(), Overwrite: coin()}
		}),
	}
	if coin() {
		b.BootDevice = machineconfig.BootDevice{
			Layout: pick[machineconfig.Layout](r, "", "aarch64", "ppc64le", "s390x-virt"),
			Mirror: pick(r, nil, []string{"/dev/sda", "/dev/sdb"}), TPM2: coin(), Tang: some(r, tang),
		}
	}
	return b
}

func TestIgnitionParsesTheDisksThatWeBuild(t *testing.T) {
	r := rand.New(rand.NewPCG(*configSeed, 4))
	built := 0

	for range 3000 {
		b := randomDisks(r)
		m, err := b.Build()
		if err != nil || m.IgnitionVersion() == "" {
			continue
		}
		built++

		raw := rawIgnition(m)
		parsed, report, err := v3_5.ParseCompatibleVersion(raw)
		if err != nil || report.IsFatal() || strings.Contains(report.String(), "unused key") {
			t.Fatalf("%s\n%v %v", raw, err, report)
		}
		checkRendering(t, m, parsed)

		b.Existing = m
		if again := rawIgnition(must(b.Build())); string(again) != string(raw) {
			t.Fatalf("adopting\n%s\ngives\n%s", raw, again)
		}
	}

	if t.Logf("%d of 3000 were built", built); built < 200 {
		t.Error("too few to show anything")
	}
}

func TestMountUnitsAreNamedAsBySystemdEscape(t *testing.T) {
	escape := func(path string) string {
		return strings.TrimSpace(string(must(exec.Command("systemd-escape", "--path", path).Output())))
	}

	for i, path := range []string{"/var", "/var/lib/containers", "/var/a-b_c.d", "/var/.hidden", "/var/é d", "/etc/a:b@c+d", `/var/a\b`} {
		device := fmt.Sprintf("/dev/disk/by-path/pci-0000:00:1f.%d-ata-1", i)
		m := must(machineconfig.Builder{
			Name: "x", Role: "worker", Options: machineconfig.Options{AtInstall: true},
			Filesystems: []machineconfig.Filesystem{{Device: device, Path: path, Format: "xfs", MountUnit: true}},
		}.Build())

		unit := parseIgnition(t, rawIgnition(m)).Systemd.Units[0]
		if unit.Name != escape(path)+".mount" || !strings.Contains(*unit.Contents, "After=systemd-fsck@"+escape(device)+".service\n") {
			t.Errorf("for %s: %s\n%s", path, unit.Name, *unit.Contents)
		}
	}
}
