package machineconfig_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/latchkey/latchkey/integration/internal/kube"
	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

func refused(err error) bool {
	e, ok := errors.AsType[*machineconfig.ValidationError](err)
	return ok && slices.ContainsFunc(e.Problems, func(p machineconfig.Problem) bool { return p.Severity == machineconfig.Refused })
}

type server struct {
	*cases.Env
	*kube.Server
}

func (s server) kubectl(stdin []byte, args ...string) []byte {
	s.Helper()
	out, err := s.Kubectl(stdin, args...)
	if err != nil {
		s.Fatal(err)
	}
	return out
}

func TestAPIServer(t *testing.T) {
	k := kube.Start(t)
	t.Run("cases", func(t *testing.T) { cases.Run(t, k.Client, k.URL, mergeWithIgnition) })
	for name, test := range map[string]func(server){
		"golden manifests": goldenManifests, "awkward text": awkwardText, "exports": exports,
		"key workflow": keyWorkflow, "metadata verdicts": metadataVerdicts, "size": size, "whole numbers": wholeNumbers,
		"kubectl's fields": kubectlFields, "limited account": limitedAccount,
	} {
		t.Run(name, func(t *testing.T) {
			env := cases.NewEnv(t, k.Client, k.URL)
			env.Merge = mergeWithIgnition
			test(server{env, k})
		})
	}
}

func specOf(manifest []byte) map[string]any {
	var object struct{ Spec map[string]any }
	if err := json.Unmarshal(manifest, &object); err != nil {
		panic(err)
	}
	return object.Spec
}

// What the server stores is what we read from the same file.
func (s server) checkStored(data []byte) {
	s.Helper()
	want := specOf(must(must(machineconfig.Parse(data))[0].JSON()))
	for _, how := range [][]string{{"create", "--dry-run=server"}, {"apply", "--server-side", "--dry-run=server"}} {
		stored := s.kubectl(data, append(how, "--validate=strict", "-f", "-", "-o", "json")...)
		if diff := cmp.Diff(want, specOf(stored)); diff != "" {
			s.Errorf("kubectl %s: our reading (-) against the server's (+):\n%s", how[0], diff)
		}
	}
}

func goldenManifests(s server) {
	paths := must(filepath.Glob("../../machineconfig/testdata/golden/*"))
	if len(paths) == 0 {
		s.Fatal("no golden files")
	}
	for _, path := range paths {
		s.checkStored(must(os.ReadFile(path)))
	}
}

// Ignition refuses a mode of 420.0, but never sees one.
func wholeNumbers(s server) {
	m := wrap("50-mode", []byte(`{"ignition":{"version":"3.2.0"},"storage":{"files":[{"path":"/etc/a","mode":420.0,"contents":{"source":"data:,"}}]}}`))
	for _, o := range []cluster.ApplyOptions{{}, {Replace: true}} {
		must(s.Env.Client.Apply(s.Context(), m, o))
		parseIgnition(s, rawIgnition(must(s.Env.Client.Get(s.Context(), m.Name()))))
	}
}

func awkwardText(s server) {
	b := machineconfig.Builder{Name: "123", Role: "on"}
	for _, text := range strings.Split(`yes|No|y|~|null|0644|0o7|1e3|1_000|12:30|2001-01-01|1.2.3|1-a|.inf|=|<<|a: b|a #b|- a|*a|&a|!a|%a|@a|{a}|'a'|"a"|a\b|é😀| a|a |a:`, "|") {
		b.KernelArguments = append(b.KernelArguments, text)
		b.Keys = append(b.Keys, cases.Key(text))
	}
	for i, text := range []string{"[A]\nB=c", "[A]\n\tB=c \n\n", "\n[A]\n", "[A]\n# x\n\nB=\u2028\ufeff\n", "[A]\nB=\\\n---\n"} {
		b.Units = append(b.Units, machineconfig.Unit{Name: fmt.Sprintf("u%d.service", i), Contents: machineconfig.Text(text)})
	}
	m := must(b.Build())
	s.checkStored(must(m.YAML()))
	s.checkStored(must(m.JSON()))
	s.checkStored([]byte(`apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: typed}
spec:
  fips: yes
  config:
    base: &base {a: 1, b: 2}
    merged: {<<: *base, c: 3}
    scalars: [0644, 0o644, 644, 0x1f, 1_000, 1.50, 1e3, 089, off, N, "no", ~, 2001-01-01, 12:30, 3.2.0, !!str 1, !!binary aGk=]
    keys:
    - ssh-ed25519 AAAA note: x
    - ssh-ed25519 AAAA #cut
    - ssh-ed25519 AAAA
      folded
`))
}

