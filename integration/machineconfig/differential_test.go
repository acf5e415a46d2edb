package machineconfig_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/ign-converter/translate/v23tov30"
	"github.com/coreos/ignition/config/v2_2"
	types22 "github.com/coreos/ignition/config/v2_2/types"
	"github.com/coreos/ignition/config/v2_3"
	validate2 "github.com/coreos/ignition/config/validate"
	types30 "github.com/coreos/ignition/v2/config/v3_0/types"
	types31 "github.com/coreos/ignition/v2/config/v3_1/types"
	types32 "github.com/coreos/ignition/v2/config/v3_2/types"
	types33 "github.com/coreos/ignition/v2/config/v3_3/types"
	types34 "github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/coreos/ignition/v2/config/v3_5"
	"github.com/coreos/ignition/v2/config/v3_5/types"
	"github.com/coreos/ignition/v2/config/validate"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

var (
	configCount = flag.Int("configs", 3000, "how many configs of each version the differential test makes")
	configSeed  = flag.Uint64("seed", 1, "the differential test's seed")
)

// parse2 is all that a release before 4.6 asks of a config.
func parse2(raw []byte) (types22.Config, error) {
	config, report, err := v2_2.Parse(raw)
	if err == nil {
		report = validate2.ValidateWithoutSource(reflect.ValueOf(config))
	}
	if err != nil || report.IsFatal() {
		return config, fmt.Errorf("%w: %v", errors.Join(errors.New("version 2"), err), report)
	}
	return config, nil
}

// lastOfEach reverses a list and drops repeats, as the operator does before converting.
func lastOfEach[T any](items []T, key func(T) string, join func(kept *T, earlier T)) (out []T) {
	for _, item := range slices.Backward(items) {
		if i := slices.IndexFunc(out, func(kept T) bool { return key(kept) == key(item) }); i >= 0 {
			join(&out[i], item)
		} else {
			out = append(out, item)
		}
	}
	return out
}

func convert(config types22.Config) ([]byte, error) {
	config.Storage.Files = lastOfEach(config.Storage.Files, func(f types22.File) string { return f.Path }, func(*types22.File, types22.File) {})
	config.Systemd.Units = lastOfEach(config.Systemd.Units, func(u types22.Unit) string { return u.Name }, func(kept *types22.Unit, earlier types22.Unit) {
		for _, d := range earlier.Dropins {
			if !slices.ContainsFunc(kept.Dropins, func(have types22.SystemdDropin) bool { return have.Name == d.Name }) {
				kept.Dropins = append(kept.Dropins, d)
			}
		}
	})
	config.Passwd.Users = lastOfEach(config.Passwd.Users, func(u types22.PasswdUser) string { return u.Name }, func(kept *types22.PasswdUser, earlier types22.PasswdUser) {
		kept.SSHAuthorizedKeys = append(kept.SSHAuthorizedKeys, earlier.SSHAuthorizedKeys...)
	})
	for i := range config.Passwd.Users {
		keys := &config.Passwd.Users[i].SSHAuthorizedKeys
		slices.Reverse(*keys)
		*keys = lastOfEach(*keys, func(k types22.SSHAuthorizedKey) string { return string(k) }, func(*types22.SSHAuthorizedKey, types22.SSHAuthorizedKey) {})
	}
	converted, err := v23tov30.Translate(v2_3.Translate(config), map[string]string{"root": "/"})
	return must(json.Marshal(converted)), err
}

// operatorReads parses a config in its own version, converts it, and validates
// it again in the newest, with the libraries that the operator uses.
func operatorReads(raw []byte) (config types.Config, err error) {
	var header struct{ Ignition struct{ Version string } }
	if _ = json.Unmarshal(raw, &header); strings.HasPrefix(header.Ignition.Version, "2.") {
		old, err := parse2(raw)
		if err == nil {
			raw, err = convert(old)
		}
		if err != nil {
			return config, err
		}
	}
	config, report, err := v3_5.ParseCompatibleVersion(raw)
	if err == nil {
		report = validate.ValidateWithContext(config, nil)
	}
	if err != nil || report.IsFatal() {
		return config, fmt.Errorf("%w: %v", errors.Join(errors.New("version 3"), err), report)
	}
	return config, nil
}

