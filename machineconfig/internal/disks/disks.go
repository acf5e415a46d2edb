// Package disks turns a description of a node's block devices into Ignition's storage
// sections and mount units, by the rules of Butane's OpenShift variant. It refuses a
// layout with which a node would not boot.
package disks

import (
	"fmt"
	"iter"
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// BootDisk is the link that a node has to the disk that it boots from.
const BootDisk = "/dev/disk/by-id/coreos-boot-disk"

// A Plan is what a builder says about block devices.
type Plan struct {
	// Storage holds Ignition's disks, filesystems, luks and raid, or is nil.
	Storage    *tree.Node
	BootDevice BootDevice
	// Mounted names the devices whose file systems get a mount unit.
	Mounted []string
}

// Expand returns the complete storage sections, and the mount units. Ignition's own
// rules are left to validation.
func (p Plan) Expand() (storage *tree.Node, units []*tree.Node, problems problem.List) {
	var c checker
	storage = p.Storage

	if generated := p.BootDevice.expand(&c); generated != nil {
		c.checkRepeats(p.Storage)
		storage = ignition.Merge([]*tree.Node{wrap(generated), wrap(p.Storage)}).Get("storage")
	}

	c.checkStorage(storage)

	for field, filesystem := range entries(storage, "filesystems") {
		if slices.Contains(p.Mounted, filesystem.Get("device").Text()) && c.checkMountable(filesystem, field) {
			units = append(units, mountUnit(filesystem, storage))
		}
	}

	return storage, units, c.problems
}

// wrap makes an Ignition config of a storage section.
func wrap(storage *tree.Node) *tree.Node {
	return tree.ObjectOf(
		tree.Field("ignition", tree.StringMap(map[string]string{"version": schema.Latest.String()})),
		tree.Field("storage", storage))
}

type checker struct {
	problems problem.List
}

func (c *checker) refuse(field, format string, args ...any) {
	c.problems.Add(problem.Problem{Severity: problem.Refused, Field: field, Message: fmt.Sprintf(format, args...)})
}

// checkRepeats finds the entries that a merge would silently join.
func (c *checker) checkRepeats(storage *tree.Node) {
	ignition.Decode(wrap(storage), func(f schema.Finding) {
		if f.Refused {
			c.refuse(f.Field, "%s", f.Message)
		}
	})
}

// entries yields the items of one of storage's lists, with their field names.
func entries(storage *tree.Node, list string) iter.Seq2[string, *tree.Node] {
	return schema.Each(storage, ignition.Path+".storage", list)
}

func number(n *tree.Node, field string) int64 {
	value, _ := n.Get(field).Int()
	return value
}
