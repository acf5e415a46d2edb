package machineconfig

import (
	"github.com/latchkey/latchkey/machineconfig/internal/disks"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// BootDisk names the disk that a node boots from, whatever the kernel calls it.
const BootDisk = "/dev/disk/by-id/coreos-boot-disk"

// A Disk is a block device to partition on a node's first boot.
type Disk struct {
	// Device is [BootDisk], or a path such as /dev/disk/by-id/….
	Device string
	// WipeTable erases the partition table, and so everything on the disk.
	WipeTable  bool
	Partitions []Partition
}

// A Partition is a GPT partition. It appears as /dev/disk/by-partlabel/<Label>.
//
// The OS image's own partitions are BIOS-BOOT or PowerPC-PReP-boot (1), EFI-SYSTEM (2),
// boot (3) and root (4). Root grows up to the next partition, and needs 8 GiB. So on the
// boot disk, give a new partition a StartMiB, or give root a SizeMiB and Resize.
type Partition struct {
	Label string
	// Number is the next free one if zero. An existing partition is found by its number alone.
	Number int
	// StartMiB is the start of the largest free block if zero.
	StartMiB int
	// SizeMiB is as much as there is if zero.
	SizeMiB        int
	TypeGUID, GUID string
	// Resize lets an existing partition grow or shrink to SizeMiB.
	Resize bool
	// WipeEntry replaces an existing partition that does not match, which otherwise fails the boot.
	WipeEntry bool
	// Delete removes the partition with this Number.
	Delete bool
}

// A Filesystem is created on a node's first boot, unless the device already has one
// with this format, label and UUID.
type Filesystem struct {
	Device string
	// Path is the mount point. Without MountUnit, it is mounted only while Ignition runs.
	Path string
	// Format is "xfs", "ext4", "vfat" or "swap".
	Format      string
	Label, UUID string
	// MountUnit adds a systemd unit that mounts it on every boot, or that turns the swap
	// space on. Path must then be /var or /etc, or below them. A [Unit] of the same
	// name amends that unit.
	MountUnit    bool
	MountOptions []string
	// Options are for mkfs.
	Options []string
	// Wipe erases what the device holds. Without it, another file system there fails the boot.
	Wipe bool
}

// A RAID is a software array. It appears as /dev/md/<Name>. Creating it erases its Devices.
type RAID struct {
	Name string
	// Level is one of mdadm's, such as "raid1".
	Level   string
	Devices []string
	Spares  int
	// Options are for mdadm.
	Options []string
}

// A LUKS is an encrypted volume. It appears as /dev/mapper/<Name>. To encrypt the
// root file system, use [BootDevice].
type LUKS struct {
	Name, Device string
	Label, UUID  string
	// Key unlocks the volume. It is stored in the config, for all who may read that.
	// Without a Key, TPM2 or Tang, the node makes a key and keeps it on its root file system.
	Key Content
	// TPM2 and Tang bind the volume to the node's TPM and to Tang servers.
	TPM2 bool
	Tang []Tang
	// Threshold is how many of those must answer to unlock the volume. Zero is 1.
	Threshold int
	// Options are for cryptsetup luksFormat.
	Options []string
	// OpenOptions are for cryptsetup luksOpen, and Discard passes discards on to the
	// device. Both need IgnitionVersion 3.4.0 or later.
	OpenOptions []string
	Discard     bool
	// Wipe erases what the device holds. Without it, anything but this volume fails the boot.
	Wipe bool
}

// A Tang is a server that helps to unlock a volume over the network.
type Tang struct {
	URL string
	// Thumbprint is that of the server's signing key, as tang-show-keys prints it.
	Thumbprint string
	// Advertisement is the server's, as JSON, to bind a volume while the server
	// cannot be reached. It needs IgnitionVersion 3.4.0 or later.
	Advertisement string
}

// A Layout is the partition layout of the OS image for an architecture.
type Layout string

// The layouts. The empty Layout is LayoutX86_64.
const (
	LayoutX86_64    Layout = "x86_64"
	LayoutAArch64   Layout = "aarch64"
	LayoutPPC64LE   Layout = "ppc64le"
	LayoutS390xECKD Layout = "s390x-eckd"
	LayoutS390xZFCP Layout = "s390x-zfcp"
	LayoutS390xVirt Layout = "s390x-virt"
)

// A BootDevice mirrors the boot disk, encrypts the root file system, or does both. It
// expands as Butane's boot_device does. The Builder's Disks, RAID, LUKS and Filesystems
// are merged over the result, so a Disk can size the partition root-1 of a mirror.
type BootDevice struct {
	Layout Layout
	// Mirror names two or more whole disks, one of which the node boots from. All are erased.
	Mirror []string
	// TPM2, Tang, Threshold and Discard are as for a [LUKS] volume.
	TPM2      bool
	Tang      []Tang
	Threshold int
	Discard   bool
	// Device is the boot disk, such as /dev/dasda or /dev/sda, for LayoutS390xECKD and LayoutS390xZFCP.
	Device string
}

func (d Disk) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("device", tree.Str(d.Device)),
		tree.Field("partitions", encodeAll(d.Partitions, Partition.encode)),
		tree.Field("wipeTable", trueOrNil(d.WipeTable)))
}