// beyondIgnition lists, by the end of the field and a part of the message,
// each rule by which we refuse a config that Ignition's parser takes.
var beyondIgnition = []struct{ field, message, reason string }{
	{"name", "is missing; the nodes' user is core", "operator: a user needs a name"},
	{"name", "must be core", "operator: version 2 has no user but core"},
	{"mode", "must be permission bits up to 0777", "operator: no special bits on a file"},
	{"mode", "644 is decimal", "operator: no special bits on a file"},
	{"path", "is read-only on a node", "node: a read-only path"},
	{"path", "is below the file", "node: a path below a file"},
	{"path", "so the node deletes it", "node: a unit entry that masks or removes a file"},
	{"]", "is below the ", "node: a unit below a file or link"},
	{"contents.source", "is remote", "node: only data: URLs"},
	{"contents.source", "is missing; for an empty file", "node: an empty source cannot be decoded"},
	{"compression", "says gzip", "node: false gzip"},
	{"compression", "needs OpenShift 4.10", "node: no gzip before 4.10"},
	{"filesystem", `must be "root"`, "operator: only the root filesystem"},
	{"target", "is missing (unconverted)", "node: a link needs a target"},
	{"path", "directories (unconverted)", "node: one path, two kinds"},
	{"path", "files (unconverted)", "node: one path, two kinds"},
	{"path", "drop-in (unconverted)", "node: one path, two kinds"},
	{"target", "cannot point to one (unconverted)", "node: no hard link to a directory"},
	{"path", "is below the link", "node: a path below a link"},
	{"contents", "is 2048 bytes or longer", "node: Ignition takes a long unit line only where it straddles its buffer"},
}

func reasonFor(p machineconfig.Problem) string {
	for _, rule := range beyondIgnition {
		if strings.HasSuffix(p.Field, rule.field) && strings.Contains(p.Message, rule.message) {
			return rule.reason
		}
	}
	return ""
}

func refusals(problems []machineconfig.Problem) []machineconfig.Problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p machineconfig.Problem) bool { return p.Severity != machineconfig.Refused })
}

type tally map[string]int

// compare fails unless we refuse all that Ignition does, and more only for a listed reason.
func (c tally) compare(t *testing.T, raw []byte, theirs error, ours []machineconfig.Problem) {
	t.Helper()
	unlisted := slices.DeleteFunc(slices.Clone(ours), func(p machineconfig.Problem) bool { return reasonFor(p) != "" })
	switch {
	case theirs != nil && len(ours) == 0, theirs == nil && len(unlisted) > 0:
		if c["disagree"]++; c["disagree"] <= 5 {
			t.Errorf("%s\nIgnition: %v\nwe: %v", raw, theirs, unlisted)
		}
	case theirs != nil:
		c["both refuse"]++
	case len(ours) == 0:
		c["both pass"]++
	default:
		c["only we refuse"]++
		c[reasonFor(ours[0])]++
	}
}

func (c tally) log(t *testing.T) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(c)) {
		t.Logf("%6d %s", c[name], name)
	}
	if total := c["both pass"] + c["both refuse"] + c["only we refuse"]; min(c["both pass"], c["both refuse"]) < total/100 {
		t.Error("the generator makes too few valid configs, or too few invalid ones")
	}
}

func generate(r *rand.Rand, root reflect.Type, version string, slips float64) (raw []byte, fields map[string]bool) {
	g := generator{r, slips, pick(r, 0.15, 0.3, 0.6), map[string]bool{"ignition": true, "ignition.version": true}}
	config := g.object(root, "")
	section, _ := config["ignition"].(map[string]any)
	if section == nil {
		section = map[string]any{}
	}
	section["version"], config["ignition"] = version, section
	return must(json.Marshal(config)), g.fields
}

