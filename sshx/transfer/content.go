package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"weak"
)

// seekChunk is how much of a shared, seekable reader is read at a time.
const seekChunk = 256 << 10

var errSpent = errors.New("the reader is spent; rewind it, or give a new one")

// A source is the Content of a File, for one upload.
type source struct {
	// copyTo writes the content. Unless reusable is set, it works only once.
	copyTo   func(w io.Writer) error
	reusable bool
}

func newSource(content io.Reader) *source {
	switch r := content.(type) {
	case *bytes.Buffer:
		return bytesSource(r.Bytes())
	case *treeFile:
		return &source{reusable: true, copyTo: r.copyTo}
	case *bytes.Reader:
		return sectionSource(r, r.Size(), r.Len())
	case *strings.Reader:
		return sectionSource(r, r.Size(), r.Len())
	case io.ReadSeeker:
		use := useOf(content)
		if use.canSeek(r) {
			return &source{reusable: true, copyTo: func(w io.Writer) error { return use.copySeeking(w, r) }}
		}
	}
	return &source{copyTo: func(w io.Writer) error { return useOf(content).copyOnce(w, content) }}
}

func bytesSource(content []byte) *source {
	return &source{reusable: true, copyTo: func(w io.Writer) error { return copyAll(w, bytes.NewReader(content)) }}
}

// sectionSource is the last bytes of r, which are unread.
func sectionSource(r io.ReaderAt, size int64, unread int) *source {
	return &source{reusable: true, copyTo: func(w io.Writer) error {
		if unread == 0 && size > 0 {
			return errSpent
		}
		return copyAll(w, io.NewSectionReader(r, size-int64(unread), int64(unread)))
	}}
}

func (t *treeFile) copyTo(w io.Writer) error {
	file, err := t.fsys.Open(t.name)
	if err != nil {
		return err
	}
	defer file.Close()
	return copyAll(w, file)
}

// copyAll goes by Read alone, since a wrapper may read differently from what it embeds.
func copyAll(w io.Writer, r io.Reader) error {
	_, err := io.Copy(w, struct{ io.Reader }{r})
	return err
}

// stream returns the content as a pipe, which lets ctx end the wait for a reader that
// blocks. The content is written through the writer that wrap returns.
func (s *source) stream(ctx context.Context, wrap func(io.Writer) io.Writer) io.ReadCloser {
	content, feed := io.Pipe()
	stop := context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })
	copyTo := s.copyTo
	go func() {
		defer stop()

		err := copyTo(wrap(feed))
		if errors.Is(err, io.EOF) {
			// pkg/sftp would take a wrapped EOF for the end of the content.
			err = errors.New(err.Error())
		}

		if err != nil {
			err = fmt.Errorf("reading its content: %w", err)
		}

		feed.CloseWithError(err)
	}()

	return content
}

// equals reports whether the content is that of the file on the host. The source can
// be streamed afterwards: of one that is not reusable, what was read is kept in memory.
func (s *source) equals(ctx context.Context, old fileState) (bool, error) {
	content := s.stream(ctx, func(w io.Writer) io.Writer { return w })
	hash := sha256.New()
	var head bytes.Buffer
	read := io.Writer(hash)
	if !s.reusable {
		read = io.MultiWriter(hash, &head)
	}

	// One more byte shows whether the content goes on.
	n, err := io.Copy(read, io.LimitReader(content, old.Size+1))
	same := n == old.Size && hasSum(hash, old)
	if err != nil || same || s.reusable {
		content.Close()
		return same && err == nil, err
	}

	s.copyTo = func(w io.Writer) error {
		defer content.Close()
		return copyAll(w, io.MultiReader(&head, content))
	}

	return false, nil
}

// A readerUse is what all uploads of this process know of one of the caller's readers.
type readerUse struct {
	mu      sync.Mutex // also held while a seekable reader is away from its position
	reading bool       // an upload has begun to read it, and has not reached its end
	drained bool       // an upload has read data from it, up to its end
}

var (
	// readerUses is by the reader's address, and forgets a reader that is collected.
	readerUses sync.Map
	// anonymousUse serves the readers that have no address, for its lock alone.
	anonymousUse readerUse
)

func useOf(r io.Reader) *readerUse {
	address := addressOf(reflect.ValueOf(r))
	if address == nil {
		return &anonymousUse
	}

	key := weak.Make(address)
	use, known := readerUses.LoadOrStore(key, new(readerUse))
	if !known {
		runtime.AddCleanup(address, func(key weak.Pointer[byte]) { readerUses.Delete(key) }, key)
	}

	return use.(*readerUse)
}

// addressOf returns what identifies a reader: the pointer that it is, or that it wraps.
func addressOf(reader reflect.Value) *byte {
	switch reader.Kind() {
	case reflect.Pointer:
		if reader.Type().Elem().Size() > 0 {
			return (*byte)(reader.UnsafePointer())
		}
	case reflect.Interface:
		return addressOf(reader.Elem())
	case reflect.Struct:
		for i := range reader.NumField() {
			if reader.Field(i).Type().Implements(reflect.TypeFor[io.Reader]()) {
				return addressOf(reader.Field(i))
			}
		}
	}
	return nil
}

// copyOnce copies a reader that cannot seek. A reader may have been refilled since its
// last upload, as a tar.Reader is, so a drained one is spent only if it gives nothing.
func (u *readerUse) copyOnce(w io.Writer, r io.Reader) error {
	if u == &anonymousUse {
		return copyAll(w, r)
	}

	u.mu.Lock()
	partlyRead := u.reading
	drained := u.drained
	u.reading = true
	u.mu.Unlock()
	if partlyRead {
		return errSpent
	}

	n, err := io.Copy(w, struct{ io.Reader }{r})
	if err != nil {
		return err
	}

	u.mu.Lock()
	u.reading = false
	u.drained = drained || n > 0
	u.mu.Unlock()
	if drained && n == 0 {
		return errSpent
	}

	return nil
}

// canSeek is false of a pipe or terminal, whose os.File has a Seek method all the same.
func (u *readerUse) canSeek(r io.Seeker) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	_, err := r.Seek(0, io.SeekCurrent)
	return err == nil
}

// copySeeking copies r from its position to its end, and leaves it at that position.
// Other uploads may do the same at once.
func (u *readerUse) copySeeking(w io.Writer, r io.ReadSeeker) error {
	var chunk bytes.Buffer
	var offset int64 // from the reader's own position
	for first := true; ; first = false {
		chunk.Reset()
		start, advanced, err := u.readChunk(&chunk, r, offset)
		if err != nil {
			return err
		}
		if first && chunk.Len() == 0 && start > 0 {
			return errSpent
		}

		last := chunk.Len() < seekChunk
		if _, err := chunk.WriteTo(w); err != nil || last {
			return err
		}

		offset += advanced
	}
}

// readChunk reads at offset from the reader's position. It returns that position, and how far the read moved.
func (u *readerUse) readChunk(into *bytes.Buffer, r io.ReadSeeker, offset int64) (start, advanced int64, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()

	from, err := r.Seek(offset, io.SeekCurrent)
	if err != nil {
		return 0, 0, err
	}

	start = from - offset

	_, readErr := into.ReadFrom(io.LimitReader(r, seekChunk))
	to, tellErr := r.Seek(0, io.SeekCurrent)
	_, rewindErr := r.Seek(start, io.SeekStart)
	return start, to - from, errors.Join(readErr, tellErr, rewindErr)
}
