package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// The state of a file resource holds what it wrote, and never what it found:
// someone may have put a secret there. Drift shows as a list of paths.

// A condition is what was found at a path on a host or a branch.
type condition int

const (
	absent    condition = iota
	intact              // as this resource wrote it
	otherMode           // the same, but for its mode or owner
	identical           // not as it wrote it, but with the content that it wants
	foreign             // someone else's content
)

// An edit leads from the files that a resource has written to those it wants.
type edit[F any] struct {
	held, want map[string]F
	overwrite  bool

	remove []string // no longer wanted
	leave  []string // no longer wanted, and no longer ours to remove
}

func (e *edit[F]) paths() []string {
	all := map[string]F{}
	maps.Copy(all, e.held)
	maps.Copy(all, e.want)

	return slices.Sorted(maps.Keys(all))
}

// decide refuses the whole edit if it would replace content that was never ours.
// It adopts a file that has the wanted content, as a killed apply leaves them.
func (e *edit[F]) decide(found map[string]condition) error {
	e.remove = nil
	e.leave = nil

	for _, path := range e.paths() {
		_, held := e.held[path]
		_, wanted := e.want[path]

		switch {
		case found[path] == absent:
		case !held && !e.overwrite && found[path] != identical:
			return atFile(path, fmt.Errorf("%q exists, and this resource did not write it; set overwrite = true to take it over", path))
		case !wanted && found[path] == foreign:
			e.leave = append(e.leave, path)
		case !wanted:
			e.remove = append(e.remove, path)
		}
	}

	return nil
}

func (e *edit[F]) warnOfLeftFiles(diags *diag.Diagnostics) {
	for _, path := range e.leave {
		diags.AddWarning("File left in place", fmt.Sprintf("%q was changed outside, so it was not removed.", path))
	}
}

func atFile(path string, err error) error {
	return at(root("files").AtMapKey(path), err)
}

const (
	cannotRead   = "Cannot read the files"
	cannotChange = "Cannot change the files"
)

var (
	overwriteAttribute = schema.BoolAttribute{
		Description: "Takes over files that exist already. Destroying the resource then removes them.",
		Optional:    true,
	}
	driftedPaths = driftedSet("The paths that were changed outside, until an apply repairs them.")
	noDrift      = types.SetValueMust(types.StringType, nil)
)

// driftedSet is filled by a refresh and planned as empty, which makes drift an update.
func driftedSet(about string) schema.Attribute {
	return schema.SetAttribute{Description: about, Computed: true, ElementType: types.StringType, Default: setdefault.StaticValue(noDrift)}
}

// fileClaims returns the keys under which the files of a host or branch are claimed.
func fileClaims[F any](place string, files map[string]F) []string {
	var keys []string
	for path := range files {
		keys = append(keys, fileClaim(place, path))
	}

	return keys
}

func fileClaim(place, path string) string {
	return fmt.Sprintf("file %q %q", place, path)
}
