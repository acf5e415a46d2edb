package disks

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	minRootMiB = 8192
	// rootStartMiB is where root starts in the OS image, after the firmware's partitions and boot.
	rootStartMiB = 513
	rootNumber   = 4
)

// stockNumbers holds the number of each partition of the OS image.
var stockNumbers = map[string]int64{"BIOS-BOOT": 1, "PowerPC-PReP-boot": 1, "EFI-SYSTEM": 2, "boot": 3, "root": rootNumber}

// rootLabel matches the root partition, and its copies in a mirror.
var rootLabel = regexp.MustCompile(`^root(-\d+)?$`)

func (c *checker) checkStorage(storage *tree.Node) {
	labels := map[string]bool{}
	for field, disk := range entries(storage, "disks") {
		c.checkDisk(disk, field)
		c.checkLabelsAreNew(disk, field, labels)
	}

	for field, filesystem := range entries(storage, "filesystems") {
		format := filesystem.Get("format").Text()
		if format == "btrfs" || format == "none" || format == "" {
			c.refuse(field+".format", "must be xfs, ext4, vfat or swap on OpenShift")
		}
	}

	for field, volume := range entries(storage, "luks") {
		c.checkName(volume, field)
		c.checkThreshold(volume.Get("clevis"), field+".clevis.threshold")
	}

	for field, array := range entries(storage, "raid") {
		c.checkName(array, field)
	}
}

func (c *checker) checkName(entry *tree.Node, field string) {
	if entry.Get("name").Text() == "" {
		c.refuse(field+".name", "is missing")
	}
}

// checkLabelsAreNew looks across disks, as Ignition looks only within one.
func (c *checker) checkLabelsAreNew(disk *tree.Node, diskField string, onEarlierDisks map[string]bool) {
	var labels []string
	for field, partition := range schema.Each(disk, diskField, "partitions") {
		label := partition.Get("label").Text()
		if label != "" && onEarlierDisks[label] {
			c.refuse(field+".label", "is also used on an earlier disk, so /dev/disk/by-partlabel could name either")
		}
		labels = append(labels, label)
	}

	for _, label := range labels {
		onEarlierDisks[label] = true
	}
}

func (c *checker) checkThreshold(clevis *tree.Node, field string) {
	pins := int64(len(clevis.Get("tang").Items()))
	if clevis.Get("tpm2").True() {
		pins++
	}

	if threshold := number(clevis, "threshold"); threshold < 0 || threshold > pins {
		c.refuse(field, "must be at most %d, the number of Tang servers and TPMs, or the volume never unlocks", pins)
	}
}

func (c *checker) checkDisk(disk *tree.Node, diskField string) {
	wiped := disk.Get("wipeTable").True()
	isBootDisk := disk.Get("device").Text() == BootDisk
	partitions := disk.Get("partitions").Items()

	for field, partition := range schema.Each(disk, diskField, "partitions") {
		if number(partition, "number") < 0 || number(partition, "startMiB") < 0 || number(partition, "sizeMiB") < 0 {
			c.refuse(field, "has a negative number, start or size")
		}
		if !wiped {
			c.checkStockPartition(partition, field)
		}
	}

	rootIndex := slices.IndexFunc(partitions, func(p *tree.Node) bool {
		isStockRoot := isBootDisk && !wiped && number(p, "number") == rootNumber
		return isStockRoot || rootLabel.MatchString(p.Get("label").Text())
	})

	switch {
	case rootIndex >= 0:
		c.checkRootSpace(partitions, rootIndex, wiped, diskField)
	case isBootDisk && wiped:
		c.refuse(diskField+".wipeTable", "erases the operating system; to lay the boot disk out anew, use BootDevice")
	case isBootDisk:
		c.checkRootSpace(partitions, -1, false, diskField)
	}
}

// checkStockPartition checks a partition of a disk that keeps its table.
func (c *checker) checkStockPartition(partition *tree.Node, field string) {
	label := partition.Get("label").Text()
	stockNumber, isStock := stockNumbers[label]
	mayChange := partition.Get("resize").True() || partition.Get("wipePartitionEntry").True()

	switch {
	case isStock && number(partition, "number") != stockNumber:
		c.refuse(field+".number", "must be %d, or the node gets a second partition named %s", stockNumber, label)
	case label == "root" && number(partition, "sizeMiB") > 0 && !mayChange:
		c.refuse(field+".resize", "must be set to give root another size, or the node fails to boot")
	}
}

// checkRootSpace makes sure that root gets its 8 GiB. A rootIndex of -1 stands for
// the OS image's root partition, which the disk does not list.
func (c *checker) checkRootSpace(partitions []*tree.Node, rootIndex int, wiped bool, diskField string) {
	var root *tree.Node
	if rootIndex >= 0 {
		root = partitions[rootIndex]
	}

	if size := number(root, "sizeMiB"); size != 0 {
		if size > 0 && size < minRootMiB {
			c.refuse(partitionField(diskField, rootIndex)+".sizeMiB", "leaves root less than the %d MiB that it needs", minRootMiB)
		}
		return
	}

	// Without a size, root reaches up to the next partition.
	minStart := max(number(root, "startMiB"), rootStartMiB) + minRootMiB
	followsAnother := false

	for i, partition := range partitions {
		n := number(partition, "number")
		isStock := !wiped && n > 0 && n <= rootNumber
		precedesRoot := isStock || wiped && i < rootIndex
		deleted := partition.Get("shouldExist") != nil
		if i == rootIndex || precedesRoot || deleted {
			continue
		}

		start := number(partition, "startMiB")
		placedAfterTheOther := start == 0 && followsAnother
		if start < minStart && !placedAfterTheOther {
			c.refuse(partitionField(diskField, i)+".startMiB",
				"must be at least %d, to leave root the %d MiB that it needs; or give root a size", minStart, minRootMiB)
		}

		followsAnother = true
	}
}

func partitionField(diskField string, i int) string {
	return fmt.Sprintf("%s.partitions[%d]", diskField, i)
}
