package gitclone

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

// objectOverhead is about what an object costs in memory beside its content.
const objectOverhead = 256

// storePack hands a pack to go-git, which indexes or unpacks it.
func storePack(ctx context.Context, store storer.Storer, pack io.Reader, maxMemory int64) error {
	in := bufio.NewReaderSize(pack, 64<<10)
	header, err := in.Peek(12)
	if err != nil {
		return fmt.Errorf("the server sent no pack: %w", err)
	}
	if binary.BigEndian.Uint32(header[8:]) == 0 {
		return nil
	}
	if disk, ok := store.(*filesystem.Storage); ok {
		return writePack(ctx, disk, in)
	}
	if _, ok := store.(storer.PackfileWriter); ok {
		return packfile.UpdateObjectStorage(store, in)
	}
	return unpack(&cancellableStore{store, ctx}, in, maxMemory)
}

// unpack lets go-git have each part of a pack only once it is known to fit.
func unpack(store storer.Storer, pack io.Reader, maxMemory int64) error {
	vetted, feed := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		err := packfile.UpdateObjectStorage(store, vetted)
		_, _ = io.Copy(io.Discard, vetted) // so that feeding never blocks or fails
		unpacked <- err
	}()
	var held bytes.Buffer
	var fed int64
	tooLarge := because(errLimit, "the objects are larger than Config.MaxMemory (%d bytes)", maxMemory)
	source := &watched{Reader: &capped{io.TeeReader(pack, &held), maxMemory, tooLarge}}
	fits, err := fitsIn(source, maxMemory, func(offset int64) {
		if offset-fed >= 16<<10 {
			_, _ = feed.Write(held.Next(int(offset - fed)))
			fed = offset
		}
	})
	if fits && err == nil {
		_, _ = held.WriteTo(feed)
	}
	feed.Close()
	switch failed := <-unpacked; {
	case source.err != nil:
		return source.err
	case err != nil:
		return fmt.Errorf("the server's pack is damaged: %w", err)
	case !fits:
		return tooLarge
	case failed != nil:
		return because(errIncomplete, "unpacking the server's objects: %w", failed)
	}
	return nil
}

// watched remembers a failure of the source, which go-git may report as damage.
type watched struct {
	io.Reader
	err error
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}

// fitsIn adds up the sizes that a pack declares, before go-git allocates them.
// It tells passed how far it has come.
func fitsIn(pack io.Reader, budget int64, passed func(offset int64)) (bool, error) {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return false, err
	}
	if budget -= int64(count) * objectOverhead; budget < 0 {
		return false, nil
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return false, err
		}
		passed(header.Offset)
		if header.Length < 0 || header.Length > budget {
			return false, nil
		}
		budget -= header.Length
		var start deltaHeader
		if _, _, err := scanner.NextObject(&start); err != nil {
			return false, err
		}
		if header.Type.IsDelta() {
			size, err := start.targetSize()
			if err != nil || size > uint64(budget) {
				return false, err
			}
			budget -= int64(size)
		}
	}
	_, err = scanner.Checksum()
	return true, err
}

// A deltaHeader keeps the start of an object, where a delta states two sizes.
type deltaHeader struct {
	bytes [2 * binary.MaxVarintLen64]byte
	n     int
}

func (d *deltaHeader) Write(p []byte) (int, error) {
	d.n += copy(d.bytes[d.n:], p)
	return len(p), nil
}

func (d *deltaHeader) targetSize() (uint64, error) {
	sizes := bytes.NewReader(d.bytes[:d.n])
	if _, err := binary.ReadUvarint(sizes); err != nil {
		return 0, err
	}
	return binary.ReadUvarint(sizes)
}

// A cancellableStore lets a context stop go-git's unpacking.
type cancellableStore struct {
	storer.Storer
	ctx context.Context
}

func (s *cancellableStore) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	if err := s.ctx.Err(); err != nil {
		return plumbing.ZeroHash, err
	}
	return s.Storer.SetEncodedObject(o)
}

func writePack(ctx context.Context, disk *filesystem.Storage, pack io.Reader) error {
	files := &cancellableFS{Filesystem: disk.Filesystem(), ctx: ctx}
	defer files.release()
	w, err := dotgit.New(files).NewObjectPack()
	if err != nil {
		return err
	}
	defer disk.Reindex()
	if _, err := io.Copy(w, pack); err != nil {
		w.Close() // stops the indexer
		return err
	}
	if err := w.Close(); err != nil {
		return fmt.Errorf("storing the server's pack: %w", err)
	}
	return nil
}
