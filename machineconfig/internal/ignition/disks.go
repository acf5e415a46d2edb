package ignition

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

func (c checker) checkDisk(disk *tree.Node, at string) {
	c.checkAbsolute(disk, at, "device", c.asVersion3)
	if c.version < 30 && c.asVersion3 && disk.Get("partitions") != nil {
		c.refuseField(disk, at, "partitions", "are measured in sectors, and so "+notConverted)
		return
	}

	var unnumbered, deleted bool
	var extents []extent
	labels := map[string]bool{}
	numbers := map[string]bool{}
	for at, p := range schema.Each(disk, at, "partitions") {
		label := p.Get("label")
		number := p.Get("number")
		c.checkPartition(p, at)
		if c.asVersion3 && label != nil && labels[label.Text()] {
			c.refuseField(p, at, "label", "is also the label of an earlier partition")
		}
		// In version 3, decoding reports the repeat.
		if c.version < 30 && number != nil && numbers[number.Text()] {
			c.refuseField(p, at, "number", "is also the number of an earlier partition")
		}

		labels[label.Text()] = labels[label.Text()] || label != nil
		numbers[number.Text()] = true
		unnumbered = unnumbered || number == nil
		deleted = deleted || isFalse(p.Get("shouldExist"))
		if e, ok := c.extent(p); ok {
			extents = append(extents, e)
		}
	}

	if unnumbered && deleted {
		c.refuseField(disk, at, "partitions", "must all have a number when one has shouldExist: false")
	}
	if overlap(extents) {
		c.refuseField(disk, at, "partitions", "overlap")
	}
}

func isFalse(n *tree.Node) bool { return n != nil && !n.True() }

var guid = regexp.MustCompile(`^([[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})?$`)

func (c checker) checkPartition(p *tree.Node, at string) {
	label := p.Get("label")
	forbiddenColon := c.asVersion3 && strings.Contains(label.Text(), ":")
	if len(label.Text()) > 36 || forbiddenColon {
		c.refuseField(p, at, "label", "must have at most 36 bytes, and no colon")
	}
	if c.asVersion3 && label == nil && p.Get("number") == nil {
		c.Refuse(p, at, "needs a label or a number")
	}

	for _, name := range []string{"guid", "typeGuid"} {
		if !guid.MatchString(p.Get(name).Text()) {
			c.refuseField(p, at, name, "must be a GUID, such as 0FC63DAF-8483-4772-8E79-3D69D8477DE4")
		}
	}

	isDescribed := cmp.Or(label, p.Get("startMiB"), p.Get("sizeMiB")) != nil || anySet(p, "guid", "typeGuid")
	if isFalse(p.Get("shouldExist")) && isDescribed {
		c.refuseField(p, at, "shouldExist", "is false, so the partition can have no label, GUID, start or size")
	}
	if start, _ := p.Get("start").Int(); start%2048 != 0 {
		c.refuseField(p, at, "start", "must be a multiple of 2048 sectors")
	}
}

// anySet reports whether any of the fields is there, and neither empty nor false.
func anySet(n *tree.Node, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return n.Get(name) != nil && !IsZero(n.Get(name)) })
}

// An extent is a partition's first and last unit.
type extent struct{ first, last int64 }

// extent is false for a partition whose place is chosen at boot.
func (c checker) extent(p *tree.Node) (extent, bool) {
	start, _ := cmp.Or(p.Get("startMiB"), p.Get("start")).Int()
	size, sized := cmp.Or(p.Get("sizeMiB"), p.Get("size")).Int()
	last := start + size - 1
	if size == 0 {
		last = start
	}

	// Ignition takes a negative size, and then tests both ends.
	return extent{min(start, last), max(start, last)}, start != 0 && (sized || c.version < 30)
}

func overlap(extents []extent) bool {
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.first, b.first) })
	for i := 1; i < len(extents); i++ {
		if extents[i].first <= extents[i-1].last {
			return true
		}
	}
	return false
}

var (
	levelsWithoutSpares = strings.Fields("linear raid0 0 stripe")
	levelsWithSpares    = strings.Fields("raid1 1 mirror raid4 4 raid5 5 raid6 6 raid10 10")
)

func (c checker) checkRAID(raid *tree.Node, at string) {
	level := raid.Get("level").Text()
	spares, _ := raid.Get("spares").Int()

	switch {
	case slices.Contains(levelsWithSpares, level):
	case !slices.Contains(levelsWithoutSpares, level):
		c.refuseField(raid, at, "level", "must be linear, raid0, raid1, raid4, raid5, raid6 or raid10")
	case spares != 0:
		c.refuseField(raid, at, "spares", "cannot go with a level that has no redundancy")
	}

	if c.asVersion3 && raid.Get("devices") == nil {
		c.refuseField(raid, at, "devices", "are missing")
	}

	for at, device := range schema.Each(raid, at, "devices") {
		p := device.Text()
		unclean := c.asVersion3 && path.Clean(p) != p
		if !path.IsAbs(p) || unclean {
			c.Refuse(device, at, "must be a clean, absolute path")
		}
	}
}

