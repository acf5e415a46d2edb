package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"

	"github.com/latchkey/latchkey/gitclone/internal/pack"
)

// looseObjects reads the objects that lie in an objects folder one to a file, as a
// caller's own commits do.
type looseObjects string

func (l looseObjects) path(hash plumbing.Hash) string {
	name := hash.String()
	return filepath.Join(string(l), name[:2], name[2:])
}

func (l looseObjects) Has(hash plumbing.Hash) bool {
	_, err := os.Stat(l.path(hash))
	return err == nil
}

// maxLooseInMemory is the size past which a loose object is streamed.
const maxLooseInMemory = 1 << 20

func (l looseObjects) Open(hash plumbing.Hash) (pack.Object, error) {
	var o pack.Object
	err := l.read(hash, func(kind plumbing.ObjectType, size int64, content io.Reader) error {
		o = pack.Object{Type: kind, Size: size}
		if size > maxLooseInMemory {
			o.Stream = func(w io.Writer) error { return l.stream(w, hash) }
			return nil
		}

		o.Data = make([]byte, size)
		_, err := io.ReadFull(content, o.Data)

		return err
	})

	return o, err
}

func (l looseObjects) stream(w io.Writer, hash plumbing.Hash) error {
	return l.read(hash, func(_ plumbing.ObjectType, size int64, content io.Reader) error {
		_, err := io.CopyN(w, content, size)
		return err
	})
}

func (l looseObjects) read(hash plumbing.Hash, f func(plumbing.ObjectType, int64, io.Reader) error) error {
	file, err := os.Open(l.path(hash))
	if errors.Is(err, fs.ErrNotExist) {
		return plumbing.ErrObjectNotFound
	} else if err != nil {
		return err
	}
	defer file.Close()

	inflated, err := zlib.NewReader(file)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}

	content := bufio.NewReader(inflated)
	header, err := content.ReadSlice(0)
	word, digits, _ := strings.Cut(strings.TrimSuffix(string(header), "\x00"), " ")
	kind, kindErr := plumbing.ParseObjectType(word)
	size, sizeErr := strconv.ParseUint(digits, 10, 63)
	if errors.Join(err, kindErr, sizeErr) != nil {
		return fmt.Errorf("%s is not a Git object", file.Name())
	}

	return f(kind, int64(size), content)
}
