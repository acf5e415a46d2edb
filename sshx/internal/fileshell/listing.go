package fileshell

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"
)

var errListing = errors.New("the host's listing is cut off or is not that of a POSIX ls")

// ReadListing reads one or more records of a mode, a path and a NUL. The first
// is the root, whose path is ".".
func ReadListing(listing []byte, found func(path string, mode fs.FileMode) error) error {
	for {
		record, rest, whole := bytes.Cut(listing, []byte{0})
		mode, err := ParseMode(string(record))
		if err != nil || !whole {
			return errListing
		}

		path := strings.TrimPrefix(string(record[modeLength:]), "./")
		if err := found(path, mode); err != nil {
			return err
		}
		if len(rest) == 0 {
			return nil
		}

		listing = rest
	}
}
