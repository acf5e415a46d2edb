package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// maxAlternates is how deep git follows objects/info/alternates.
const maxAlternates = 5

// objectDirs is what is open of a repository's objects folder and its alternates.
type objectDirs struct {
	layers                      // the packs, and then the loose objects
	packs  map[string]*packFile // by stem
	dirs   []string             // the repository's own comes first
}

// A packFile is an open pack on disk.
type packFile struct {
	*pack.Pack
	stem  string // its path without ".pack"
	files []*os.File
}

func (p *packFile) close() {
	for _, file := range p.files {
		file.Close()
	}
}

// Has looks for new packs after a miss, since git gc may have moved the object into one.
func (d *disk) Has(hash plumbing.Hash) bool {
	if d.layers().Has(hash) {
		return true
	}

	added, _ := d.rescanPacks() // Open reports the error

	return added.Has(hash)
}

// Open looks for new packs after a miss, as Has does.
func (d *disk) Open(hash plumbing.Hash) (pack.Object, error) {
	o, err := d.layers().Open(hash)
	if !errors.Is(err, plumbing.ErrObjectNotFound) {
		return o, err
	}

	packs, err := d.rescanPacks()
	if err != nil {
		return pack.Object{}, err
	}

	return packs.Open(hash)
}

func (d *disk) layers() layers {
	d.objectsMu.RLock()
	defer d.objectsMu.RUnlock()

	return d.objects.layers
}

// scanObjects opens the repository's objects. With repair it rebuilds missing indexes.
func (d *disk) scanObjects(repair bool) error {
	dirs, err := withAlternates(d.path("objects"), 0)
	if err != nil {
		return err
	}

	d.objects = objectDirs{packs: map[string]*packFile{}, dirs: dirs}
	for _, dir := range dirs {
		d.objects.layers = append(d.objects.layers, looseObjects(dir))
	}

	for i, dir := range dirs {
		if err := d.openNewPacks(dir, repair && i == 0); err != nil {
			return err
		}
	}

	return nil
}

// rescanPacks opens the packs that have appeared, and returns all packs.
func (d *disk) rescanPacks() (layers, error) {
	d.objectsMu.Lock()
	defer d.objectsMu.Unlock()

	for _, dir := range d.objects.dirs {
		if err := d.openNewPacks(dir, false); err != nil {
			return nil, err
		}
	}

	return d.objects.layers[:len(d.objects.packs)], nil
}

func (d *disk) closeObjects() {
	for _, p := range d.objects.packs {
		p.close()
	}
	d.objects = objectDirs{}
}

// withAlternates returns an objects folder, and those that it borrows from.
func withAlternates(dir string, nesting int) ([]string, error) {
	dirs := []string{dir}

	alternates, err := readIfExists(filepath.Join(dir, "info", "alternates"))
	if err != nil || nesting == maxAlternates {
		return dirs, err
	}

	for line := range strings.Lines(string(alternates)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}

		borrowed, err := withAlternates(resolvePath(dir, line), nesting+1)
		if err != nil {
			return nil, err
		}

		dirs = append(dirs, borrowed...)
	}

	return dirs, nil
}

func (d *disk) openNewPacks(objectsDir string, repair bool) error {
	entries, err := os.ReadDir(filepath.Join(objectsDir, "pack"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	for _, entry := range entries {
		name, isPack := strings.CutSuffix(entry.Name(), ".pack")
		if !isPack || strings.HasPrefix(name, ".") { // git repack's work in progress
			continue
		}

		stem := filepath.Join(objectsDir, "pack", name)
		if d.objects.packs[stem] != nil {
			continue
		}

		p, err := d.openPack(stem)
		badIndex := errors.Is(err, pack.ErrCorrupt) || errors.Is(err, fs.ErrNotExist)
		if badIndex && repair {
			p, err = d.reindexPack(stem)
		}

		if errors.Is(err, fs.ErrNotExist) {
			continue // git is just adding it, or has just merged it away
		}
		if err != nil {
			return fmt.Errorf("%s.pack: %w", stem, err)
		}

		// Readers may be using the old slice.
		d.objects.layers = append(layers{p}, d.objects.layers...)
		d.objects.packs[stem] = p
	}

	return nil
}

func (d *disk) openPack(stem string) (*packFile, error) {
	p := &packFile{stem: stem}

	data, dataErr := p.openFile(".pack")
	index, indexErr := p.openFile(".idx")
	err := errors.Join(dataErr, indexErr)
	if err == nil {
		p.Pack, err = pack.Open(data, index, d.scratch)
	}

	if err != nil {
		p.close()
		return nil, err
	}

	return p, nil
}

func (p *packFile) openFile(extension string) (*io.SectionReader, error) {
	file, err := os.Open(p.stem + extension)
	if err != nil {
		return nil, err
	}

	p.files = append(p.files, file)

	info, err := file.Stat()
	if err != nil {
		return nil, err
	}

	return io.NewSectionReader(file, 0, info.Size()), nil
}

// reindexPack opens a pack whose index is missing or truncated, as go-git leaves it on a full disk.
func (d *disk) reindexPack(stem string) (*packFile, error) {
	file, err := os.Open(stem + ".pack")
	if err != nil {
		return nil, err
	}
	defer file.Close()

	p, err := pack.Index(d.ctx, file, pack.Options{Scratch: d.scratch})
	if err != nil {
		return nil, err
	}
	defer pack.Discard(p.Spool())

	index, err := d.writeTemp(0o444, true, p.WriteIndex)
	if err != nil {
		return nil, err
	}
	if err := os.Rename(index, stem+".idx"); err != nil {
		return nil, err
	}

	return d.openPack(stem)
}
