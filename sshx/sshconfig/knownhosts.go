package sshconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
)

const maxKnownHosts = 32 << 20

// readFile reads a byte past limit, for the parser to refuse.
func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// splitPaths undoes ssh -G's joining of paths with spaces, which they may hold
// too. A word goes on with the path before it, unless it clearly starts its own.
func splitPaths(joined string, exists func(string) bool) (paths []string) {
	for word := range strings.FieldsSeq(joined) {
		home, rest := cutTilde(word)
		word = home + rest
		if n := len(paths) - 1; n >= 0 && !filepath.IsAbs(word) && (exists(paths[n]+" "+word) || filepath.IsAbs(paths[n]) && !exists(paths[n])) {
			paths[n] += " " + word
		} else {
			paths = append(paths, word)
		}
	}
	return paths
}

func (s settings) knownHosts() (*sshx.KnownHosts, error) {
	own := splitPaths(s.one("userknownhostsfile"), isFile)
	files := slices.Concat(own, splitPaths(s.one("globalknownhostsfile"), isFile))
	var lines []byte
	for _, path := range files {
		data, err := readFile(path, maxKnownHosts-int64(len(lines)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if lines = append(lines, text.Decode(data)...); len(data) > 0 && !bytes.HasSuffix(lines, []byte("\n")) {
			lines = append(lines, '\n')
		}
	}
	revoked, err := s.revokedLines()
	if err != nil {
		return nil, fmt.Errorf("RevokedHostKeys: %w", err)
	}
	hosts, err := sshx.ParseKnownHosts(append(lines, revoked...))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(files, ", "), err)
	}
	// With UserKnownHostsFile none, ssh admits no new host.
	if len(own) == 0 || !slices.Contains([]string{"false", "no", "off", "accept-new"}, s.one("stricthostkeychecking")) {
		return hosts, nil
	}
	return hosts.AcceptNew(func(line string) error {
		return record(own[0], line, s.is("hashknownhosts"))
	}), nil
}

// revokedLines fails where it cannot tell, as ssh does: ignoring the file would
// trust keys that ssh refuses.
func (s settings) revokedLines() (lines []byte, _ error) {
	if s.one("revokedhostkeys") == "" {
		return nil, nil
	}
	path, err := s.expand(s.one("revokedhostkeys"), true)
	if err != nil {
		return nil, err
	}
	data, err := readFile(path, maxKnownHosts)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte("SSHKRL")) {
		return nil, fmt.Errorf("%s is a binary revocation list, which is not supported; list the public keys, one on a line", path)
	}
	for line := range strings.Lines(strings.ReplaceAll(string(text.Decode(data)), "\r", "\n")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = fmt.Appendln(lines, "@revoked *", line)
		}
	}
	return lines, nil
}

var recording sync.Mutex

// record appends a new host's line. It reads the file again first, because
// another Config or ssh may have met the host since this one was loaded.
func record(path, line string, hash bool) error {
	recording.Lock()
	defer recording.Unlock()
	old, err := readFile(path, maxKnownHosts)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	name, key, _ := strings.Cut(line, " ")
	if err := check(old, name, key); !errors.Is(err, sshx.ErrUnknownHost) {
		return err
	}
	if bytes.Contains(old, []byte{0}) {
		return fmt.Errorf("%s is UTF-16, which ssh cannot read; save it as UTF-8", path)
	}
	if hash {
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

// check returns what a login would, if the host called name presented key.
func check(lines []byte, name, key string) error {
	hosts, _ := sshx.ParseKnownHosts(lines) // a file without a usable line knows no host
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key))
	if err != nil {
		return err
	}
	c, err := sshx.Config{
		User: "nobody", KnownHosts: cmp.Or(hosts, new(sshx.KnownHosts)),
		Password: func() (string, error) { return "", nil },
	}.ClientConfig(name)
	if err != nil {
		return err
	}
	return c.HostKeyCallback(name, nil, public)
}
