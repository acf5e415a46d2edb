package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

const (
	// maxPacks is git's gc.autoPackLimit.
	maxPacks      = 50
	maxAlternates = 5
)

// A packFile is a pack of the repository's own.
type packFile struct {
	*pack.Pack
	stem string // its path without ".pack"
}

// openObjects adds an objects folder, and those that it borrows from.
func (d *disk) openObjects(dir string, nesting int) error {
	entries, err := os.ReadDir(filepath.Join(dir, "pack"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		stem, isPack := strings.CutSuffix(filepath.Join(dir, "pack", entry.Name()), ".pack")
		if !isPack || strings.HasPrefix(entry.Name(), ".") { // git repack's work in progress
			continue
		}
		p, err := d.openPack(stem)
		if (errors.Is(err, pack.ErrDamaged) || errors.Is(err, fs.ErrNotExist)) && nesting == 0 && exists(stem+".pack") {
			if err = d.reindex(stem); err == nil {
				p, err = d.openPack(stem)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue // git has just merged it away
		} else if err != nil {
			return fmt.Errorf("%s.pack: %w", stem, err)
		}
		if d.layers = append(d.layers, p); nesting == 0 {
			d.packs = append(d.packs, &packFile{p, stem})
		}
	}
	d.layers = append(d.layers, looseObjects(dir))
	alternates, err := readIfThere(filepath.Join(dir, "info", "alternates"))
	for line := range strings.Lines(string(alternates)) {
		if line = strings.TrimSpace(line); err == nil && line != "" && line[0] != '#' && nesting < maxAlternates {
			err = d.openObjects(resolvePath(dir, line), nesting+1)
		}
	}
	return err
}

func (d *disk) openPack(stem string) (p *pack.Pack, err error) {
	var files []*os.File
	var parts []*io.SectionReader
	defer func() {
		for _, file := range files {
			if err != nil {
				file.Close()
			} else {
				d.files = append(d.files, file)
			}
		}
	}()
	for _, extension := range []string{".pack", ".idx"} {
		file, err := os.Open(stem + extension)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		parts = append(parts, io.NewSectionReader(file, 0, info.Size()))
	}
	return pack.Open(parts[0], parts[1], d.room)
}

// reindex mends a pack whose index is missing or cut short, as go-git leaves it on a full disk.
func (d *disk) reindex(stem string) error {
	file, err := os.Open(stem + ".pack")
	if err != nil {
		return err
	}
	defer file.Close()
	p, err := pack.Index(d.ctx, file, pack.Options{Room: d.room})
	if err != nil {
		return err
	}
	defer pack.Discard(p.Spool())
	index, err := d.write(0o444, true, p.WriteIndex)
	if err != nil {
		return err
	}
	return os.Rename(index, stem+".idx")
}

// stage writes the index and waits for the disk in the background, while the pack is read.
func (d *disk) stage(p *pack.Pack) (keep func() error) {
	file := p.Spool().(*os.File)
	d.files = append(d.files, file)
	var index string
	var indexErr, syncErr error
	d.staging.Go(func() { index, indexErr = d.write(0o444, true, p.WriteIndex) })
	d.staging.Go(func() { syncErr = file.Sync() })
	return func() error {
		d.staging.Wait()
		if err := cmp.Or(indexErr, syncErr, file.Close(), os.MkdirAll(d.path("objects/pack"), 0o777)); err != nil {
			return err
		}
		if info, err := os.Stat(index); err == nil {
			_ = os.Chmod(file.Name(), info.Mode()) // as the umask has it; some file systems keep no modes
		}
		// go-git fails on a pack without an index, and nobody minds an index without a pack.
		stem := d.path("objects/pack/pack-" + p.Name().String())
		if exists(stem + ".pack") {
			return nil
		}
		_ = os.Remove(stem + ".idx") // Windows would not replace a read-only leftover
		if err := os.Rename(index, stem+".idx"); err != nil {
			return err
		}
		if err := os.Rename(file.Name(), stem+".pack"); err != nil {
			return err
		}
		syncFolder(filepath.Dir(stem))
		return nil
	}
}

// syncFolder makes a rename outlast a power cut, where the system can.
func syncFolder(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

// toMerge picks the smallest packs, given their sizes in rising order: enough to
// halve the limit, and then each that is no more than twice what is merged already.
// So a large pack is rewritten only when the rest has grown to match it.
func toMerge(sizes []int64, total int) (n int) {
	var sum int64
	for ; total > maxPacks && n < len(sizes) && (total-n >= maxPacks/2 || sizes[n] <= 2*sum); n++ {
		sum += sizes[n]
	}
	if n < 2 {
		return 0
	}
	return n
}

func (d *disk) Tidy() (merged int, err error) {
	if len(d.glob("*.pack")) <= maxPacks {
		return 0, nil
	}
	d.closeFiles()
	if err := d.openObjects(d.path("objects"), 0); err != nil {
		return 0, err
	}
	// Git gives the packs with these files a meaning that a merge would lose.
	free := slices.DeleteFunc(slices.Clone(d.packs), func(p *packFile) bool {
		return exists(p.stem+".keep") || exists(p.stem+".promisor") || exists(p.stem+".mtimes")
	})
	slices.SortFunc(free, func(a, b *packFile) int { return cmp.Compare(a.Size(), b.Size()) })
	var sizes []int64
	for _, p := range free {
		sizes = append(sizes, p.Size())
	}
	if free = free[:toMerge(sizes, len(d.packs))]; len(free) == 0 {
		return 0, nil
	}
	return len(free), d.merge(free)
}

// glob returns the matching names in the folder of packs.
func (d *disk) glob(pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(d.path("objects/pack")), pattern) // fails only for a bad pattern
	return matches
}

func (d *disk) merge(old []*packFile) error {
	var packs []*pack.Pack
	for _, p := range old {
		packs = append(packs, p.Pack)
	}
	merged, err := pack.Merge(d.ctx, d.room, packs, nil)
	if err != nil {
		return err
	}
	if err := d.stage(merged)(); err != nil {
		return err
	}
	d.closeFiles()
	// It would name packs that are gone. It only saves git time, and git makes it again.
	for _, name := range d.glob("multi-pack-index*") {
		if err := os.RemoveAll(d.path("objects/pack/" + name)); err != nil {
			return err
		}
	}
	for _, p := range old {
		for _, extension := range []string{".bitmap", ".rev", ".pack", ".idx"} {
			if filepath.Base(p.stem) == "pack-"+merged.Name().String() {
				break
			} else if err := removeIfThere(p.stem + extension); err != nil {
				return err
			}
		}
	}
	return nil
}
