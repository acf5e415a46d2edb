package fileshell

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"
)

var errListing = errors.New("the host's listing is cut off or is not that of a POSIX ls")

const modeLength = len("-rwxrwxrwx")

var setBits = []fs.FileMode{fs.ModeSetuid, fs.ModeSetgid, fs.ModeSticky}

// ParseMode reads the ten characters that start a line of ls -l.
func ParseMode(text string) (fs.FileMode, error) {
	if len(text) < modeLength {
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
	for i, c := range []byte(text[1:modeLength]) {
		if strings.IndexByte("rwxst", c) >= 0 {
			mode |= 0o400 >> i
		}
		if strings.IndexByte("sStT", c) >= 0 {
			mode |= setBits[i/3]
		}
	}
	return mode, nil
}

// FormatMode is the reverse of [ParseMode], for a file or folder.
func FormatMode(mode fs.FileMode) string {
	text := []byte((mode & (fs.ModeDir | fs.ModePerm)).String())
	for i, bit := range setBits {
		if at := 3*i + 3; mode&bit != 0 && text[at] == 'x' {
			text[at] = "sst"[i]
		} else if mode&bit != 0 {
			text[at] = "SST"[i]
		}
	}
	return string(text)
}

// ReadListing reads one or more records of a mode, a path and a NUL. The first
// is the root, whose path is ".".
func ReadListing(listing []byte, found func(path string, mode fs.FileMode) error) error {
	for {
		record, rest, whole := bytes.Cut(listing, []byte{0})
		line := string(record)
		mode, err := ParseMode(line)
		if err != nil || !whole {
			return errListing
		}
		if err := found(strings.TrimPrefix(line[modeLength:], "./"), mode); err != nil || len(rest) == 0 {
			return err
		}
		listing = rest
	}
}
