package clouds_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/logins"
	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/secgroups/internal/clouds"
	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

// What each setting leads to is in the table of package logins, which the
// openstack command passes too. These tests hold the rest.

func resolve(files map[string]string, env ...string) (clouds.Settings, error) {
	return clouds.Resolve(clouds.Sources{Cloud: "c", Environ: env, Home: "/home/me", ReadFile: func(path string) ([]byte, error) {
		if content, ok := files[path]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}})
}

func entry(more string) map[string]string {
	return map[string]string{"clouds.yaml": "clouds:\n  c:\n    auth: {auth_url: 'https://k.example', user_id: u, password: 0123}\n    " + more + "\n", "empty": ""}
}

func TestWhereEachSystemLooks(t *testing.T) {
	for goos, want := range map[string][]string{
		"linux":   {".", "/home/me/.config/openstack", "/etc/xdg/openstack", "/etc/openstack"},
		"darwin":  {".", "/home/me/Library/Application Support/openstack", "/home/me/.config/openstack", "/Library/Application Support/openstack", "/etc/openstack"},
		"windows": {".", "/local/OpenStack/openstack", "/home/me/.config/openstack", "/etc/openstack"},
	} {
		var got []string
		_, err := clouds.Resolve(clouds.Sources{Cloud: "c", GOOS: goos, Home: "/home/me", Environ: []string{"LOCALAPPDATA=/local"}, ReadFile: func(path string) ([]byte, error) {
			if filepath.Base(path) == "clouds.yml" {
				got = append(got, filepath.ToSlash(filepath.Dir(path)))
			}
			return nil, fs.ErrPermission
		}})
		if !slices.Equal(got, want) || !strings.Contains(fmt.Sprint(err), "no clouds.yaml") {
			t.Errorf("%s: looked in %q, %v", goos, got, err)
		}
	}
}

func TestFilesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	const json = "{\"clouds\": {\"c\": {\n\t\"auth\": {\"auth_url\": \"https://k.example\", \"user_id\": \"u\", \"password\": \"0123\"}}}}\n"
	for name, clean := range map[string]string{"clouds.yaml": entry("")["clouds.yaml"], "clouds.json": json} {
		for form, data := range savedforms.Of(clean) {
			s, err := resolve(map[string]string{name: string(data)})
			if l := s.Login; err != nil || l.Method != keystone.Password || l.Secret != "0123" || l.User.ID != "u" {
				t.Errorf("%s, %s: %v", name, form, err)
			}
		}
	}
}

func TestInterfacesInOrder(t *testing.T) {
	s, err := resolve(entry("interface: [internalURL, public]"))
	if err != nil || !slices.Equal(s.Endpoint.Interfaces, []string{"internal", "public"}) {
		t.Errorf("got %v, %v", s.Endpoint, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	wide := "a: &a {"
	for i := range 2000 {
		wide += fmt.Sprintf("k%d: 1, ", i)
	}
	for cause, files := range map[string]map[string]string{
		"regions must be a list":        entry("regions: R1"),
		"entry 2 of regions":            entry("regions: [{name: R1}, {name: R2, interface: admin}]"),
		"interface must be":             entry("interface: private"),
		"project_id must be one value":  entry("project_id: {{ project }}"),
		"are one setting":               entry("project_id: a\n    project-id: b"),
		"system_scope must be all":      entry("system_scope: some"),
		"{auth[password]}":              entry("network_endpoint: 'https://n.example/{auth[password]}'"),
		"the file in cacert: ":          entry("cacert: missing"),
		"the file in key is empty":      entry("cert: clouds.yaml\n    key: empty"),
		"key holds PEM text":            entry("cert: clouds.yaml\n    key: -----BEGIN 0123"),
		"is not JSON at line 2":         {"clouds.json": "{\n0123"},
		"secure.yaml cannot be read at": {"secure.yaml": "a: *0123"},
		"merges more than":              {"clouds.yaml": wide + "}\nb: [" + strings.Repeat("{<<: *a}, ", 2000) + "]"},
	} {
		env := ""
		if strings.HasPrefix(cause, "entry 2") {
			env = "OS_REGION_NAME=R2"
		}
		if _, err := resolve(files, env); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "0123") {
			t.Errorf("got %v, want an error about %q that holds no secret", err, cause)
		}
	}
}

func FuzzResolve(f *testing.F) {
	for _, c := range logins.Table {
		fill := strings.NewReplacer("$URL", "http://k.example", "$TLS", "https://k.example").Replace
		f.Add(fill(c.Files["work/clouds.yaml"]), fill(c.Files["work/clouds-public.yaml"]), fill(c.Env))
	}
	f.Add("a: &a [*a]\nclouds: {c: &c {auth: *c}}", "", "")
	f.Fuzz(func(t *testing.T, main, other, env string) {
		s, err := resolve(map[string]string{"clouds.yaml": main, "clouds-public.yaml": other, "secure.yaml": other}, strings.Fields(env)...)
		if err != nil {
			return
		}
		if _, err := keystone.TokensURL(s.Login.URL); err != nil || s.Login.Secret == "" || s.Endpoint.URL == "" && len(s.Endpoint.Interfaces) == 0 {
			t.Errorf("an incomplete login was accepted: %v", err)
		}
	})
}