func TestWeRefuseWhatIgnitionRefuses(t *testing.T) {
	v2, newest := reflect.TypeFor[types22.Config](), reflect.TypeFor[types.Config]()
	counts, passed := tally{}, map[string]bool{}
	for i, c := range []struct {
		version, release string
		own, widest      reflect.Type
	}{
		{"2.0.0", "", v2, v2}, {"2.1.0", "", v2, v2}, {"2.2.0", "", v2, v2}, {"2.2.0", "4.5", v2, v2},
		{"3.0.0", "", reflect.TypeFor[types30.Config](), newest}, {"3.1.0", "", reflect.TypeFor[types31.Config](), newest},
		{"3.2.0", "", reflect.TypeFor[types32.Config](), newest}, {"3.3.0", "", reflect.TypeFor[types33.Config](), newest},
		{"3.4.0", "", reflect.TypeFor[types34.Config](), newest}, {"3.5.0", "", newest, newest},
	} {
		t.Run(strings.TrimSpace(c.version+" "+c.release), func(t *testing.T) {
			r, reached, before := rand.New(rand.NewPCG(*configSeed, uint64(i))), map[string]bool{}, counts["disagree"]
			counts["disagree"] = 0
			defer func() { counts["disagree"] += before }()
			for range *configCount {
				raw, fields := generate(r, pick(r, c.own, c.own, c.widest), c.version, pick(r, 0, 0.05, 0.1, 0.25))
				parsed, theirs := operatorReads(raw)
				if c.release != "" {
					_, theirs = parse2(raw)
				}
				m := wrap("x", raw)
				var ours []machineconfig.Problem
				if e, ok := errors.AsType[*machineconfig.ValidationError](m.Validate(machineconfig.Options{Release: c.release, AtInstall: true})); ok {
					ours = refusals(e.Problems)
				}
				if c.release != "" {
					for i := range ours {
						ours[i].Message += " (unconverted)"
					}
				}
				counts.compare(t, raw, theirs, ours)
				if maps.Copy(reached, fields); theirs == nil && c.own != v2 {
					maps.Copy(passed, fields)
				}
				if theirs == nil && len(ours) == 0 && c.release == "" {
					checkRendering(t, m, parsed)
				}
			}
			for _, field := range allFields(c.own, "") {
				if !reached[field] {
					t.Errorf("no config had %s", field)
				}
			}
		})
	}
	for _, field := range allFields(newest, "") {
		if !passed[field] {
			t.Errorf("no valid config had %s", field)
		}
	}
	counts.log(t)
}

// checkRendering fails if Wait would not see m in what the operator renders of it.
func checkRendering(t *testing.T, m *machineconfig.MachineConfig, parsed types.Config) {
	t.Helper()
	rendered := must(json.Marshal(fold([]types.Config{parsed})))
	if status := waitSees(t, []*machineconfig.MachineConfig{m}, rendered); status.State != cluster.Done {
		t.Fatalf("%s\nrenders as\n%s\nand Wait would hang on %v", strings.Join(strings.Fields(string(rawIgnition(m))), ""), rendered, status)
	}
}

// Nodes parse the merge, which valid configs can make invalid.
func TestWeRefuseAMergeThatIgnitionRefuses(t *testing.T) {
	r, counts := rand.New(rand.NewPCG(*configSeed, 99)), tally{}
	for range *configCount / 5 {
		var configs []*machineconfig.MachineConfig
		var parsed []types.Config
		for len(configs) < 4 {
			raw, _ := generate(r, reflect.TypeFor[types.Config](), "3.5.0", 0.05)
			if config, err := operatorReads(raw); err == nil {
				configs, parsed = append(configs, wrap(fmt.Sprint(len(configs)), raw)), append(parsed, config)
			}
		}
		merged := must(json.Marshal(fold(parsed)))
		_, theirs := operatorReads(merged)
		pool := must(machineconfig.Merge(configs, "worker", machineconfig.Options{Release: "4.19"}))
		counts.compare(t, merged, theirs, refusals(pool.Problems))
	}
	counts.log(t)
}
