package operator

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const appendAdvice = "is refused by a running cluster, and blocks every later change to the pool; write the whole file"

// checkStorage adds the operator's and the nodes' rules for files, directories and links.
func (c *checker) checkStorage(config ignition.Config) {
	paths := newPathChecker(c, config, nil)

	for _, list := range ignition.NodeLists {
		for field, entry := range schema.Each(config.Node, ignition.Path, "storage", list) {
			paths.checkEntry(entry, field, list)
			c.checkOwners(entry, field)
			c.checkMode(entry.Get("mode"), field+".mode", list == "files")

			if config.Version < 22 && list != "links" && entry.Get("mode") == nil {
				c.warn(entry, field+".mode", "is missing, which means 0000 before Ignition 2.2.0")
			}
			if list == "files" {
				c.checkFile(entry, field, config.Version)
			}
		}
	}

	for field, unit := range schema.Each(config.Node, ignition.Path, "systemd", "units") {
		paths.checkUnit(unit, field)
	}
}

func (c *checker) checkOwners(entry *tree.Node, field string) {
	for _, kind := range []string{"user", "group"} {
		owner := entry.Get(kind)
		id, _ := owner.Get("id").Int()

		if id < 0 || strings.ContainsAny(owner.Get("name").Text(), ": \t\n") {
			c.warn(owner, field+"."+kind, "is not the name or number of one %s", kind)
		}
	}
}

// Read as decimal, these give modes such as 0620, which few mean.
var mistypedModes = []int64{400, 440, 444, 500}

func (c *checker) checkMode(n *tree.Node, field string, isFile bool) {
	if c.refusedFields[field] {
		return
	}

	mode, _ := n.Int()
	mistyped := !n.Octal() && slices.Contains(mistypedModes, mode)
	specialBits := isFile && mode > 0o777

	switch {
	case specialBits && c.Release >= 10:
		c.refuse(n, field, "%s", modeAdvice(mode, n.Octal(), c.FromGo))
	case specialBits, mistyped:
		c.warn(n, field, "%s", modeAdvice(mode, n.Octal(), c.FromGo))
	}
}

// modeAdvice fits how a mode was written. Go has one value for 500 and 0o764,
// so for a Builder it assumes neither.
func modeAdvice(mode int64, octal, fromGo bool) string {
	meant, err := strconv.ParseUint(strconv.FormatInt(mode, 10), 8, 9)

	switch {
	case err != nil || octal:
		return "must be permission bits up to 0777; the operator refuses setuid, setgid and sticky files"
	case fromGo && mode <= 0o777:
		return fmt.Sprintf("is %#o (%s), which Build refuses because a mistyped %#o has the same value; choose another mode, such as %#o",
			mode, fs.FileMode(mode).String()[1:], meant, mode&^0o032)
	case fromGo:
		return fmt.Sprintf("is %#o, and the operator refuses setuid, setgid and sticky files; if you typed %d, write %#o", mode, mode, meant)
	}

	return fmt.Sprintf("%d is decimal, and means %#o; write %#o, or %d in JSON", mode, mode, meant, meant)
}

func (c *checker) checkFile(file *tree.Node, field string, version schema.Version) {
	if compression := file.Get("contents", "compression"); compression.Text() == "gzip" {
		c.needsRelease(10, compression, field+".contents.compression")
	}
	if appended := file.Get("append"); appended != nil && !ignition.IsZero(appended) {
		c.installOnly(appended, field+".append", appendAdvice)
	}
	if c.inPool {
		return
	}

	sourceField := field + ".contents.source"
	switch {
	case file.Get("contents", "source") != nil:
		c.checkContents(file.Get("contents"), field+".contents")
	case version < 30 && c.Release >= 6:
		// The operator's conversion gives it an empty source, which nodes cannot decode.
		c.refuse(file, sourceField, ignition.SourceAdvice)
	case version >= 30 && file.Get("overwrite") == nil && !c.refusedFields[sourceField]:
		c.warn(file, sourceField, "is missing, which stops the pool unless an earlier config gives it")
	}
}

// checkContents finds what renders well and then fails when a node writes the file.
func (c *checker) checkContents(contents *tree.Node, field string) {
	source := contents.Get("source")
	alreadyRefused := c.refusedFields[field+".source"] || c.refusedFields[field+".compression"] || c.refusedFields[field+".verification.hash"]
	if source == nil || alreadyRefused {
		return
	}

	_, hashMatches, err := ignition.Verify(contents, &c.unpackBudget)

	switch {
	case source.Text() == "":
		c.refuse(source, field+".source", ignition.SourceAdvice)
	case ignition.Remote(source.Text()):
		c.refuse(source, field+".source", "is remote, and nodes read only data: URLs; put the content in the config")
	case errors.Is(err, ignition.ErrNotInline):
		// Ignition's rules report this, for the config that has the source.
	case errors.Is(err, ignition.ErrBudget):
		c.refuseAs(problem.TooLarge, source, field+".source", "takes the config past 64 MiB when unpacked")
	case err != nil:
		c.refuse(contents.Get("compression"), field+".compression", "says gzip, but the content is not whole gzip data")
	case !hashMatches:
		c.warn(contents.Get("verification", "hash"), field+".verification.hash", "does not match the content, so new nodes fail to boot")
	}
}
