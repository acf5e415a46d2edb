package keyset

import (
	"maps"
	"slices"
	"time"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// ConfigName is the name of the installer's config for a role's keys.
func ConfigName(role string) string { return "99-" + role + "-ssh" }

// MissingFromRole returns the lines that none of a role's own configs gives to core.
func MissingFromRole(configs manifest.Set, role string, lines []string) []string {
	var keys []Key
	for _, m := range configs {
		if manifest.Role(m) == role {
			keys = append(keys, effectiveKeys(m)...)
		}
	}
	return notHeld(lines, keys)
}

// VersionForNewConfig keeps a new config readable by a cluster from before Ignition
// 3.2.0, which shows in the version of the configs that its operator generated.
func VersionForNewConfig(configs manifest.Set) string {
	var generated schema.Version
	for _, m := range configs.Filter(manifest.IsGenerated) {
		version, _ := ignition.Version(manifest.IgnitionVersion(m))
		generated = max(generated, version)
	}

	if generated == 0 || generated >= 32 {
		return ignition.DefaultVersion
	}

	return max(generated, 22).String()
}

// LocksOut reports whether going from one set of keys to another takes a pool's
// last key. A bad line, a forced command or a key in a file may be someone's way
// in, so removing one counts. Keeping one is never enough.
func LocksOut(before, after []Key) bool {
	if slices.ContainsFunc(after, Key.Usable) {
		return false
	}

	underUser := map[string]bool{}
	inFile := map[string]bool{}
	for _, k := range after {
		switch {
		case !k.admitsCore():
		case k.Path == "":
			underUser[k.Fingerprint] = true
		default:
			inFile[k.Fingerprint] = true
		}
	}

	return slices.ContainsFunc(before, func(k Key) bool {
		mayAdmit := k.admitsCore() && k.Fingerprint != "" && !authkeys.Expired(k.Text, time.Now())
		stays := underUser[k.Fingerprint] || k.Path != "" && inFile[k.Fingerprint]
		return k.Usable() || mayAdmit && !stays
	})
}

// LockedOutRoles names the pools that lose their last key, taking each role for a pool.
func LockedOutRoles(before, after manifest.Set) []string {
	old := keysByRole(before)
	current := keysByRole(after)

	var roles []string
	for _, role := range slices.Sorted(maps.Keys(old)) {
		had := old[role]
		has := current[role]
		if role != "worker" && manifest.PoolTakes(role, "worker") {
			had = slices.Concat(had, old["worker"])
			has = slices.Concat(has, current["worker"])
		}

		if role != "" && LocksOut(had, has) {
			roles = append(roles, role)
		}
	}

	return roles
}

func keysByRole(configs manifest.Set) map[string][]Key {
	files := FindFiles(configs...)
	keys := map[string][]Key{}
	for _, m := range configs {
		role := manifest.Role(m)
		keys[role] = append(keys[role], effectiveKeys(m)...)
		keys[role] = append(keys[role], files.Keys(m)...)
	}

	return keys
}

// UsableLines returns the text of each key of m that a pool can count on.
func UsableLines(m *tree.Node) []string {
	var lines []string
	for _, k := range effectiveKeys(m) {
		if k.Usable() {
			lines = append(lines, k.Text)
		}
	}
	return lines
}

// Fingerprints returns the sorted fingerprints of all the keys in m.
func Fingerprints(m *tree.Node) []string {
	var fingerprints []string
	for _, k := range List(m) {
		if k.Fingerprint != "" {
			fingerprints = append(fingerprints, k.Fingerprint)
		}
	}

	slices.Sort(fingerprints)
	return slices.Compact(fingerprints)
}
