package sshconfig

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/hostkeys"
)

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
// too. A word continues the path before it, unless it clearly starts its own.
func splitPaths(joined string, exists func(string) bool) []string {
	var paths []string
	for word := range strings.FieldsSeq(joined) {
		home, rest := cutTilde(word)
		word = home + rest
		if len(paths) == 0 || filepath.IsAbs(word) {
			paths = append(paths, word)
			continue
		}

		previous := &paths[len(paths)-1]
		previousIsIncomplete := filepath.IsAbs(*previous) && !exists(*previous)
		if previousIsIncomplete || exists(*previous+" "+word) {
			*previous += " " + word
		} else {
			paths = append(paths, word)
		}
	}

	return paths
}

func (l *Loader) knownHosts(s settings) (*sshx.KnownHosts, error) {
	userFiles := splitPaths(s.one("userknownhostsfile"), isFile)
	files := slices.Concat(userFiles, splitPaths(s.one("globalknownhostsfile"), isFile))
	lines, err := concatenate(files)
	if err != nil {
		return nil, err
	}

	revoked, err := s.revokedLines()
	if err != nil {
		return nil, fmt.Errorf("RevokedHostKeys: %w", err)
	}

	names := strings.Join(files, ", ")
	hosts, err := l.parseKnownHosts(names+", "+s.one("revokedhostkeys"), append(lines, revoked...))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", names, err)
	}

	// With UserKnownHostsFile none, ssh admits no new host.
	acceptsNew := s.isOff("stricthostkeychecking") || s.one("stricthostkeychecking") == "accept-new"
	if len(userFiles) == 0 || !acceptsNew {
		return hosts, nil
	}

	return hosts.AcceptNew(func(line string) error {
		return hostkeys.Append(userFiles[0], line, s.isOn("hashknownhosts"))
	}), nil
}

// concatenate skips the files that do not exist.
func concatenate(files []string) ([]byte, error) {
	var lines []byte
	for _, path := range files {
		data, err := readFile(path, hostkeys.MaxSize-int64(len(lines)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}

		lines = append(lines, text.Decode(data)...)
		if len(data) > 0 && !bytes.HasSuffix(lines, []byte("\n")) {
			lines = append(lines, '\n')
		}
	}

	return lines, nil
}

// parsedKnownHosts is what a set of files held when it was last read.
type parsedKnownHosts struct {
	sum   [sha256.Size]byte
	hosts *sshx.KnownHosts
}

// parseKnownHosts parses the content of the named files only if it has changed, so that hosts share the result.
func (l *Loader) parseKnownHosts(names string, content []byte) (*sshx.KnownHosts, error) {
	sum := sha256.Sum256(content)
	l.mu.Lock()
	defer l.mu.Unlock()

	if parsed, ok := l.parsed[names]; ok && parsed.sum == sum {
		return parsed.hosts, nil
	}

	hosts, err := sshx.ParseKnownHosts(content)
	if err != nil {
		return nil, err
	}
	if l.parsed == nil {
		l.parsed = map[string]parsedKnownHosts{}
	}

	l.parsed[names] = parsedKnownHosts{sum: sum, hosts: hosts}
	return hosts, nil
}

// revokedLines fails where it cannot tell, as ssh does: ignoring a file would
// trust keys that ssh refuses.
func (s settings) revokedLines() ([]byte, error) {
	var lines []byte
	for _, path := range splitPaths(s.one("revokedhostkeys"), isFile) {
		data, err := s.readRevoked(path)
		if err != nil {
			return nil, err
		}

		for line := range strings.Lines(strings.ReplaceAll(string(text.Decode(data)), "\r", "\n")) {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' {
				lines = fmt.Appendln(lines, "@revoked *", line)
			}
		}
	}

	return lines, nil
}

func (s settings) readRevoked(path string) ([]byte, error) {
	// Only newer releases print this setting with its tokens expanded.
	if !isFile(path) {
		var err error
		path, err = s.expandPath(path)
		if err != nil {
			return nil, err
		}
	}

	data, err := readFile(path, hostkeys.MaxSize)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(data, []byte("SSHKRL")) {
		return nil, fmt.Errorf("%s is a binary revocation list, which is not supported; list the public keys, one on a line", path)
	}

	return data, nil
}
