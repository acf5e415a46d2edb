package transfer

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"strings"
)

var errListing = errors.New("the host's listing is cut off or is not that of a POSIX ls")

// readMode reads the ten characters that start a line of ls -l.
func readMode(r io.Reader) (fs.FileMode, error) {
	var text [10]byte
	if _, err := io.ReadFull(r, text[:]); err != nil {
		return 0, errListing
	}
	var mode fs.FileMode
	switch text[0] {
	case '-':
	case 'd':
		mode = fs.ModeDir
	default:
		mode = fs.ModeIrregular
	}
	for i, c := range text[1:] {
		if strings.IndexByte("rwxst", c) >= 0 {
			mode |= 0o400 >> i
		}
		if strings.IndexByte("sStT", c) >= 0 {
			mode |= []fs.FileMode{fs.ModeSetuid, fs.ModeSetgid, fs.ModeSticky}[i/3]
		}
	}
	return mode, nil
}

// readListing reads one or more records of a mode, a path and a NUL.
func readListing(r *bufio.Reader) (entries []entry, _ error) {
	for size := 0; ; {
		if _, err := r.Peek(1); err != nil && len(entries) > 0 {
			return entries, nil
		}
		mode, err := readMode(r)
		if err != nil {
			return nil, err
		}
		record, err := r.ReadSlice(0)
		if err != nil {
			return nil, errListing
		}
		name := strings.TrimPrefix(string(record[:len(record)-1]), "./")
		if size += len(name); len(entries) == maxEntries || size > maxListing || strings.Count(name, "/") > maxDepth {
			return nil, errTooMany
		}
		entries = append(entries, entry{name, mode})
	}
}
