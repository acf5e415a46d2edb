package hostkeys

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh/knownhosts"
)

var appending sync.Mutex

// Append adds the line of a new host, as a [DB] gives it to its store, to the file at path.
// It reads the file first, because another DB or ssh may have met the host meanwhile.
func Append(path, line string, hashName bool) error {
	appending.Lock()
	defer appending.Unlock()

	old, err := readIfPresent(path)
	if err != nil {
		return err
	}
	if err := verifyLine(old, line); !errors.Is(err, ErrUnknown) {
		return err
	}
	if bytes.Contains(old, []byte{0}) {
		return fmt.Errorf("%s is UTF-16, which ssh cannot read; save it as UTF-8", path)
	}

	if hashName {
		name, key, _ := strings.Cut(line, " ")
		line = knownhosts.HashHostname(name) + " " + key
	}

	if len(old) > 0 && !bytes.HasSuffix(old, []byte("\n")) {
		line = "\n" + line
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}

	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

func readIfPresent(path string) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()

	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// verifyLine returns what the file says of the host and key in line.
func verifyLine(file []byte, line string) error {
	e := parseEntry(line)
	if e.key == nil {
		return e.err()
	}

	a, err := ParseAddress(e.hosts)
	if err != nil {
		return err
	}

	db, err := Parse(file)
	if err != nil {
		return ErrUnknown // a file without a usable line knows no host
	}

	return db.Verify(a, e.key)
}
