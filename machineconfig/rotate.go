package machineconfig

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// RotateOptions says which keys come and go.
type RotateOptions struct {
	// Add goes to each of Roles, into 99-<role>-ssh, which is made if need be. A
	// line that one of the role's configs already holds is not added again.
	Add   []string
	Roles []Role
	// Remove is revoked from every config of every role. It takes what
	// [MachineConfig.RemoveKeys] takes.
	Remove []string
	// AllowLockout is consent to take the last usable key from a pool.
	AllowLockout bool
	// AllowFileEdits is consent to take a key in Remove out of a file that a config
	// writes, such as /home/core/.ssh/authorized_keys.d/extra. That reboots the pool.
	AllowFileEdits bool
}

// RotateKeys adds and revokes keys across all of a cluster's configs. It edits
// them in place, so a [File] that they came from shows the edits, and returns
// those that changed, followed by any that it had to make.
//
// If a pool would lose its last usable key, the error matches [ErrLastKey]. If a
// key to revoke is in a file, it matches [ErrKeyInFile] and names each such file.
// After any error, nothing has changed. The operator's rendered-… configs are left alone.
func RotateKeys(configs []*MachineConfig, o RotateOptions) (changed []*MachineConfig, err error) {
	if err := checkSet(configs); err != nil {
		return nil, err
	}
	configs = slices.DeleteFunc(slices.Clone(configs), (*MachineConfig).rendered)
	add, revoked, err := o.read(configs)
	if err != nil {
		return nil, err
	}
	drafts := make([]*MachineConfig, len(configs))
	for i, m := range configs {
		drafts[i] = m.Clone()
	}
	for _, role := range o.Roles {
		if drafts, err = addToRole(drafts, role, add); err != nil {
			return nil, err
		}
	}
	files := keyFilesOf(configs...)
	var inFiles []error
	for _, m := range drafts {
		root, err := files.revoke(m, revoked, o.AllowFileEdits)
		inFiles = append(inFiles, err)
		m.update(withoutKeys(root, revoked))
	}
	if err := errors.Join(inFiles...); err != nil {
		return nil, err
	}
	if roles := lockedOut(configs, drafts); roles != nil && !o.AllowLockout {
		return nil, fmt.Errorf("machineconfig: pool %s: %w; add a key, or set AllowLockout", strings.Join(roles, ", "), ErrLastKey)
	}
	for i, m := range configs {
		if m.update(drafts[i].root()) {
			changed = append(changed, m)
		}
	}
	return append(changed, drafts[len(configs):]...), nil
}

func (o RotateOptions) read(configs []*MachineConfig) (add []string, revoked authkeys.Revocation, err error) {
	if (len(o.Add) == 0) != (len(o.Roles) == 0) {
		return nil, nil, errors.New("machineconfig: Add and Roles go together: Roles says which pools get the new keys, and Remove applies to all")
	}
	add, problems := readKeys(o.Add)
	for i := range problems {
		problems[i].Field = strings.Replace(problems[i].Field, "keys", "Add", 1)
	}
	revoked, more := readRevocation(o.Remove, configs)
	for _, p := range more {
		p.Field = strings.Replace(p.Field, "keys", "Remove", 1)
		problems = append(problems, p)
	}
	for _, line := range add {
		if k := authkeys.Lines(line)[0]; revoked[k.Fingerprint] {
			problems = append(problems, Problem{Field: "Add", Severity: Suspect, Message: "key " + k.Fingerprint + " is also in Remove; to change its line, use ReplaceKeys"})
		}
	}
	return add, revoked, asError(problems)
}

func addToRole(configs []*MachineConfig, role Role, lines []string) ([]*MachineConfig, error) {
	if !role.valid() {
		return nil, badRole(role)
	}
	var target *MachineConfig
	held := map[string]bool{}
	for _, m := range configs {
		if m.Name() == keysConfigName(role) {
			target = m
		}
		if m.Role() == role {
			for _, k := range liveKeys(m) {
				held[k.Text] = held[k.Text] || k.Usable()
			}
		}
	}
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return held[line] })
	switch {
	case len(lines) == 0:
		return configs, nil
	case target == nil:
		m, err := Builder{Name: keysConfigName(role), Role: role, Keys: lines, IgnitionVersion: oldestVersion(configs)}.Build()
		return append(configs, m), err
	case target.Role() != role:
		return nil, fmt.Errorf("machineconfig: %s lacks the role label %s, so keys in it would not reach that pool", target.Name(), role)
	}
	_, err := target.AddKeys(lines...)
	return configs, err
}

// oldestVersion keeps a new config readable by a cluster from before Ignition
// 3.2.0, which shows in the version of the configs that its operator generated.
func oldestVersion(configs []*MachineConfig) string {
	generated := schema.Version(0)
	for _, m := range configs {
		if m.root().Get("metadata", "annotations").Exactly(generatedBy) != nil {
			v, _ := ignition.Version(m.IgnitionVersion())
			generated = max(generated, v)
		}
	}
	if generated == 0 || generated >= 32 {
		return ignition.DefaultVersion
	}
	return max(generated, 22).String()
}

// liveKeys is the keys that the operator reads from m, which leaves out those
// under a misspelt, shadowed or mistyped field.
func liveKeys(m *MachineConfig) []Key {
	raw := m.root().Get("spec", "config")
	config := ignition.Decode(raw.WithMembers(slices.DeleteFunc(slices.Clone(raw.Members()), func(m tree.Member) bool {
		return !strings.EqualFold(m.Name, "passwd")
	})), nil).Node
	return part{m, tree.ObjectOf(tree.Field("config", config))}.keys()
}

// lockedOut names the pools that lose their last key.
func lockedOut(before, after []*MachineConfig) []string {
	byRole := func(configs []*MachineConfig) map[Role][]Key {
		keys, files := map[Role][]Key{}, keyFilesOf(configs...)
		for _, m := range configs {
			keys[m.Role()] = append(append(keys[m.Role()], liveKeys(m)...), files.keys(m)...)
		}
		return keys
	}
	was, now := byRole(before), byRole(after)
	var roles []string
	for _, role := range slices.Sorted(maps.Keys(was)) {
		had, has := was[role], now[role]
		if role != Worker && role.selects(Worker) {
			had, has = slices.Concat(had, was[Worker]), slices.Concat(has, now[Worker])
		}
		if role != "" && locksOut(had, has) {
			roles = append(roles, string(role))
		}
	}
	return roles
}
