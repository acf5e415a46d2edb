package machineconfig

import (
	"io/fs"
	"strconv"

	"github.com/latchkey/latchkey/machineconfig/internal/adopt"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// NoPermissions is the Mode for 0000, since a zero Mode means the default.
const NoPermissions fs.FileMode = fs.ModeIrregular

// A NodeFile is a file to write on each node. Its contents are kept byte for byte.
type NodeFile struct {
	Path     string
	Contents Content
	// Gzipped says that Contents is gzip data, for the node to unpack. Build does
	// not compress: gzip's bytes change between Go releases, which would reboot the pool.
	Gzipped bool
	// Mode holds permission bits alone, or [NoPermissions]. Zero is 0644, unless
	// [Builder.Existing] has the file with fewer permissions, which then stay.
	//
	// Build refuses 0620, 0670, 0674 and 0764, which are what 400, 440, 444 and 500
	// give without their leading 0.
	Mode fs.FileMode
	// User and Group are names or numbers. Empty is root. In Ignition's merge, a name
	// cannot override an earlier config's number, and in 2.2.0 neither overrides the
	// other. [Merge] reports the clash.
	User, Group string
}

// A Directory is created on a node's first boot. The parents of a [NodeFile] need none.
type Directory struct {
	Path string
	// Mode holds permission bits alone, or [NoPermissions]. Zero is 0755.
	Mode fs.FileMode
	// User and Group are as for a [NodeFile].
	User, Group string
}

// A Link is created on a node's first boot.
type Link struct {
	Path, Target string
	Hard         bool
	// Overwrite replaces what the OS image has at Path, which otherwise fails the boot.
	Overwrite bool
}

func (d Directory) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("group", encodeOwner(d.Group, false)),
		tree.Field("mode", encodeMode(d.Mode, adopt.DefaultDirectoryMode)),
		tree.Field("overwrite", tree.Flag(false)),
		tree.Field("path", tree.Str(d.Path)),
		tree.Field("user", encodeOwner(d.User, false)))
}

func (l Link) encode() *tree.Node {
	return tree.ObjectOf(
		tree.Field("hard", tree.Flag(l.Hard)),
		tree.Field("overwrite", tree.Flag(l.Overwrite)),
		tree.Field("path", tree.Str(l.Path)),
		tree.Field("target", tree.Str(l.Target)))
}

// A fileEncoder turns NodeFiles into Ignition's entries.
type fileEncoder struct {
	version2     bool
	existing     adopt.Existing
	unpackBudget int64
}

// encode writes every field, since Ignition's merge fills in a missing one from an
// earlier config's file of the same path: its owner, its gzip flag, even its hash.
func (e *fileEncoder) encode(f NodeFile) *tree.Node {
	var filesystem *tree.Node
	if e.version2 {
		filesystem = tree.Str("root")
	}

	return tree.ObjectOf(
		tree.Field("contents", ignition.Inline([]byte(f.Contents.value()), f.Gzipped, &e.unpackBudget)),
		tree.Field("filesystem", filesystem),
		tree.Field("group", encodeOwner(f.Group, e.version2)),
		tree.Field("mode", encodeMode(f.Mode, e.existing.UnstatedMode(f.Path))),
		tree.Field("overwrite", tree.Flag(true)),
		tree.Field("path", tree.Str(f.Path)),
		tree.Field("user", encodeOwner(f.User, e.version2)))
}

func encodeMode(mode, unstated fs.FileMode) *tree.Node {
	switch mode {
	case 0:
		return tree.Int(int64(unstated))
	case NoPermissions:
		return tree.Int(0)
	}
	return tree.Int(int64(mode))
}

// encodeOwner prefers a number with an empty name, the one form that overrides an
// earlier owner however that was given. In version 2 an empty name is no name, so
// root goes by its name there.
func encodeOwner(owner string, version2 bool) *tree.Node {
	if owner == "" || owner == "root" {
		owner = "0"
		if version2 {
			owner = "root"
		}
	}

	id, err := strconv.ParseInt(owner, 10, 64)
	switch {
	case err != nil:
		return tree.ObjectOf(tree.Field("name", tree.Str(owner)))
	case version2:
		return tree.ObjectOf(tree.Field("id", tree.Int(id)))
	}

	return tree.ObjectOf(tree.Field("id", tree.Int(id)), tree.Field("name", tree.Str("")))
}
