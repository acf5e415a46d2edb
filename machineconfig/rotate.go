package machineconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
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
	// AllowLockout permits taking the last usable key from a pool.
	AllowLockout bool
	// AllowFileEdits permits taking a key in Remove out of a file that a config
	// writes, such as /home/core/.ssh/authorized_keys.d/extra. That reboots the pool.
	AllowFileEdits bool
}

// RotateKeys adds and revokes keys across all of a cluster's configs. It edits
// them in place, so a [File] that they came from shows the edits. It returns
// those that changed, followed by any that it had to make.
//
// If a pool would lose its last usable key, the error matches [ErrLastKey]. If a
// key to revoke is in a file, it matches [ErrKeyInFile] and names each such file.
// A key file that cannot be read, such as a remote one, fails every revocation.
// Revoking among no configs at all is an error too.
//
// After any error, nothing has changed. The operator's rendered-… configs are left alone.
func RotateKeys(configs []*MachineConfig, o RotateOptions) (changed []*MachineConfig, err error) {
	configs = slices.DeleteFunc(slices.Clone(configs), func(m *MachineConfig) bool { return manifest.IsRendered(m.root()) })
	before, err := setOf(configs)
	if err != nil {
		return nil, err
	}

	if (len(o.Add) == 0) != (len(o.Roles) == 0) {
		return nil, errors.New("machineconfig: Add and Roles go together: Roles says which pools get the new keys, and Remove applies to all")
	}

	added, revoked, err := o.parseKeys(before)
	if err != nil {
		return nil, err
	}
	if len(revoked) > 0 && len(before) == 0 {
		return nil, errors.New("machineconfig: there is no config to revoke the keys from; pass all of the cluster's configs")
	}

	after := slices.Clone(before)
	for _, role := range o.Roles {
		after, err = addToRole(after, role, added)
		if err != nil {
			return nil, err
		}
	}

	files := keyset.FindFiles(before...)
	var leftovers []keyset.Leftover
	for i, m := range after {
		m, more := files.Revoke(m, revoked, o.AllowFileEdits)
		after[i] = keyset.Revoke(m, revoked)
		leftovers = append(leftovers, more...)
	}

	if leftovers != nil {
		return nil, leftoversError(leftovers)
	}

	lockedOut := keyset.LockedOutRoles(before, after)
	if lockedOut != nil && !o.AllowLockout {
		return nil, fmt.Errorf("machineconfig: pool %s: %w; add a key, or set AllowLockout", strings.Join(lockedOut, ", "), ErrLastKey)
	}

	for i, m := range configs {
		if m.update(after[i]) {
			changed = append(changed, m)
		}
	}

	for _, created := range after[len(configs):] {
		changed = append(changed, newConfig(created))
	}

	return changed, nil
}

func (o RotateOptions) parseKeys(configs manifest.Set) (added []string, revoked authkeys.Revocation, err error) {
	added, addProblems := keyset.ParseKeys("Add", o.Add)
	revoked, removeProblems := keyset.ParseRevocation("Remove", o.Remove, configs)
	problems := slices.Concat(addProblems, removeProblems)

	for _, line := range authkeys.Lines(strings.Join(added, "\n")) {
		if revoked[line.Fingerprint] {
			problems.Add(problem.Problem{
				Field:    "Add",
				Severity: problem.Suspect,
				Code:     problem.BadKey,
				Message:  "key " + line.Fingerprint + " is also in Remove; to change its line, use ReplaceKeys",
			})
		}
	}

	return added, revoked, validationError(problems)
}

// addToRole edits the role's key config in its place, or appends a new one.
func addToRole(configs manifest.Set, role Role, lines []string) (manifest.Set, error) {
	if !manifest.ValidRole(string(role)) {
		return nil, badRoleError(role)
	}

	lines = keyset.MissingFromRole(configs, string(role), lines)
	if len(lines) == 0 {
		return configs, nil
	}

	name := keyset.ConfigName(string(role))
	target := configs.Get(name)
	if target == nil {
		b := Builder{Name: name, Role: role, Keys: lines, IgnitionVersion: keyset.VersionForNewConfig(configs)}
		created, err := b.Build()
		return append(configs, created.root()), err
	}

	if manifest.Role(target) != string(role) {
		return nil, fmt.Errorf("machineconfig: %s lacks the role label %s, so keys in it would not reach that pool", name, role)
	}

	edited, problems := keyset.Add(target, lines)
	configs[slices.Index(configs, target)] = edited
	return configs, validationError(problems)
}
