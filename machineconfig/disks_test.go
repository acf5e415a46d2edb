package machineconfig_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	mc "github.com/latchkey/latchkey/machineconfig"
)

func atInstall(b mc.Builder) mc.Builder {
	b.Name, b.Role, b.Options.AtInstall = "98-disks", mc.Worker, true
	return b
}

var (
	tang      = []mc.Tang{{URL: "http://tang.example.com", Thumbprint: "abc"}}
	twoDisks  = []string{"/dev/sda", "/dev/sdb"}
	varVolume = mc.Filesystem{Device: "/dev/disk/by-partlabel/var", Path: "/var", Format: "xfs", MountOptions: []string{"defaults", "prjquota"}, MountUnit: true}
)

func onBootDisk(partitions ...mc.Partition) []mc.Disk {
	return []mc.Disk{{Device: mc.BootDisk, Partitions: partitions}}
}

func separateVar() mc.Builder {
	return atInstall(mc.Builder{Disks: onBootDisk(mc.Partition{Label: "var", StartMiB: 25000}), Filesystems: []mc.Filesystem{varVolume}})
}

func everyDiskField() mc.Builder {
	return atInstall(mc.Builder{
		IgnitionVersion: "3.4.0",
		OSImageURL:      "example.com/os@sha256:0123",
		BootDevice:      mc.BootDevice{Mirror: twoDisks, TPM2: true, Tang: tang, Threshold: 2, Discard: true},
		Disks: []mc.Disk{
			{Device: "/dev/sda", Partitions: []mc.Partition{{Label: "root-1", SizeMiB: 25000}, {Label: "var-1"}}},
			{Device: "/dev/sdb", Partitions: []mc.Partition{{Label: "root-2", SizeMiB: 25000}, {Label: "var-2"}}},
			{Device: "/dev/sdc", Partitions: []mc.Partition{
				{Number: 1, Label: "swap", StartMiB: 1, Resize: true, WipeEntry: true, TypeGUID: "0657FD6D-A4AB-43C4-84E5-0933C84B4F4F", GUID: "11111111-2222-3333-4444-555555555555"},
				{Number: 2, Delete: true},
			}},
			{Device: "/dev/sdd", WipeTable: true},
		},
		RAID: []mc.RAID{{Name: "md-var", Level: "raid1", Devices: []string{"/dev/disk/by-partlabel/var-1", "/dev/disk/by-partlabel/var-2", "/dev/sdd"}, Spares: 1, Options: []string{"--assume-clean"}}},
		LUKS: []mc.LUKS{{
			Name: "var", Device: "/dev/md/md-var", Label: "luks-var", UUID: "11111111-2222-3333-4444-555555555555", Key: mc.Text("key"), Discard: true, Wipe: true,
			Tang:    []mc.Tang{{URL: "http://tang.example.com", Thumbprint: "abc", Advertisement: "{}"}},
			Options: []string{"--pbkdf", "pbkdf2"}, OpenOptions: []string{"--perf-no_read_workqueue"},
		}},
		Filesystems: []mc.Filesystem{
			{Device: "/dev/mapper/var", Path: "/var", Format: "xfs", Label: "var", UUID: "11111111-2222-3333-4444-555555555555", Options: []string{"-K"}, Wipe: true, MountUnit: true},
			{Device: "/dev/disk/by-partlabel/swap", Format: "swap", MountOptions: []string{"pri=1"}, MountUnit: true},
		},
		Units:       []mc.Unit{{Name: "var.mount", DropIns: []mc.DropIn{{Name: "10-timeout.conf", Contents: mc.Text("[Mount]\nTimeoutSec=300\n")}}}},
		Directories: []mc.Directory{{Path: "/var/data"}, {Path: "/var/private", Mode: 0o700, User: "core", Group: "1000"}},
		Links:       []mc.Link{{Path: "/etc/localtime", Target: "../usr/share/zoneinfo/UTC", Overwrite: true}, {Path: "/etc/b", Target: "/etc/a", Hard: true}},
	})
}

const (
	varMount = `{name: var.mount, enabled: true, contents: "[Unit]\nRequires=systemd-fsck@dev-disk-by\\x2dpartlabel-var.service\n` +
		`After=systemd-fsck@dev-disk-by\\x2dpartlabel-var.service\n\n[Mount]\nWhere=/var\nWhat=/dev/disk/by-partlabel/var\nType=xfs\n` +
		`Options=defaults,prjquota\n\n[Install]\nRequiredBy=local-fs.target\n"}`
	varFilesystem = "filesystems: [{device: /dev/disk/by-partlabel/var, path: /var, format: xfs, mountOptions: [defaults, prjquota]}]"
)

