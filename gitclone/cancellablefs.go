package gitclone

import (
	"context"
	"io"
	"os"

	"github.com/go-git/go-billy/v5"
)

// A cancellableFS lets a context stop go-git's indexer and checkout, which take
// none. It also remembers the files that a failed indexer leaves behind.
type cancellableFS struct {
	billy.Filesystem
	ctx       context.Context
	open      []billy.File
	temporary []string
}

func (c *cancellableFS) OpenFile(name string, flag int, mode os.FileMode) (billy.File, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	return c.Filesystem.OpenFile(name, flag, mode)
}

func (c *cancellableFS) Open(name string) (billy.File, error) {
	f, err := c.Filesystem.Open(name)
	if err != nil {
		return nil, err
	}
	c.open = append(c.open, f)
	return &windowedFile{File: f, ctx: c.ctx}, nil
}

func (c *cancellableFS) TempFile(dir, prefix string) (billy.File, error) {
	f, err := c.Filesystem.TempFile(dir, prefix)
	if err == nil {
		c.open, c.temporary = append(c.open, f), append(c.temporary, f.Name())
	}
	return f, err
}

// Chmod is how go-git makes a finished pack readable to others.
func (c *cancellableFS) Chmod(name string, mode os.FileMode) error {
	if fs, ok := c.Filesystem.(billy.Chmod); ok {
		return fs.Chmod(name, mode)
	}
	return nil
}

// release ignores errors: after success all is closed and renamed already.
func (c *cancellableFS) release() {
	for _, f := range c.open {
		f.Close()
	}
	for _, name := range c.temporary {
		_ = c.Remove(name)
	}
}

// A windowedFile reads a file that only grows. The indexer seeks and reads once
// for every object, mostly nearby, so a window spares it most system calls.
type windowedFile struct {
	billy.File
	ctx           context.Context
	window        []byte
	start, offset int64
	buffer        [32 << 10]byte
}

func (f *windowedFile) Seek(offset int64, whence int) (_ int64, err error) {
	switch whence {
	case io.SeekStart:
		f.offset = offset
	case io.SeekCurrent:
		f.offset += offset
	default:
		f.offset, err = f.File.Seek(offset, whence)
	}
	return f.offset, err
}

func (f *windowedFile) Read(p []byte) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	if f.offset < f.start || f.offset >= f.start+int64(len(f.window)) {
		n, err := f.ReadAt(f.buffer[:], f.offset)
		if f.window, f.start = f.buffer[:n], f.offset; n == 0 {
			return 0, err
		}
	}
	n := copy(p, f.window[f.offset-f.start:])
	f.offset += int64(n)
	return n, nil
}
