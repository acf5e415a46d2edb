package store

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// maxPacks is git's gc.autoPackLimit.
const maxPacks = 50

// stage writes the index and syncs the pack in the background, while the pack is read.
func (d *disk) stage(p *pack.Pack) (install func() error) {
	spool := p.Spool().(*os.File)
	d.spools = append(d.spools, spool)

	var index string
	var indexErr, syncErr error
	d.staging.Go(func() { index, indexErr = d.writeTemp(0o444, true, p.WriteIndex) })
	d.staging.Go(func() { syncErr = spool.Sync() })

	return func() error {
		d.staging.Wait()
		if err := cmp.Or(indexErr, syncErr, spool.Close()); err != nil {
			return err
		}

		return d.installPack(d.packStem(p), spool.Name(), index)
	}
}

func (d *disk) packStem(p *pack.Pack) string {
	return d.path("objects/pack/pack-" + p.Name().String())
}

func (d *disk) installPack(stem, data, index string) error {
	if err := os.MkdirAll(filepath.Dir(stem), 0o777); err != nil {
		return err
	}

	// No ref leads into the pack yet, so git repack would drop it.
	if err := d.temp.link(stem + ".keep"); err == nil {
		d.keepFiles = append(d.keepFiles, stem+".keep")
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}

	if d.promisor {
		if err := os.WriteFile(stem+".promisor", nil, 0o666); err != nil {
			return err
		}
	}

	if exists(stem+".pack") && exists(stem+".idx") {
		return nil
	}

	if info, err := os.Stat(index); err == nil {
		_ = os.Chmod(data, info.Mode()) // as the umask has it; some file systems keep no modes
	}

	// go-git fails on a pack without an index, and nobody minds an index without a pack.
	if err := renameOver(index, stem+".idx"); err != nil {
		return err
	}
	if err := renameOver(data, stem+".pack"); err != nil {
		return err
	}

	syncFolder(filepath.Dir(stem))

	return nil
}

// renameOver also replaces a read-only file, which Windows does not do in one step.
func renameOver(from, to string) error {
	if runtime.GOOS == "windows" {
		_ = os.Remove(to)
	}

	return os.Rename(from, to)
}

// syncFolder makes a rename outlast a power cut, where the system can.
func syncFolder(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

func (d *disk) removeKeepFiles() {
	for _, path := range d.keepFiles {
		_ = os.Remove(path) // one that stays only keeps its pack from being merged
	}
	d.keepFiles = nil
}

// globPacks returns the matching names in the folder of packs.
func (d *disk) globPacks(pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(d.path("objects/pack")), pattern) // fails only for a bad pattern

	return matches
}

// countToMerge picks the smallest packs, given their sizes in rising order: enough to
// halve the limit, and then each that is no more than twice what is merged already.
// So a large pack is rewritten only when the rest has grown to match it.
func countToMerge(sizes []int64, total int) int {
	if total <= maxPacks {
		return 0
	}

	var sum int64
	n := 0
	for _, size := range sizes {
		tooManyLeft := total-n >= maxPacks/2
		if !tooManyLeft && size > 2*sum {
			break
		}
		sum += size
		n++
	}

	if n < 2 {
		return 0
	}

	return n
}

func (d *disk) MergePacks() (merged int, err error) {
	total := len(d.globPacks("*.pack"))
	if total <= maxPacks {
		return 0, nil
	}

	settings, err := d.Config("extensions")
	if err != nil || settings.Section("extensions").HasOption("preciousObjects") {
		return 0, err
	}

	d.removeKeepFiles()
	if err := d.Reload(); err != nil {
		return 0, err
	}

	candidates := d.mergeablePacks()
	var sizes []int64
	for _, p := range candidates {
		sizes = append(sizes, p.Size())
	}

	n := countToMerge(sizes, total)
	if n == 0 {
		return 0, nil
	}

	return n, d.merge(candidates[:n])
}

// mergeablePacks returns the repository's own packs, the smallest first.
func (d *disk) mergeablePacks() []*packFile {
	var packs []*packFile
	for stem, p := range d.objects.packs {
		borrowed := filepath.Dir(stem) != d.path("objects/pack")
		// Git gives the packs with these files a meaning that a merge would lose.
		special := exists(stem+".keep") || exists(stem+".mtimes") || exists(stem+".promisor") != d.promisor
		if !borrowed && !special {
			packs = append(packs, p)
		}
	}

	slices.SortFunc(packs, func(a, b *packFile) int {
		return cmp.Or(cmp.Compare(a.Size(), b.Size()), cmp.Compare(a.stem, b.stem))
	})

	return packs
}

func (d *disk) merge(old []*packFile) error {
	var packs []*pack.Pack
	for _, p := range old {
		packs = append(packs, p.Pack)
	}

	merged, err := pack.Merge(d.ctx, d.scratch, packs, nil)
	if err != nil {
		return err
	}

	install := d.stage(merged)
	if err := install(); err != nil {
		return err
	}

	d.closeObjects()

	// It would name packs that are gone. It only saves git time, and git makes it again.
	for _, name := range d.globPacks("multi-pack-index*") {
		if err := os.RemoveAll(d.path("objects/pack/" + name)); err != nil {
			return err
		}
	}

	for _, p := range old {
		if p.stem == d.packStem(merged) {
			continue
		}

		for _, extension := range []string{".bitmap", ".rev", ".pack", ".idx", ".promisor"} {
			if err := removeIfExists(p.stem + extension); err != nil {
				return err
			}
		}
	}

	return nil
}