// mirrorOf is the storage section of a mirror, whose disks start with two firmware partitions.
func mirrorOf(firmware string, hasESP bool) string {
	disk := func(device, n string) string {
		return strings.ReplaceAll("{device: "+device+", wipeTable: true, partitions: ["+firmware+", {label: boot-N, sizeMiB: 384}, {label: root-N}]}", "-N", "-"+n)
	}
	esps := ""
	if hasESP {
		esps = "{device: /dev/disk/by-partlabel/esp-1, format: vfat, label: esp-1, wipeFilesystem: true}, " +
			"{device: /dev/disk/by-partlabel/esp-2, format: vfat, label: esp-2, wipeFilesystem: true}, "
	}

	return "storage: {disks: [" + disk("/dev/sda", "1") + ", " + disk("/dev/sdb", "2") + "], raid: [" +
		"{name: md-boot, level: raid1, options: [--metadata=1.0], devices: [/dev/disk/by-partlabel/boot-1, /dev/disk/by-partlabel/boot-2]}, " +
		"{name: md-root, level: raid1, devices: [/dev/disk/by-partlabel/root-1, /dev/disk/by-partlabel/root-2]}], filesystems: [" + esps +
		"{device: /dev/md/md-boot, format: ext4, label: boot, wipeFilesystem: true}, {device: /dev/md/md-root, format: xfs, label: root, wipeFilesystem: true}]}"
}

func encryptedRoot(device, clevis, more string) string {
	return "storage: {luks: [{name: root, label: luks-root, device: " + device + ", wipeVolume: true, clevis: " + clevis + more + "}], " +
		"filesystems: [{device: /dev/mapper/root, format: xfs, label: root, wipeFilesystem: true}]}"
}

func TestInstallRecipes(t *testing.T) {
	const (
		bios     = "{label: bios-N, sizeMiB: 1, typeGuid: 21686148-6449-6E6F-744E-656564454649}"
		esp      = "{label: esp-N, sizeMiB: 127, typeGuid: C12A7328-F81F-11D2-BA4B-00A0C93EC93B}"
		prep     = "{label: prep-N, sizeMiB: 4, typeGuid: 9E1A2D38-C612-4316-AA26-8B49521E5A8B}"
		reserved = "{label: reserved-N, sizeMiB: 1, typeGuid: 8DA63339-0007-60C0-C436-083AC8230908}"
	)
	boot := func(d mc.BootDevice) mc.Builder { return atInstall(mc.Builder{BootDevice: d}) }

	for name, c := range map[string]struct {
		b    mc.Builder
		want string
	}{
		"/var": {separateVar(), "storage: {disks: [{device: " + mc.BootDisk + ", partitions: [{label: var, startMiB: 25000}]}], " + varFilesystem + "}, " + units(varMount)},
		"TPM2": {boot(mc.BootDevice{TPM2: true}), encryptedRoot("/dev/disk/by-partlabel/root", "{tpm2: true}", "")},
		"Tang and TPM2": {
			boot(mc.BootDevice{TPM2: true, Tang: tang, Threshold: 2}),
			encryptedRoot("/dev/disk/by-partlabel/root", "{tpm2: true, threshold: 2, tang: [{url: 'http://tang.example.com', thumbprint: abc}]}", ""),
		},
		"DASD":    {boot(mc.BootDevice{TPM2: true, Layout: mc.LayoutS390xECKD, Device: "/dev/dasda"}), encryptedRoot("/dev/dasda2", "{tpm2: true}", "")},
		"zFCP":    {boot(mc.BootDevice{TPM2: true, Layout: mc.LayoutS390xZFCP, Device: "/dev/sdb"}), encryptedRoot("/dev/sdb4", "{tpm2: true}", "")},
		"x86_64":  {boot(mc.BootDevice{Mirror: twoDisks}), mirrorOf(bios+", "+esp, true)},
		"aarch64": {boot(mc.BootDevice{Mirror: twoDisks, Layout: mc.LayoutAArch64}), mirrorOf(reserved+", "+esp, true)},
		"ppc64le": {boot(mc.BootDevice{Mirror: twoDisks, Layout: mc.LayoutPPC64LE}), mirrorOf(prep+", "+reserved, false)},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, specOf(must(c.b.Build())), specOf(config("x", "worker", v3(c.want))))

			c.b.Options.AtInstall = false
			found := problems(t, second(c.b.Build()))
			equal(t, len(found) > 0, true)
			for _, p := range found {
				equal(t, p.Severity == mc.InstallOnly && strings.Contains(p.Message, "Options.AtInstall"), true)
			}
		})
	}
}

