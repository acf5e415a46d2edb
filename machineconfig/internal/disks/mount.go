package disks

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

var (
	// Elsewhere, a node has no directory to mount on, or one that is a link.
	mountPoint = regexp.MustCompile(`^/(etc|var)(/|$)`)
	// systemd would read these as a new line, a specifier or an escape.
	unsafeInUnit = regexp.MustCompile(`[[:cntrl:]%]|\\$`)
)

// checkMountable reports whether a file system can have a mount unit.
func (c *checker) checkMountable(filesystem *tree.Node, field string) bool {
	path := filesystem.Get("path").Text()
	values := append(filesystem.Get("mountOptions").Texts(), path, filesystem.Get("device").Text())

	switch {
	case filesystem.Get("format").Text() != "swap" && !mountPoint.MatchString(path):
		c.refuse(field+".path", "must be /var or /etc, or below them, for a mount unit; /home, /opt and /srv are below /var")
	case slices.ContainsFunc(values, unsafeInUnit.MatchString):
		c.refuse(field, "has a control character, a %% or a final backslash, which a mount unit cannot hold")
	default:
		return true
	}

	return false
}

// mountUnit returns the unit that mounts a file system, or turns swap space on.
func mountUnit(filesystem, storage *tree.Node) *tree.Node {
	device := filesystem.Get("device").Text()
	format := filesystem.Get("format").Text()
	path := filesystem.Get("path").Text()

	options := filesystem.Get("mountOptions").Texts()
	target := "local-fs.target"
	if needsNetwork(device, storage) {
		options = append(options, "_netdev")
		target = "remote-fs.target"
	}

	var name string
	var lines []string
	if format == "swap" {
		name = escapePath(device) + ".swap"
		target = "swap.target"
		lines = []string{"[Swap]", "What=" + device}
	} else {
		name = escapePath(path) + ".mount"
		fsck := "systemd-fsck@" + escapePath(device) + ".service"
		lines = []string{"[Unit]", "Requires=" + fsck, "After=" + fsck, "", "[Mount]", "Where=" + path, "What=" + device, "Type=" + format}
	}

	if len(options) > 0 {
		lines = append(lines, "Options="+strings.Join(options, ","))
	}

	lines = append(lines, "", "[Install]", "RequiredBy="+target, "")

	return tree.ObjectOf(
		tree.Field("contents", tree.Str(strings.Join(lines, "\n"))),
		tree.Field("enabled", tree.Flag(true)),
		tree.Field("name", tree.Str(name)))
}

// needsNetwork reports whether a device is a volume that a Tang server unlocks.
func needsNetwork(device string, storage *tree.Node) bool {
	for _, volume := range storage.Get("luks").Items() {
		name := volume.Get("name").Text()
		isDevice := device == "/dev/mapper/"+name || device == "/dev/disk/by-id/dm-name-"+name
		if isDevice && volume.Get("clevis", "tang") != nil {
			return true
		}
	}
	return false
}

// escapePath is systemd-escape --path, for a clean path other than the root.
func escapePath(path string) string {
	var name strings.Builder
	for i, c := range []byte(strings.Trim(path, "/")) {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'

		switch {
		case c == '/':
			name.WriteByte('-')
		case alphanumeric, c == ':', c == '_', c == '.' && i > 0:
			name.WriteByte(c)
		default:
			fmt.Fprintf(&name, `\x%02x`, c)
		}
	}

	return name.String()
}
