package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/latchkey/latchkey/sshx/transfer"
)

// A remoteFile is one file on a host. An entry of files stands for one of them or,
// if its source is a folder, for many.
type remoteFile struct {
	key   string   // of its entry
	entry hostFile // without write-only content
	name  string   // in a source folder, or else "."
	mode  fs.FileMode

	// hash is salted, and stands for content that the state does not hold.
	hash string
	// sum is known for content that the state holds, and for a file that is wanted.
	sum     checksum
	content io.Reader // of a file that is wanted
}

// remoteFiles are by path on the host.
type remoteFiles map[string]remoteFile

func (all remoteFiles) paths() []string {
	return slices.Sorted(maps.Keys(all))
}

func (f remoteFile) hasContent(sum checksum) bool {
	if f.hash != "" {
		return hashMatches(f.hash, sum)
	}

	return f.sum == sum
}

// heldFiles returns the files that a state's entries stand for.
func heldFiles(entries map[string]hostFile) remoteFiles {
	files := remoteFiles{}
	for key, entry := range entries {
		f := remoteFile{key: key, entry: entry, name: ".", mode: entry.mode(false), hash: entry.ContentHash.ValueString()}
		if entry.Source.IsNull() {
			if f.hash == "" && !entry.imported() {
				f.sum = sha256.Sum256(entry.content())
			}
			files[key] = f
		}

		for name, element := range entry.SourceHashes.Elements() {
			stored, _ := element.(types.String)
			mode, hash, _ := strings.Cut(stored.ValueString(), " ")

			f.name = name
			f.hash = hash
			f.mode, _ = parseMode(mode)
			files[path.Join(key, name)] = f
		}
	}

	return files
}

// entries is the reverse of heldFiles.
func (all remoteFiles) entries() map[string]hostFile {
	entries := map[string]hostFile{}
	hashes := map[string]map[string]attr.Value{}

	for _, f := range all {
		entry := f.entry
		if entry.Source.IsNull() {
			entry.ContentHash = orNull(f.hash)
		} else {
			if hashes[f.key] == nil {
				hashes[f.key] = map[string]attr.Value{}
			}
			hashes[f.key][f.name] = types.StringValue(fmt.Sprintf("%04o %s", f.mode, f.hash))
		}

		entries[f.key] = entry
	}

	for key, entry := range entries {
		entry.SourceHashes = types.MapNull(types.StringType)
		if !entry.Source.IsNull() {
			entry.SourceHashes = types.MapValueMust(types.StringType, hashes[key])
		}
		entries[key] = entry
	}

	return entries
}

// wantedFiles reads a configuration's entries. A file keeps the hash that held has
// for the same content. The caller has to close the result, also after an error.
func wantedFiles(entries map[string]hostFile, held remoteFiles) (remoteFiles, error) {
	all := remoteFiles{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		files, err := readEntry(key, entries[key])
		if err != nil {
			return all, atFile(key, err)
		}

		for _, f := range files {
			target := path.Join(key, f.name)
			if other, taken := all[target]; taken {
				return all, atFile(key, fmt.Errorf("%q is also among the files of %q", target, other.key))
			}

			if f.entry.secret() || !f.entry.Source.IsNull() {
				f.hash = held[target].hash
				if !hashMatches(f.hash, f.sum) {
					f.hash = newHash(f.sum, len(files))
				}
			}

			f.entry.ContentWO = types.StringNull()
			f.entry.ContentBase64WO = types.StringNull()
			all[target] = f
		}
	}

	return all, nil
}

func (all remoteFiles) close() {
	for _, f := range all {
		if file, ok := f.content.(*os.File); ok {
			file.Close()
		}
	}
}

func readEntry(key string, entry hostFile) ([]remoteFile, error) {
	f := remoteFile{key: key, entry: entry, name: "."}
	if entry.Source.IsNull() {
		content := entry.content()
		f.mode = entry.mode(false)
		f.sum = sha256.Sum256(content)
		f.content = bytes.NewReader(content)
		return []remoteFile{f}, nil
	}

	source := expandHome(entry.Source.ValueString())
	info, err := os.Stat(source)
	if err != nil {
		return nil, fmt.Errorf("reading source: %w", err)
	}
	if info.IsDir() {
		return readFolder(source, f)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("source is neither a file nor a folder")
	}

	f.mode = entry.mode(info.Mode()&0o100 != 0)
	f.sum, err = sumOf(source)
	if err != nil {
		return nil, err
	}

	f.content, err = os.Open(source)

	return []remoteFile{f}, err
}

func readFolder(source string, f remoteFile) ([]remoteFile, error) {
	tree, err := transfer.Tree(os.DirFS(source), "/")
	if err != nil {
		return nil, err
	}

	var files []remoteFile
	for _, item := range tree {
		if item.Mode.IsDir() {
			continue
		}

		f.name = strings.TrimPrefix(item.Path, "/")
		f.mode = f.entry.mode(item.Mode&0o100 != 0)
		f.content = item.Content
		f.sum, err = sumOf(filepath.Join(source, f.name))
		if err != nil {
			return nil, err
		}

		files = append(files, f)
	}

	if files == nil {
		return nil, errors.New("source is a folder without files")
	}

	return files, nil
}

func sumOf(localPath string) (checksum, error) {
	file, err := os.Open(localPath)
	if err != nil {
		return checksum{}, fmt.Errorf("reading source: %w", err)
	}
	defer file.Close()

	hash := sha256.New()
	_, err = io.Copy(hash, file)

	return checksum(hash.Sum(nil)), err
}

// sourcesChanged compares a state's entries with the local files. A source that
// is absent, as on another machine than the last apply's, counts as unchanged.
func sourcesChanged(entries map[string]hostFile) bool {
	for key, entry := range entries {
		if entry.Source.IsNull() {
			continue
		}

		one := map[string]hostFile{key: entry}
		held := heldFiles(one)
		wanted, err := wantedFiles(one, held)
		wanted.close()

		if !errors.Is(err, fs.ErrNotExist) && !wanted.equal(held) {
			return true
		}
	}

	return false
}

// equal takes files whose hashes came from other, where they could.
func (all remoteFiles) equal(other remoteFiles) bool {
	return maps.EqualFunc(all, other, func(a, b remoteFile) bool {
		sameContent := a.hash == b.hash && (a.hash != "" || a.sum == b.sum)
		return sameContent && a.mode == b.mode && a.entry.Owner.Equal(b.entry.Owner)
	})
}
