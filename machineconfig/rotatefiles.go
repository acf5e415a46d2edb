package machineconfig

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/keyrepo"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
)

// RotateKeysInFiles replaces keys throughout a repository. It takes the files by
// path, and returns those that changed, so that the rotation can be one commit.
//
// It edits MachineConfigs wherever [Parse] finds them, Butane sources, and sshKey in
// install-config.yaml. Configs may share a name, as in overlays. Other files, and
// templates that are not valid YAML, are left alone.
//
// The keys in o.Add go wherever a key in o.Remove stood, so o.Roles must be empty. A new key
// that has no options takes those of the old one, such as from= or command=. If an edit
// would leave a place without a usable key, the error matches [ErrLastKey]. If no file
// holds a removed key, nothing changes and there is no error.
//
// If a removed key remains in any file, also inside base64, gzip or a data URL, the error
// matches [ErrKeyInFile] and names every such file. It is an error too if the files have
// no config at all. After an error, no files are returned.
func RotateKeysInFiles(files map[string][]byte, o RotateOptions) (changed map[string][]byte, err error) {
	if len(o.Remove) == 0 {
		return nil, errors.New("machineconfig: RotateKeysInFiles needs a key in Remove, since new keys go where that one stood")
	}
	if len(o.Roles) > 0 {
		return nil, errors.New("machineconfig: RotateKeysInFiles puts new keys wherever an old one stood; leave Roles empty")
	}

	paths := slices.Sorted(maps.Keys(files))
	parsed := map[string]*keyrepo.File{}
	var configs manifest.Set
	for _, path := range paths {
		parsed[path] = keyrepo.Read(path, files[path])
		configs = append(configs, parsed[path].Configs()...)
	}

	added, revoked, err := o.parseKeys(configs)
	if err != nil {
		return nil, err
	}

	swap := keyset.Swap{Added: added, Revoked: revoked}
	keyFiles := keyset.FindFiles(configs...)

	changed = map[string][]byte{}
	var leftovers []error
	var lockedOut []string
	hasConfig := false

	for _, path := range paths {
		result := parsed[path].Rotate(swap, keyFiles, o.AllowFileEdits)
		hasConfig = hasConfig || parsed[path].HasConfig()

		if result.Data != nil {
			changed[path] = result.Data
		}
		if result.LockedOut {
			lockedOut = append(lockedOut, fmt.Sprintf("%q", path))
		}
		if err := leftoverInFile(path, parsed[path], result); err != nil {
			leftovers = append(leftovers, err)
		}
	}

	switch {
	case leftovers != nil:
		return nil, errors.Join(leftovers...)
	case lockedOut != nil && !o.AllowLockout:
		return nil, fmt.Errorf("machineconfig: %s: %w; add a key, or set AllowLockout", strings.Join(lockedOut, ", "), ErrLastKey)
	case !hasConfig:
		return nil, errors.New("machineconfig: the files hold no MachineConfig, Butane config or install-config; check their paths")
	}

	return changed, nil
}

// leftoverInFile is nil if the file is free of the removed keys.
func leftoverInFile(path string, file *keyrepo.File, result keyrepo.Result) error {
	if len(result.Leftovers) > 0 {
		l := result.Leftovers[0]
		return fmt.Errorf("machineconfig: %q writes %q: %w; %s", path, l.Path, ErrKeyInFile, obstacleAdvice[l.Obstacle])
	}

	if result.KeyRemains && file.ParseErr != nil {
		return fmt.Errorf("machineconfig: %q: %w; take the key out of it by hand, as it cannot be parsed: %s", path, ErrKeyInFile, file.ParseErr.Error())
	}
	if result.KeyRemains {
		return fmt.Errorf("machineconfig: %q: %w; take the key out of it by hand", path, ErrKeyInFile)
	}

	return nil
}