// maxLabel holds the formats, and the longest label of each.
var maxLabel = map[string]int{"btrfs": 256, "ext4": 16, "swap": 15, "vfat": 11, "xfs": 12}

func (c checker) checkFilesystem(n *tree.Node, at string) {
	if c.version < 30 {
		c.checkFilesystemV2(n, at)
		return
	}

	c.checkAbsolute(n, at, "device", true)
	if n.Get("path").Text() != "" {
		c.checkAbsolute(n, at, "path", true)
	}

	switch format := n.Get("format").Text(); {
	case format == "" && anySet(n, "path", "label", "uuid", "wipeFilesystem", "mountOptions", "options"):
		c.refuseField(n, at, "format", "is missing, and the other fields need one")
	case format != "" && (format != "none" || c.version < 33):
		c.checkFormat(n, at)
	}
}

func (c checker) checkFormat(n *tree.Node, at string) {
	format := n.Get("format").Text()
	limit, known := maxLabel[format]
	tooNew := c.version == 20 && (format == "swap" || format == "vfat")

	if !known || tooNew {
		c.refuseField(n, at, "format", "must be btrfs, ext4 or xfs; or swap or vfat from Ignition 2.1.0; or none from 3.3.0")
	} else if len(n.Get("label").Text()) > limit {
		c.refuseField(n, at, "label", "is longer than the %d bytes that its format takes", limit)
	}
}

func (c checker) checkFilesystemV2(n *tree.Node, at string) {
	mount := n.Get("mount")
	switch {
	case c.asVersion3 && n.Get("name").Text() != "root":
		c.refuseField(n, at, "name", "is not root, and such a filesystem "+notConverted)
	case (mount == nil) == (n.Get("path") == nil):
		c.Refuse(n, at, "needs either mount or path")
	case mount == nil:
		c.checkAbsolute(n, at, "path", false)
	default:
		c.checkAbsolute(mount, at+".mount", "device", false)
		c.checkFormat(mount, at+".mount")
		if mount.Get("create") != nil && anySet(mount, "wipeFilesystem", "options") {
			c.refuseField(mount, at+".mount", "create", "cannot go with wipeFilesystem or options")
		}
	}
}

func (c checker) checkLUKS(volume *tree.Node, at string) {
	if strings.Contains(volume.Get("name").Text(), "/") {
		c.refuseField(volume, at, "name", "must not hold a slash")
	}
	if len(volume.Get("label").Text()) > 47 {
		c.refuseField(volume, at, "label", "is longer than 47 bytes")
	}

	c.checkAbsolute(volume, at, "device", true)
	c.checkResource(volume.Get("keyFile"), at+".keyFile")
	bound := c.checkClevis(volume.Get("clevis"), at+".clevis")
	if volume.Get("cex", "enabled").True() && (bound || volume.Get("keyFile", "source").Text() != "") {
		c.refuseField(volume, at, "cex", "cannot go with clevis or a key file")
	}
}

// checkClevis also reports whether n binds the volume to anything.
func (c checker) checkClevis(n *tree.Node, at string) bool {
	custom := n.Get("custom")
	pin := custom.Get("pin").Text()
	if anySet(custom, "pin", "config", "needsNetwork") {
		if pin != "tpm2" && pin != "tang" && pin != "sss" {
			c.refuseField(custom, at+".custom", "pin", "must be tpm2, tang or sss")
		}
		if custom.Get("config").Text() == "" {
			c.refuseField(custom, at+".custom", "config", "is missing")
		}
	}

	threshold, _ := n.Get("threshold").Int()
	builtIn := anySet(n, "tang", "tpm2") || threshold != 0
	hasCustom := pin != "" || custom != nil && c.version == 32
	if builtIn && hasCustom {
		c.refuseField(n, at, "custom", "cannot go with tang, tpm2 or threshold")
	}

	for at, tang := range schema.Each(n, at, "tang") {
		if !isHTTP(tang.Get("url").Text()) {
			c.refuseField(tang, at, "url", "must be a URL that starts with http:// or https://")
		}
		if tang.Get("thumbprint").Text() == "" {
			c.refuseField(tang, at, "thumbprint", "is missing")
		}

		advertisement := tang.Get("advertisement").Text()
		if advertisement != "" && json.Unmarshal([]byte(advertisement), new(any)) != nil {
			c.refuseField(tang, at, "advertisement", "must be JSON")
		}
	}

	return builtIn || pin != ""
}
