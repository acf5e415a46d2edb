package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
)

// Config reads the file without go-git's checks, which refuse valid settings that do not concern us.
func (d *disk) Config(sections ...string) (*config.Config, error) {
	return readConfig(d.path("config"), sections)
}

func readConfig(path string, sections []string) (*config.Config, error) {
	data, err := readIfExists(path)
	if err != nil {
		return nil, err
	}

	settings := config.New()
	decoder := config.NewDecoder(bytes.NewReader(keepSections(text.Decode(data), sections)))
	if err := decoder.Decode(settings); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	return settings, nil
}

// coreOptions includes the worktree's own settings, where git sparse-checkout puts its own.
func (d *disk) coreOptions() (config.Options, error) {
	shared, err := d.Config("core", "extensions")
	if err != nil {
		return nil, err
	}

	options := shared.Section("core").Options
	if !IsTrue(shared.Section("extensions").Options, "worktreeConfig", false) {
		return options, nil
	}

	own, err := readConfig(d.path(d.worktreeFile("config.worktree")), []string{"core"})
	if err != nil {
		return nil, err
	}

	return append(options, own.Section("core").Options...), nil
}

// IsTrue reads a boolean setting. A key without a value is true.
func IsTrue(options config.Options, key string, byDefault bool) bool {
	if !options.Has(key) {
		return byDefault
	}

	return !slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(options.Get(key)))
}

// keepSections blanks the other sections of a config file, where git allows more than
// go-git's parser does. The lines keep their numbers.
func keepSections(file []byte, sections []string) []byte {
	var kept []byte
	wanted := false
	continued := false

	for line := range bytes.Lines(file) {
		trimmed := strings.TrimSpace(string(line))
		if header, ok := strings.CutPrefix(trimmed, "["); ok && !continued {
			end := strings.IndexAny(header+"]", " \t]")
			wanted = slices.Contains(sections, strings.ToLower(header[:end]))
		}

		continued = strings.HasSuffix(trimmed, `\`)

		if wanted {
			kept = append(kept, line...)
		} else {
			kept = append(kept, '\n')
		}
	}

	return kept
}

// knownExtensions holds the repository extensions that we can work with. Where a value
// is given, it is the only one that we implement.
var knownExtensions = map[string]string{
	"noop":              "",
	"noop-v1":           "",
	"objectformat":      "sha1",
	"partialclone":      "",
	"preciousobjects":   "",
	"refstorage":        "files",
	"relativeworktrees": "",
	"worktreeconfig":    "",
}

// checkFormat refuses a repository in which git would not see, or would misread, our writes.
func (d *disk) checkFormat() error {
	settings, err := d.Config("core", "extensions")
	if err != nil {
		return err
	}

	version := settings.Section("core").Option("repositoryformatversion")
	if !slices.Contains([]string{"", "0", "1"}, version) {
		return errs.Newf(errors.ErrUnsupported, "the clone has the repository format %.20q, which gitclone does not implement", version)
	}

	for _, option := range settings.Section("extensions").Options {
		only, known := knownExtensions[strings.ToLower(option.Key)]
		if !known && version != "1" {
			continue // git ignores it too
		}

		otherValue := only != "" && option.Value != only
		if !known || otherValue {
			return errs.Newf(errors.ErrUnsupported, "the clone has extensions.%s = %.40q, which gitclone does not implement; use git there, or clone again",
				option.Key, option.Value)
		}
	}

	return nil
}

// ignoresCase reports whether the disk takes two names that differ in case for one.
func (d *disk) ignoresCase() bool {
	return exists(d.path("HeAd"))
}