func exports(s server) {
	key := cases.Key("ana") + " with a comment that is long enough for kubectl to fold the line"
	m := must(machineconfig.Builder{Name: "99-worker-ssh", Role: "worker", Keys: []string{key, cases.Key("bo")}, PasswordHash: machineconfig.Text("$6$salt$hash")}.Build())
	s.kubectl(must(m.YAML()), "apply", "-f", "-")
	for _, args := range [][]string{
		{"mc", "-o", "yaml"}, {"mc", "-o", "json"}, {"mc", m.Name(), "-o", "yaml"}, {"mc", m.Name(), "-o", "json", "--show-managed-fields"},
		{"mc,crd", "-o", "yaml", "--show-managed-fields"}, {"--raw", "/apis/machineconfiguration.openshift.io/v1/machineconfigs"},
	} {
		export := s.kubectl(nil, append([]string{"get"}, args...)...)
		f := must(machineconfig.ParseFile(export))
		if len(f.Configs()) != 1 || !bytes.Equal(must(f.Bytes()), export) || !bytes.Contains(export, []byte("last-applied")) {
			s.Fatalf("%v: read %v from\n%s", args, f, export)
		}
		got := f.Configs()[0]
		if err := got.Validate(machineconfig.Options{}); err != nil {
			s.Errorf("%v: %v", args, err)
		}
		forGit := got.Clone()
		if forGit.DropServerMetadata(); !bytes.Equal(must(forGit.YAML()), must(m.YAML())) {
			s.Errorf("%v: without server metadata, the export is\n%s", args, must(forGit.YAML()))
		}
		must(got.RemoveKeys(cases.Key("ana")))
		edited := must(f.Bytes())
		if bytes.Contains(edited, []byte(strings.Fields(key)[1])) {
			s.Errorf("%v: the key is still in\n%s", args, edited)
		}
		s.kubectl(edited, "replace", "--dry-run=server", "-f", "-")
	}
}

func keyWorkflow(s server) {
	const name = "99-worker-ssh"
	s.kubectl(must(must(machineconfig.Builder{Name: name, Role: "worker", IgnitionVersion: "2.2.0", Keys: []string{cases.Key("old")}}.Build()).YAML()), "apply", "-f", "-")
	s.AddPool("worker", 2, "worker")

	f := must(machineconfig.ParseFile(s.kubectl(nil, "get", "mc", "-o", "yaml")))
	before := must(s.Env.Client.List(s.Context()))
	edited := must(machineconfig.RotateKeys(f.Configs(), machineconfig.RotateOptions{
		Add: []string{cases.Key("new")}, Roles: []machineconfig.Role{"worker"}, Remove: []string{cases.Key("old")},
	}))
	after := must(machineconfig.Parse(must(f.Bytes())))
	if report := must(machineconfig.Preview(before, after, "worker", machineconfig.Options{})); !report.OK() || report.Reboot || len(report.Changes) != 2 {
		s.Fatal(report)
	}
	changes := must(s.Env.Client.Apply(s.Context(), edited[0], cluster.ApplyOptions{}))

	// kubectl is content at once, though no node has the new key.
	s.kubectl(nil, "wait", "mcp/worker", "--for", "condition=Updated", "--timeout", "30s")
	states, report, err := s.WaitThrough(changes, 0, func() {}, func() { s.Render("worker") }, func() { s.Finish("worker", 2) })
	if err != nil || !slices.Equal(states, []string{"rendering", "updating", "done"}) {
		s.Fatal(states, report, err)
	}
	got := s.kubectl(nil, "get", "mc", name, "-o", "jsonpath={.spec.config.ignition.version} {.spec.config.passwd.users[*].sshAuthorizedKeys[*]}{.metadata.annotations}")
	if want := "2.2.0 " + cases.Key("new"); string(got) != want {
		s.Errorf("the server has %s, want %s", got, want)
	}
}

// Both forms of kubectl apply record their fields, each in its own way.
func kubectlFields(s server) {
	must(s.Env.Client.Apply(s.Context(), must(machineconfig.SSHKeys("worker", cases.Key("owner"))), cluster.ApplyOptions{}))

	for i, apply := range [][]string{{"apply"}, {"apply", "--server-side"}} {
		ours := machineconfig.Builder{Name: fmt.Sprint("50-extra-", i), Role: "worker", Extensions: []string{"usbguard"}}
		theirs := ours
		theirs.Keys = []string{cases.Key("theirs")}
		theirs.PasswordHash = machineconfig.Text("$6$salt$hash")
		theirs.KernelArguments = []string{"mitigations=off"}
		s.kubectl(must(must(theirs.Build()).YAML()), append(apply, "-f", "-")...)

		m := must(ours.Build())
		_, err := s.Env.Client.Apply(s.Context(), m, cluster.ApplyOptions{})
		if !errors.Is(err, cluster.ErrConflict) || !strings.Contains(err.Error(), "spec.kernelArguments (set by kubectl") {
			s.Fatalf("after kubectl %v: %v", apply, err)
		}

		must(s.Env.Client.Apply(s.Context(), m, cluster.ApplyOptions{Force: true}))
		stored := s.kubectl(nil, "get", "mc", m.Name(), "-o", "json")
		if diff := cmp.Diff(specOf(must(m.JSON())), specOf(stored)); diff != "" || bytes.Contains(stored, []byte("mitigations")) {
			s.Fatalf("after kubectl %v: %s in\n%s", apply, diff, stored)
		}

		ours.Extensions = []string{"kerberos"}
		must(s.Env.Client.Apply(s.Context(), must(ours.Build()), cluster.ApplyOptions{}))
		if _, err := s.Kubectl(must(m.YAML()), "apply", "--server-side", "-f", "-"); !strings.Contains(fmt.Sprint(err), `conflict with "latchkey"`) {
			s.Fatalf("kubectl does not see that the field is ours: %v", err)
		}
	}
}

