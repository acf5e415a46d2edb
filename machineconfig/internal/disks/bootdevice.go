package disks

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A BootDevice is machineconfig.BootDevice, with its encryption as Ignition's clevis object.
type BootDevice struct {
	Layout  string
	Mirror  []string
	Clevis  *tree.Node // nil without encryption
	Discard bool
	Device  string
}

// A firmwarePartition copies one of the OS image's first two partitions. A copy may
// not be smaller than the original, and the BIOS partition must keep its offset.
type firmwarePartition struct {
	label    string
	sizeMiB  int64
	typeGUID string
}

var (
	biosPartition     = firmwarePartition{"bios", 1, "21686148-6449-6E6F-744E-656564454649"}
	efiPartition      = firmwarePartition{"esp", 127, "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"}
	prepPartition     = firmwarePartition{"prep", 4, "9E1A2D38-C612-4316-AA26-8B49521E5A8B"}
	reservedPartition = firmwarePartition{"reserved", 1, "8DA63339-0007-60C0-C436-083AC8230908"}
)

const bootSizeMiB = 384

type layout struct {
	firmware []firmwarePartition // none if the disk cannot be mirrored
	// Where partitions have no labels, root is found by its number on a named disk.
	diskName   *regexp.Regexp
	diskAdvice string
	rootNumber string
}

var layouts = map[string]layout{
	"x86_64":     {firmware: []firmwarePartition{biosPartition, efiPartition}},
	"aarch64":    {firmware: []firmwarePartition{reservedPartition, efiPartition}},
	"ppc64le":    {firmware: []firmwarePartition{prepPartition, reservedPartition}},
	"s390x-eckd": {diskName: regexp.MustCompile(`^/dev/dasd[a-z]$`), diskAdvice: "/dev/dasda", rootNumber: "2"},
	"s390x-zfcp": {diskName: regexp.MustCompile(`^/dev/sd[a-z]$`), diskAdvice: "/dev/sda", rootNumber: "4"},
	"s390x-virt": {},
}

// expand returns a storage section, or nil if there is nothing to do or b is refused.
func (b BootDevice) expand(c *checker) *tree.Node {
	l, ok := b.check(c)
	plainDisk := len(b.Mirror) == 0 && b.Clevis == nil
	if !ok || plainDisk {
		return nil
	}

	var disks, arrays, volumes, filesystems []*tree.Node
	rootDevice := partitionPath("root")
	if l.diskName != nil {
		rootDevice = b.Device + l.rootNumber
	}

	if len(b.Mirror) > 0 {
		for i, device := range b.Mirror {
			disks = append(disks, mirrorDisk(device, l, i+1))
			if slices.Contains(l.firmware, efiPartition) {
				label := copyLabel(efiPartition.label, i+1)
				filesystems = append(filesystems, freshFilesystem(partitionPath(label), "vfat", label))
			}
		}

		// With its metadata at the end, a member of md-boot is readable to a boot loader that knows no RAID.
		arrays = []*tree.Node{b.mirrorArray("boot", "--metadata=1.0"), b.mirrorArray("root")}
		filesystems = append(filesystems, freshFilesystem("/dev/md/md-boot", "ext4", "boot"))
		rootDevice = "/dev/md/md-root"
	}

	if b.Clevis != nil {
		volumes = []*tree.Node{b.rootVolume(rootDevice)}
		rootDevice = "/dev/mapper/root"
	}

	filesystems = append(filesystems, freshFilesystem(rootDevice, "xfs", "root"))

	return tree.ObjectOf(
		tree.Field("disks", tree.ListOf(disks...)),
		tree.Field("filesystems", tree.ListOf(filesystems...)),
		tree.Field("luks", tree.ListOf(volumes...)),
		tree.Field("raid", tree.ListOf(arrays...)))
}

func (b BootDevice) check(c *checker) (l layout, ok bool) {
	before := len(c.problems)
	l, known := layouts[cmp.Or(b.Layout, "x86_64")]
	distinctDisks := len(slices.Compact(slices.Sorted(slices.Values(b.Mirror))))

	switch {
	case !known:
		c.refuse("BootDevice.Layout", "must be x86_64, aarch64, ppc64le, s390x-eckd, s390x-zfcp or s390x-virt")
	case len(b.Mirror) > 0 && l.firmware == nil:
		c.refuse("BootDevice.Mirror", "is not supported on s390x")
	case len(b.Mirror) == 1 || distinctDisks < len(b.Mirror):
		c.refuse("BootDevice.Mirror", "must name two or more disks, each once")
	case l.diskName != nil && !l.diskName.MatchString(b.Device):
		c.refuse("BootDevice.Device", "must name the boot disk in this layout, like %s", l.diskAdvice)
	case l.diskName == nil && b.Device != "":
		c.refuse("BootDevice.Device", "is only for the layouts s390x-eckd and s390x-zfcp")
	case b.Discard && b.Clevis == nil:
		c.refuse("BootDevice.Discard", "needs TPM2 or Tang, without which root is not encrypted")
	}

	return l, len(c.problems) == before
}

func partitionPath(label string) string { return "/dev/disk/by-partlabel/" + label }

// copyLabel is the label of a partition on the nth disk of a mirror, from 1.
func copyLabel(label string, n int) string { return fmt.Sprintf("%s-%d", label, n) }

func mirrorDisk(device string, l layout, n int) *tree.Node {
	var partitions []*tree.Node
	for _, p := range l.firmware {
		partitions = append(partitions, tree.ObjectOf(
			tree.Field("label", tree.Str(copyLabel(p.label, n))),
			tree.Field("sizeMiB", tree.Int(p.sizeMiB)),
			tree.Field("typeGuid", tree.Str(p.typeGUID))))
	}

	boot := tree.ObjectOf(tree.Field("label", tree.Str(copyLabel("boot", n))), tree.Field("sizeMiB", tree.Int(bootSizeMiB)))
	root := tree.ObjectOf(tree.Field("label", tree.Str(copyLabel("root", n))))

	return tree.ObjectOf(
		tree.Field("device", tree.Str(device)),
		tree.Field("partitions", tree.ListOf(append(partitions, boot, root)...)),
		tree.Field("wipeTable", tree.Flag(true)))
}

func (b BootDevice) mirrorArray(label string, options ...string) *tree.Node {
	var members []string
	for i := range b.Mirror {
		members = append(members, partitionPath(copyLabel(label, i+1)))
	}

	return tree.ObjectOf(
		tree.Field("devices", tree.Strings(members)),
		tree.Field("level", tree.Str("raid1")),
		tree.Field("name", tree.Str("md-"+label)),
		tree.Field("options", tree.Strings(options)))
}

func (b BootDevice) rootVolume(device string) *tree.Node {
	var discard *tree.Node
	if b.Discard {
		discard = tree.Flag(true)
	}

	return tree.ObjectOf(
		tree.Field("clevis", b.Clevis),
		tree.Field("device", tree.Str(device)),
		tree.Field("discard", discard),
		tree.Field("label", tree.Str("luks-root")),
		tree.Field("name", tree.Str("root")),
		tree.Field("wipeVolume", tree.Flag(true)))
}

// freshFilesystem replaces one of the OS image's, whose content the node copies over.
func freshFilesystem(device, format, label string) *tree.Node {
	return tree.ObjectOf(
		tree.Field("device", tree.Str(device)),
		tree.Field("format", tree.Str(format)),
		tree.Field("label", tree.Str(label)),
		tree.Field("wipeFilesystem", tree.Flag(true)))
}