func TestDiskRefusals(t *testing.T) {
	type B = mc.Builder
	root := func(size int) mc.Partition {
		return mc.Partition{Label: "root", Number: 4, SizeMiB: size, Resize: true}
	}
	mounted := func(edit func(*mc.Filesystem)) B {
		f := varVolume
		edit(&f)
		return B{Filesystems: []mc.Filesystem{f}}
	}
	mirrored := func(partitions ...mc.Partition) B {
		return B{BootDevice: mc.BootDevice{Mirror: twoDisks}, Disks: []mc.Disk{{Device: "/dev/sda", Partitions: partitions}}}
	}

	for _, c := range []struct {
		b    B
		want string // empty if it builds
	}{
		{B{Disks: onBootDisk(root(8192), mc.Partition{Label: "var"})}, ""},
		{B{Disks: onBootDisk(root(8191))}, "less than the 8192 MiB"},
		{B{Disks: onBootDisk(root(0), mc.Partition{Label: "var"})}, "partitions[1].startMiB: must be at least 8705"},
		{B{Disks: onBootDisk(mc.Partition{Label: "var"})}, "must be at least 8705"},
		{B{Disks: onBootDisk(mc.Partition{Label: "var", StartMiB: 5000})}, "must be at least 8705"},
		{B{Disks: onBootDisk(mc.Partition{Label: "var", StartMiB: 25000, SizeMiB: 1000}, mc.Partition{Label: "more"})}, ""},
		{B{Disks: onBootDisk(mc.Partition{Label: "root", SizeMiB: 9000})}, "must be 4"},
		{B{Disks: onBootDisk(mc.Partition{Label: "root", Number: 4, SizeMiB: 9000})}, "resize: must be set"},
		{B{Disks: []mc.Disk{{Device: mc.BootDisk, WipeTable: true}}}, "erases the operating system"},
		{B{Disks: []mc.Disk{{Device: "/dev/sdb", Partitions: []mc.Partition{{Label: "var"}}}}}, ""},
		{B{Disks: []mc.Disk{{Device: "/dev/sdb", Partitions: []mc.Partition{{}}}}}, "needs a label or a number"},
		{B{Disks: []mc.Disk{{Device: "/dev/sdb", Partitions: []mc.Partition{{Label: "a", SizeMiB: -1}}}}}, "negative"},
		{B{Disks: []mc.Disk{{Device: "/dev/sdb", Partitions: []mc.Partition{{Label: "a"}}}, {Device: "/dev/sdc", Partitions: []mc.Partition{{Label: "a"}}}}}, "earlier disk"},
		{mirrored(mc.Partition{Label: "root-1", SizeMiB: 4096}), "less than the 8192 MiB"},
		{mirrored(mc.Partition{Label: "var-1"}), "or give root a size"},
		{mirrored(mc.Partition{Label: "root-1", SizeMiB: 9000}, mc.Partition{Label: "root-1", SizeMiB: 9001}), "repeats entry 0"},
		{B{BootDevice: mc.BootDevice{Mirror: twoDisks[:1]}}, "two or more disks"},
		{B{BootDevice: mc.BootDevice{Mirror: []string{"/dev/sda", "/dev/sda"}}}, "each once"},
		{B{BootDevice: mc.BootDevice{Mirror: twoDisks, Layout: mc.LayoutS390xVirt}}, "not supported on s390x"},
		{B{BootDevice: mc.BootDevice{TPM2: true, Layout: "arm64"}}, "must be x86_64"},
		{B{BootDevice: mc.BootDevice{TPM2: true, Layout: mc.LayoutS390xECKD, Device: "/dev/sda"}}, "like /dev/dasda"},
		{B{BootDevice: mc.BootDevice{TPM2: true, Device: "/dev/sda"}}, "only for the layouts"},
		{B{BootDevice: mc.BootDevice{TPM2: true, Threshold: 2}}, "never unlocks"},
		{B{BootDevice: mc.BootDevice{Threshold: 1}}, "never unlocks"},
		{B{BootDevice: mc.BootDevice{Discard: true}}, "needs TPM2 or Tang"},
		{B{BootDevice: mc.BootDevice{TPM2: true, Discard: true}}, "before Ignition 3.4.0"},
		{B{BootDevice: mc.BootDevice{Tang: []mc.Tang{{URL: "http://a"}}}}, "thumbprint: is missing"},
		{mounted(func(f *mc.Filesystem) { f.Path = "/data" }), "must be /var or /etc"},
		{mounted(func(f *mc.Filesystem) { f.Path = "" }), "must be /var or /etc"},
		{mounted(func(f *mc.Filesystem) { f.Format = "btrfs" }), "must be xfs, ext4, vfat or swap"},
		{mounted(func(f *mc.Filesystem) { f.MountOptions = []string{"ro\n[Service]"} }), "cannot hold"},
		{mounted(func(f *mc.Filesystem) { f.Path = "/var/%h" }), "cannot hold"},
		{B{LUKS: []mc.LUKS{{Device: "/dev/sdb"}}}, "name: is missing"},
		{B{RAID: []mc.RAID{{Name: "a", Level: "raid7", Devices: twoDisks}}}, "level: must be"},
		{B{OSImageURL: "a", Options: mc.Options{Release: "4.11"}}, "ignored before OpenShift 4.12"},
		{B{OSImageURL: "example.com/a\n"}, "cannot pull"},
	} {
		c.b.KernelArguments = []string{"a"}
		var want []string
		if c.want != "" {
			want = []string{c.want}
		}
		wantProblems(t, problems(t, second(atInstall(c.b).Build())), want...)
	}

	old := separateVar()
	old.IgnitionVersion = "2.2.0"
	equal(t, strings.Contains(second(old.Build()).Error(), "must be 3.0.0 or later"), true)
}