// asUser makes the administrator's requests on behalf of another account.
type asUser struct {
	http.RoundTripper
	name string
}

func (u asUser) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Impersonate-User", u.name)
	return u.RoundTripper.RoundTrip(r)
}

// The rights that the package comment requires are enough to apply, rotate, wait and delete.
func limitedAccount(s server) {
	s.AddPool("worker", 1, "worker")
	s.SetPolicy(`{"sshkey": {"actions": [{"type": "None"}]}}`)
	for role, rule := range map[string][]string{
		"configs": {"--verb=get,list,create,update,delete", "--resource=machineconfigs"},
		"pools":   {"--verb=list", "--resource=machineconfigpools"},
	} {
		s.kubectl(nil, append([]string{"create", "clusterrole", role}, rule...)...)
		s.kubectl(nil, "create", "clusterrolebinding", role, "--clusterrole="+role, "--user=limited")
	}

	client := must(cluster.New(&http.Client{Transport: asUser{s.Server.Client.Transport, "limited"}}, s.URL, cluster.Options{}))
	m := must(machineconfig.SSHKeys("worker", cases.Key("a")))
	changes, err := client.Apply(s.Context(), m, cluster.ApplyOptions{})
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); { // a new binding takes a moment
		time.Sleep(100 * time.Millisecond)
		changes, err = client.Apply(s.Context(), m, cluster.ApplyOptions{})
	}
	if err != nil || !changes.Previews[0].Reboot || changes.Previews[0].RebootUnknown == "" {
		s.Fatal(changes, err)
	}

	changes = must(client.RotateKeys(s.Context(), machineconfig.RotateOptions{Add: []string{cases.Key("b")}, Roles: []machineconfig.Role{"worker"}}))
	s.Render("worker")
	s.Finish("worker", 1)
	must(client.Wait(s.Context(), changes, cluster.WaitOptions{}))
	must(client.Delete(s.Context(), m.Name(), cluster.DeleteOptions{AllowLockout: true}))
}

func metadataVerdicts(s server) {
	for _, metadata := range []string{
		`name: a.b-c`, `name: A`, `name: a_b`, `name: a..b`, `name: -a`, `name: 99`, `name: ` + strings.Repeat("a", 253), `name: ` + strings.Repeat("a", 254),
		`name: a, labels: {a: ` + strings.Repeat("a", 64) + `}`, `name: a, labels: {a: "a b"}`, `name: a, labels: {a: ""}`, `name: a, labels: {a: true}`,
		`name: a, labels: {a/b/c: d}`, `name: a, labels: {A.b/c: d}`, `name: a, annotations: {A.b/c: d}`, `name: a, annotations: {"a b": d}`, `name: a, namespace: b`,
	} {
		data := []byte("apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata: {" + metadata + "}\n")
		_, theirs := s.Kubectl(data, "create", "--dry-run=server", "-f", "-")
		if ours := must(machineconfig.Parse(data))[0].Validate(machineconfig.Options{}); refused(ours) != (theirs != nil) {
			s.Errorf("%s\nthe server: %v\nwe: %v", metadata, theirs, ours)
		}
	}
}

// The largest config that Build gives is one that the server stores.
func size(s server) {
	build := func(n int) (*machineconfig.MachineConfig, error) {
		return machineconfig.Builder{Name: "large", Role: "worker", Files: []machineconfig.NodeFile{{Path: "/etc/large", Contents: machineconfig.Bytes(make([]byte, n))}}}.Build()
	}
	low, high := 1_100_000, 1_200_000
	for high-low > 1 {
		if _, err := build((low + high) / 2); err == nil {
			low = (low + high) / 2
		} else {
			high = (low + high) / 2
		}
	}
	m := must(build(low))
	if _, err := s.Env.Client.Apply(s.Context(), m, cluster.ApplyOptions{}); err != nil {
		s.Fatal(err)
	}
	larger := bytes.Replace(must(m.JSON()), []byte("base64,"), []byte("base64,"+strings.Repeat("A", 4000)), 1)
	if _, err := s.Kubectl(larger, "replace", "-f", "-"); err == nil {
		s.Error("the server stores 4 kB more than we allow")
	}
}
