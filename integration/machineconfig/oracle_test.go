package machineconfig_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_0"
	"github.com/coreos/ignition/v2/config/v3_1"
	"github.com/coreos/ignition/v2/config/v3_2"
	"github.com/coreos/ignition/v2/config/v3_3"
	"github.com/coreos/ignition/v2/config/v3_4"
	"github.com/coreos/ignition/v2/config/v3_5"
	"github.com/coreos/ignition/v2/config/v3_5/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rawIgnition(m *machineconfig.MachineConfig) []byte {
	var manifest struct {
		Spec struct{ Config json.RawMessage }
	}
	if err := json.Unmarshal(must(m.JSON()), &manifest); err != nil {
		panic(err)
	}
	return manifest.Spec.Config
}

func parseIgnition(t testing.TB, raw []byte) types.Config {
	t.Helper()
	config, report, err := v3_5.ParseCompatibleVersion(raw)
	if err != nil {
		t.Fatalf("Ignition refuses %s: %v %v", raw, err, report)
	}
	return config
}

func wrap(name string, ignition []byte) *machineconfig.MachineConfig {
	return must(machineconfig.Parse(fmt.Appendf(nil, `{"apiVersion":"machineconfiguration.openshift.io/v1","kind":"MachineConfig",
		"metadata":{"name":%q,"labels":{"machineconfiguration.openshift.io/role":"worker"}},"spec":{"config":%s}}`, name, ignition)))[0]
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomBuilder(r *rand.Rand, name string) machineconfig.Builder {
	b := machineconfig.Builder{
		Name: name, Role: "worker", IgnitionVersion: fmt.Sprintf("3.%d.0", r.IntN(6)),
		Keys:         []string{cases.Key(pick(r, "a", "b", "c")), cases.Key(pick(r, "a", "d: é #x"))},
		PasswordHash: machineconfig.Text(pick(r, "", "$6$salt$one", "$6$salt$two")),
	}
	for _, i := range r.Perm(5)[:r.IntN(4)] {
		data := []byte(pick(r, "", "a b\n", "\x00\xff%+"))
		f := machineconfig.NodeFile{Path: fmt.Sprint("/etc/file ", i), Mode: pick[fs.FileMode](r, 0, 0o600, 0o755), Group: pick(r, "", "1000"), Gzipped: r.IntN(3) == 0}
		if f.Gzipped {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			must(w.Write(data))
			w.Close()
			data = packed.Bytes()
		}
		f.Contents = machineconfig.Bytes(data)
		b.Files = append(b.Files, f)
	}
	for _, i := range r.Perm(4)[:r.IntN(3)] {
		b.Units = append(b.Units, machineconfig.Unit{
			Name: fmt.Sprintf("u%d.service", i), Enabled: pick(r, nil, new(true), new(false)), Mask: pick(r, nil, new(false)),
			Contents: machineconfig.Text(pick(r, "", "[Service]\nExecStart=/bin/true \\\n  --now\n[Install]\nWantedBy=multi-user.target\n")),
			DropIns:  []machineconfig.DropIn{{Name: pick(r, "1.conf", "2.conf"), Contents: machineconfig.Text(pick(r, "", "[Unit]\nAfter=x\n"))}},
		})
	}
	return b
}

// Each version's own parser takes what we build, without so much as a warning.
func TestIgnitionParsesWhatWeBuild(t *testing.T) {
	parsers := map[string]func([]byte) (fmt.Stringer, error){
		"3.0.0": func(b []byte) (fmt.Stringer, error) { _, r, err := v3_0.Parse(b); return r, err },
		"3.1.0": func(b []byte) (fmt.Stringer, error) { _, r, err := v3_1.Parse(b); return r, err },
		"3.2.0": func(b []byte) (fmt.Stringer, error) { _, r, err := v3_2.Parse(b); return r, err },
		"3.3.0": func(b []byte) (fmt.Stringer, error) { _, r, err := v3_3.Parse(b); return r, err },
		"3.4.0": func(b []byte) (fmt.Stringer, error) { _, r, err := v3_4.Parse(b); return r, err },
		"3.5.0": func(b []byte) (fmt.Stringer, error) { _, r, err := v3_5.Parse(b); return r, err },
	}
	r := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		b := randomBuilder(r, "x")
		raw := rawIgnition(must(b.Build()))
		if report, err := parsers[b.IgnitionVersion](raw); err != nil || report.String() != "" {
			t.Fatalf("%s\n%v %v", raw, err, report)
		}
		got := parseIgnition(t, raw)
		if len(got.Storage.Files) != len(b.Files) || len(got.Systemd.Units) != len(b.Units) || string(got.Passwd.Users[0].SSHAuthorizedKeys[0]) != b.Keys[0] {
			t.Fatalf("Ignition reads %+v from %s", got, raw)
		}
	}
}