func TestNothingIsWipedUnasked(t *testing.T) {
	b := separateVar()
	b.LUKS = []mc.LUKS{{Name: "a", Device: "/dev/sdb", TPM2: true}}
	b.Directories = []mc.Directory{{Path: "/var/a"}}
	b.Links = []mc.Link{{Path: "/var/b", Target: "a"}}

	text := string(must(must(b.Build()).YAML()))
	equal(t, strings.Contains(text, "wipe") || strings.Contains(text, "overwrite: true"), false)
}

func TestAdoptingWhatButaneMade(t *testing.T) {
	butaneMount := strings.NewReplacer(`"[Unit]\n`, `"# Generated by Butane\n[Unit]\nBefore=local-fs.target\n`, `.target\n"`, `.target"`).Replace(varMount)
	withKey := mc.Builder{LUKS: []mc.LUKS{{Name: "a", Device: "/dev/sdb", Key: mc.Text("key")}}}

	for name, c := range map[string]struct {
		b    mc.Builder
		spec string
	}{
		"/var": {separateVar(), v3("storage: {disks: [{device: " + mc.BootDisk + ", wipeTable: false, partitions: [{label: var, startMiB: 25000, sizeMiB: 0}]}], " +
			varFilesystem + "}, " + units(butaneMount))},
		"FIPS": {
			mc.Builder{FIPS: true, BootDevice: mc.BootDevice{TPM2: true}},
			"{fips: true, " + v3(encryptedRoot("/dev/disk/by-partlabel/root", "{tpm2: true, threshold: 1}", ", options: [--cipher, 'aes-cbc-essiv:sha256']"))[1:],
		},
		"a key":       {withKey, v3("storage: {luks: [{name: a, device: /dev/sdb, keyFile: {compression: '', source: 'data:,key'}}]}")},
		"a directory": {mc.Builder{Directories: []mc.Directory{{Path: "/var/a"}}, Links: []mc.Link{{Path: "/var/b", Target: "a"}}}, v3("storage: {directories: [{path: /var/a}], links: [{path: /var/b, target: a}]}")},
	} {
		b := atInstall(c.b)
		b.Existing = config(b.Name, "worker", c.spec)

		report := must(mc.Preview([]*mc.MachineConfig{b.Existing}, []*mc.MachineConfig{must(b.Build())}, mc.Worker, mc.Options{}))
		if len(report.Changes) > 0 {
			t.Errorf("%s: %v", name, report)
		}
	}

	b := atInstall(withKey)
	b.Existing = config(b.Name, "worker", v3("storage: {luks: [{name: a, device: /dev/sdb, keyFile: {source: 'data:,other'}}]}"))
	equal(t, strings.Contains(string(must(must(b.Build()).YAML())), "other"), false)
}

func TestTree(t *testing.T) {
	source := fstest.MapFS{
		"b.conf":      {Data: []byte("b\r\n"), Mode: 0o664},
		"bin/run":     {Mode: 0o775},
		"a/token":     {Mode: 0o600},
		"a/empty-dir": {Mode: fs.ModeDir},
	}
	want := []mc.NodeFile{{Path: "/etc/app/a/token", Mode: 0o600}, {Path: "/etc/app/b.conf", Contents: mc.Text("b\r\n")}, {Path: "/etc/app/bin/run", Mode: 0o755}}

	build := func(files []mc.NodeFile) string {
		return string(must(must(mc.Builder{Name: "x", Role: mc.Worker, Files: files}.Build()).YAML()))
	}
	equal(t, build(must(mc.Tree(source, "/etc/app/"))), build(want))

	source["link"] = &fstest.MapFile{Data: []byte("b.conf"), Mode: fs.ModeSymlink}
	equal(t, strings.Contains(second(mc.Tree(source, "/etc/app")).Error(), `"link" is a link`), true)
	equal(t, second(mc.Tree(source, "etc")) != nil, true)

	half := &fstest.MapFile{Data: make([]byte, 33<<20)}
	equal(t, errors.Is(second(mc.Tree(fstest.MapFS{"a": half, "b": half}, "/etc")), mc.ErrTooLarge), true)
}