func (p Partition) encode() *tree.Node {
	size := nonzeroOrNil(p.SizeMiB)
	if p.Resize { // without a size, Ignition would keep the present one
		size = tree.Int(int64(p.SizeMiB))
	}

	var shouldExist *tree.Node
	if p.Delete {
		shouldExist = tree.Flag(false)
	}

	return tree.EmptyObject().WithMembers(tree.ObjectOf(
		tree.Field("guid", tree.OptionalStr(p.GUID)),
		tree.Field("label", tree.OptionalStr(p.Label)),
		tree.Field("number", nonzeroOrNil(p.Number)),
		tree.Field("resize", trueOrNil(p.Resize)),
		tree.Field("shouldExist", shouldExist),
		tree.Field("sizeMiB", size),
		tree.Field("startMiB", nonzeroOrNil(p.StartMiB)),
		tree.Field("typeGuid", tree.OptionalStr(p.TypeGUID)),
		tree.Field("wipePartitionEntry", trueOrNil(p.WipeEntry || p.Delete))).Members())
}

func (f Filesystem) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("device", tree.Str(f.Device)),
		tree.Field("format", tree.OptionalStr(f.Format)),
		tree.Field("label", tree.OptionalStr(f.Label)),
		tree.Field("mountOptions", tree.Strings(f.MountOptions)),
		tree.Field("options", tree.Strings(f.Options)),
		tree.Field("path", tree.OptionalStr(f.Path)),
		tree.Field("uuid", tree.OptionalStr(f.UUID)),
		tree.Field("wipeFilesystem", trueOrNil(f.Wipe)))
}

func (r RAID) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("devices", tree.Strings(r.Devices)),
		tree.Field("level", tree.OptionalStr(r.Level)),
		tree.Field("name", tree.Str(r.Name)),
		tree.Field("options", tree.Strings(r.Options)),
		tree.Field("spares", nonzeroOrNil(r.Spares)))
}

func (l LUKS) encode() *tree.Node {
	var keyFile *tree.Node
	if key := l.Key.value(); key != "" {
		keyFile = ignition.Inline([]byte(key), false, nil)
	}

	return tree.ObjectOf(
		tree.Field("clevis", encodeClevis(l.TPM2, l.Tang, l.Threshold)),
		tree.Field("device", tree.OptionalStr(l.Device)),
		tree.Field("discard", trueOrNil(l.Discard)),
		tree.Field("keyFile", keyFile),
		tree.Field("label", tree.OptionalStr(l.Label)),
		tree.Field("name", tree.Str(l.Name)),
		tree.Field("openOptions", tree.Strings(l.OpenOptions)),
		tree.Field("options", tree.Strings(l.Options)),
		tree.Field("uuid", tree.OptionalStr(l.UUID)),
		tree.Field("wipeVolume", trueOrNil(l.Wipe)))
}

func encodeClevis(tpm2 bool, tang []Tang, threshold int) *tree.Node {
	return tree.ObjectOf(
		tree.Field("tang", encodeAll(tang, Tang.encode)),
		tree.Field("threshold", nonzeroOrNil(threshold)),
		tree.Field("tpm2", trueOrNil(tpm2)))
}

func (t Tang) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("advertisement", tree.OptionalStr(t.Advertisement)),
		tree.Field("thumbprint", tree.OptionalStr(t.Thumbprint)),
		tree.Field("url", tree.Str(t.URL)))
}

// diskPlan gathers what the Builder says about block devices.
func (b Builder) diskPlan() disks.Plan {
	plan := disks.Plan{
		Storage: tree.ObjectOf(
			tree.Field("disks", encodeAll(b.Disks, Disk.encode)),
			tree.Field("filesystems", encodeAll(b.Filesystems, Filesystem.encode)),
			tree.Field("luks", encodeAll(b.LUKS, LUKS.encode)),
			tree.Field("raid", encodeAll(b.RAID, RAID.encode))),
		BootDevice: disks.BootDevice{
			Layout:  string(b.BootDevice.Layout),
			Mirror:  b.BootDevice.Mirror,
			Clevis:  encodeClevis(b.BootDevice.TPM2, b.BootDevice.Tang, b.BootDevice.Threshold),
			Discard: b.BootDevice.Discard,
			Device:  b.BootDevice.Device,
		},
	}

	for _, f := range b.Filesystems {
		if f.MountUnit {
			plan.Mounted = append(plan.Mounted, f.Device)
		}
	}

	return plan
}

func nonzeroOrNil(i int) *tree.Node {
	if i == 0 {
		return nil
	}
	return tree.Int(int64(i))
}