// fold merges as the operator of 4.19 does: Ignition's merge, then the overwrite default.
func fold(configs []types.Config) types.Config {
	out := configs[0]
	for _, next := range configs[1:] {
		out = v3_5.Merge(out, next)
	}
	for i := range out.Storage.Files {
		if out.Storage.Files[i].Overwrite == nil {
			out.Storage.Files[i].Overwrite = new(true)
		}
	}
	return out
}

// mergeWithIgnition renders the pools of the API server's tests.
func mergeWithIgnition(configs []json.RawMessage) json.RawMessage {
	parsed := []types.Config{{Ignition: types.Ignition{Version: "3.5.0"}}}
	for _, raw := range configs {
		parsed = append(parsed, must(operatorReads(raw)))
	}
	return must(json.Marshal(fold(parsed)))
}

// cannedCluster answers each listing with the reply for its resource.
type cannedCluster map[string]any

func (c cannedCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	body := must(json.Marshal(c[path.Base(r.URL.Path)]))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// waitSees is what Wait makes of a settled pool whose rendered config holds ignition.
func waitSees(t *testing.T, configs []*machineconfig.MachineConfig, ignition []byte) cluster.PoolStatus {
	type object = map[string]any
	rendered := object{"metadata": object{"name": "rendered-worker-1"}, "spec": object{"config": json.RawMessage(ignition)}}
	items := []any{rendered}
	var sources []object
	for _, m := range configs {
		items = append(items, json.RawMessage(must(m.JSON())))
		sources = append(sources, object{"name": m.Name()})
	}

	configuration := object{"name": "rendered-worker-1", "source": sources}
	selector := object{"matchLabels": object{"machineconfiguration.openshift.io/role": "worker"}}
	pool := object{
		"metadata": object{"name": "worker"},
		"spec":     object{"configuration": configuration, "machineConfigSelector": selector},
		"status": object{
			"configuration": configuration, "machineCount": 1, "updatedMachineCount": 1, "readyMachineCount": 1,
			"conditions": []object{{"type": "Updated", "status": "True"}},
		},
	}
	transport := cannedCluster{
		"machineconfigs":     object{"kind": "MachineConfigList", "items": items},
		"machineconfigpools": object{"kind": "MachineConfigPoolList", "items": []object{pool}},
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := must(cluster.New(&http.Client{Transport: transport}, "http://127.0.0.1", cluster.Options{Release: "4.19"}))
	report, _ := client.Wait(ctx, cluster.Changes{Pools: []string{"worker"}}, cluster.WaitOptions{Progress: func(cluster.PoolStatus) { cancel() }})
	return report.Pools[0]
}

func checkMerge(t *testing.T, configs []*machineconfig.MachineConfig, parsed []types.Config) machineconfig.Pool {
	t.Helper()
	pool := must(machineconfig.Merge(configs, "worker", machineconfig.Options{Release: "4.19"}))
	var got types.Config
	if err := json.Unmarshal(rawIgnition(pool.Rendered), &got); err != nil {
		t.Fatal(err)
	}
	want := fold(parsed)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("Ignition's merge (-) against ours (+):\n%s", diff)
	}
	// The operator writes its rendered config with Ignition's types, empty objects and all.
	if status := waitSees(t, configs, must(json.Marshal(want))); status.State != cluster.Done {
		t.Fatalf("Wait would hang: %v", status)
	}
	return pool
}

func TestMergeOfBuiltConfigs(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		var configs []*machineconfig.MachineConfig
		var parsed []types.Config
		for i := range 1 + r.IntN(5) {
			m := must(randomBuilder(r, fmt.Sprint(i, "-config")).Build())
			configs, parsed = append(configs, m), append(parsed, parseIgnition(t, rawIgnition(m)))
		}
		if pool := checkMerge(t, configs, parsed); len(pool.Problems) > 0 {
			t.Fatalf("built configs clash: %v", pool.Problems)
		}
	}
}

// fill sets random fields anywhere in Ignition's own types, so that the test
// also finds a field that our schema lacks.
func fill(r *rand.Rand, v reflect.Value, taken map[string]bool) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(pick(r, "/a", "/b", "/c", "/d"))
	case reflect.Int:
		v.SetInt(int64(r.IntN(3)))
	case reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case reflect.Pointer:
		if r.IntN(2) == 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(r, v.Elem(), nil)
		}
	case reflect.Struct:
		// Lists of one struct share their keys here, which keeps a file and a link apart.
		shared := map[string]bool{}
		for i := range v.NumField() {
			fill(r, v.Field(i), shared)
		}
		if h, ok := v.Addr().Interface().(*types.HTTPHeader); ok && h.Value == nil {
			h.Value = new("v")
		}
	case reflect.Slice:
		for range r.IntN(3) {
			item := reflect.New(v.Type().Elem()).Elem()
			fill(r, item, nil)
			key := item.String()
			if keyed, ok := item.Interface().(interface{ Key() string }); ok {
				key = keyed.Key()
			}
			if key != "" && !taken[key] {
				taken[key] = true
				v.Set(reflect.Append(v, item))
			}
		}
	}
}

func TestMergeOfEveryField(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 400 {
		var configs []*machineconfig.MachineConfig
		var parsed []types.Config
		for i := range 2 + r.IntN(4) {
			var c types.Config
			fill(r, reflect.ValueOf(&c).Elem(), nil)
			c.Ignition.Version = "3.5.0"
			configs, parsed = append(configs, wrap(fmt.Sprint(i, "-config"), must(json.Marshal(c)))), append(parsed, c)
		}
		checkMerge(t, configs, parsed)
	}
}

// We call a config refused exactly when Ignition does.
func TestVerdictsAgree(t *testing.T) {
	file := func(fields string) string { return `"storage":{"files":[{` + fields + `}]}` }
	var bodies []string
	for _, source := range []string{
		"data:,", "data:,a+b", "data:,a b", "data:,a%20b", "data:,100%", "data:,é", "data:,a#b", "data:,{}", "data:,a?b=c&d;e,f", "data:",
		"data:;base64,YQ==", "data:;base64,YQ", "data:;base64,YQ==\n", "data:;base64,YW\nJj", "data:;base64,-_-_", "data:;base64, YQ==",
		"data:text/plain;charset=utf-8;base64,YQ==", "data:text/plain,a", "data:;charset=utf-8,a", "data:text,a", "data:plain/text,a",
		"data:application/x-sh;base64,YQ==", "data:base64,YQ==", "data:text/plain;base64;charset=utf-8,YQ==", "hello", "/etc/x", "file:///x",
	} {
		bodies = append(bodies, file(`"path":"/etc/a","contents":{"source":`+string(must(json.Marshal(source)))+`}`))
	}
	for _, path := range []string{"", "a", "/a/", "//a", "/a/../b", "/etc/a b", "/a/./b"} {
		bodies = append(bodies, file(fmt.Sprintf(`"path":%q,"contents":{"source":"data:,"}`, path)))
	}
	for _, fields := range []string{
		`"mode":"0644"`, `"mode":-1`, `"mode":1.5`, `"MODE":420`, `"user":{"id":0,"name":"root"}`, `"user":{"id":0,"name":""}`,
		`"overwrite":true`, `"overwrite":false`, `"filesystem":"root"`, `"contents":{"source":"data:,","compression":"xz"}`,
		`"contents":{"source":"data:,","verification":{"hash":""}}`, `"contents":{"source":"data:,","verification":{"hash":"md5-00"}}`,
		`"contents":{"source":"data:,","httpHeaders":[{"name":"a","value":"b"}]}`,
		`"contents":{"verification":{"hash":"sha256-` + strings.Repeat("0", 64) + `"}}`,
	} {
		bodies = append(bodies, file(`"path":"/etc/a",`+fields))
	}
	for _, contents := range []string{
		"", "[Unit]\nA=b\n", "[Unit]\nA\n", "[Unit]\nA", "[Unit] x\n", "[Unit\n", "A=b\n", "[Unit]\n# a\n; b\nA=b \\\n c\n", "[Unit]\r\nA=b\r\n",
		"[Unit]\r\nA=b \\\r\n c\r\n", "[Unit]\nA=b \\ \n c\n", "[Unit]\n# a \\\nb\n", "[Unit]\nA=b\\\n\nc\n",
	} {
		bodies = append(bodies, fmt.Sprintf(`"systemd":{"units":[{"name":"a.service","contents":%q}]}`, contents))
	}
	bodies = append(bodies,
		`"systemd":{"units":[{"name":"a"}]}`, `"systemd":{"units":[{"name":"a.timer"},{"name":"a.timer"}]}`,
		`"systemd":{"units":[{"name":"a.timer","dropins":[{"name":"a"}]}]}`,
		`"systemd":{"units":[{"name":"a.timer","contents":"[Unit]"}]},`+file(`"path":"/etc/systemd/system/a.timer"`),
		`"storage":{"files":[{"path":"/etc/a"}],"links":[{"path":"/etc/a","target":"/b"}]}`, `"storage":{"links":[{"path":"/etc/a"}]}`,
		`"passwd":{"users":[{"name":"core","sshAuthorizedKeys":["a","a"]}]}`, `"passwd":{"users":[{"name":"core","sshAuthorizedKeys":"a"}]}`,
		`"passwd":{"users":[{"name":"core"},{"name":"core"}]}`, `"passwd":{"users":[{"name":"core","ssh_authorized_keys":["a"]}]}`,
		`"networkd":{}`, `"passwd":null`, `"passwd":[]`)
	for _, body := range bodies {
		raw := []byte(`{"ignition":{"version":"3.2.0"},` + body + `}`)
		_, theirs := operatorReads(raw)
		ours := wrap("x", raw).Validate(machineconfig.Options{AtInstall: true})
		if refused(ours) != (theirs != nil) {
			t.Errorf("%s\nIgnition: %v\nwe: %v", body, theirs, ours)
		}
	}
}
