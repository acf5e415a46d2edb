package eyamlkeys_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/integration/internal/ports"
)

const puppetServerConfig = `
global.logging-config: %[1]s/logback.xml
product.check-for-updates: false
webserver: {host: 127.0.0.1, port: %[2]s}
web-router-service: {
  "puppetlabs.services.ca.certificate-authority-service/certificate-authority-service": "/puppet-ca"
  "puppetlabs.services.master.master-service/master-service": "/puppet"
  "puppetlabs.services.puppet-admin.puppet-admin-service/puppet-admin-service": "/puppet-admin-api"
  "puppetlabs.trapperkeeper.services.status.status-service/status-service": "/status"
  "puppetlabs.trapperkeeper.services.metrics.metrics-service/metrics-webservice": "/metrics"
}
metrics.server-id: test
authorization: {version: 1, rules: [{name: all, sort-order: 1, allow-unauthenticated: true, match-request: {path: /, type: path}}]}
jruby-puppet: {
  max-active-instances: 1
  ruby-load-path: [/usr/lib/puppetserver/ruby/vendor_ruby, %[3]s]
  gem-home: %[1]s/gems
  gem-path: [%[1]s/gems, /usr/lib/puppetserver/vendored-jruby-gems]
  server-conf-dir: %[1]s/conf
  server-code-dir: %[1]s/code
  server-var-dir: %[1]s/cache
  server-run-dir: %[1]s/run
  server-log-dir: %[1]s/log
}
`

// A puppetServer compiles catalogs under JRuby, where Bouncy Castle stands in for OpenSSL.
type puppetServer struct {
	site
	url string
}

func startPuppetServer(t *testing.T) puppetServer {
	port := must(ports.Reserve())
	s := puppetServer{newSite(t), "http://127.0.0.1:" + port}

	// The analytics service would ask the internet for updates.
	services := string(must(os.ReadFile("/etc/puppet/puppetserver/services.d/bootstrap.cfg"))) + "\n" + string(must(os.ReadFile("/etc/puppet/puppetserver/services.d/ca.cfg")))
	s.write("services.cfg", regexp.MustCompile(`(?m)^.*analytics.*$`).ReplaceAll([]byte(services), nil))
	eyaml := must(filepath.Glob("/usr/share/rubygems-integration/all/gems/hiera-eyaml-*/lib"))
	s.write("server.conf", fmt.Appendf(nil, puppetServerConfig, s.dir, port, strings.Join(eyaml, ",")))
	s.write("logback.xml", []byte(`<configuration><appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%m%n</pattern></encoder></appender><root level="info"><appender-ref ref="out"/></root></configuration>`))
	s.write("conf/puppet.conf", fmt.Appendf(nil, "[main]\ncertname = test\nkeylength = 2048\nssldir = %[1]s/ssl\ncadir = %[1]s/ca\npublicdir = %[1]s/public\nmanage_internal_file_permissions = false\n", s.dir))
	s.write("code/environments/production/environment.conf", nil)

	log := must(os.Create(filepath.Join(s.dir, "output")))
	defer log.Close()
	server := s.command("java", "-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djruby.lib=/usr/share/jruby/lib",
		"-jar", "/usr/share/puppetserver/puppetserver.jar", "--config", "server.conf", "--bootstrap-config", "services.cfg")
	server.Stdout, server.Stderr = log, log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(0, server.Start())

	ended := make(chan struct{})
	go func() {
		_ = server.Wait() // killed with the test's context
		close(ended)
	}()
	t.Cleanup(func() { <-ended })

	giveUp := time.After(10 * time.Minute)
	for !strings.Contains(string(s.read("output")), "ready to handle requests") {
		select {
		case <-ended:
			t.Fatalf("puppetserver ended:\n%s", s.read("output"))
		case <-giveUp:
			t.Fatalf("puppetserver is not ready:\n%s", s.read("output"))
		case <-time.After(200 * time.Millisecond):
		}
	}

	return s
}

func (s puppetServer) installKey(name string, k *eyamlkeys.Key, c *eyamlkeys.Certificate) {
	s.write("keys/"+name+".key", k.PrivateKeyPEM())
	s.write("keys/"+name+".pem", c.PEM())
}

// deploy writes an environment whose hiera.yaml names a key.
func (s puppetServer) deploy(environment, key string, document []byte) {
	dir := "code/environments/" + environment
	s.write(dir+"/data/common.yaml", document)
	s.write(dir+"/manifests/site.pp", []byte(`lookup(secrets).each |$name, $value| { notify { $name: message => $value } }`))
	s.write(dir+"/hiera.yaml", fmt.Appendf(nil, `version: 5
hierarchy:
  - name: common
    path: common.yaml
    lookup_key: eyaml_lookup_key
    options: {pkcs7_private_key: %[1]s.key, pkcs7_public_key: %[1]s.pem}
`, s.dir+"/keys/"+key))
}

// secrets compiles a catalog. It returns nil, and the server's answer, if that fails.
func (s puppetServer) secrets(environment string) (map[string]string, string) {
	request := must(http.NewRequest(http.MethodGet, s.url+"/puppet/v3/catalog/test?environment="+environment, nil))
	request.Header.Set("Accept", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(0, err)
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		return nil, string(body)
	}

	var catalog struct {
		Resources []struct {
			Type, Title string
			Parameters  struct{ Message string }
		}
	}
	must(0, json.Unmarshal(body, &catalog))

	got := map[string]string{}
	for _, resource := range catalog.Resources {
		if resource.Type == "Notify" {
			got[resource.Title] = resource.Parameters.Message
		}
	}

	return got, ""
}

// This follows "The eyaml key" in docs/replacing-keys.md, with each kind of certificate as the new one.
func TestPuppetServerDecryptsAtEveryStepOfARotation(t *testing.T) {
	t.Parallel()
	start := time.Now()
	s := startPuppetServer(t)
	t.Log("started in", time.Since(start))

	want := map[string]string{"plain": "hunter2", "lines": "a\nb\n", "interpolation": "pa%{nope}ss", "unicode": "clé 🔑", "long": strings.Repeat("x", 5000)}
	secrets := map[string][]byte{}
	for name, secret := range want {
		secrets["secrets."+name] = []byte(secret)
	}
	check := func(environments ...string) {
		t.Helper()
		for _, environment := range environments {
			got, failure := s.secrets(environment)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("%s: %s%s", environment, failure, diff)
			}
		}
	}

	old := must(eyamlkeys.GenerateKey())
	document, _, err := eyamlkeys.SetSecrets(t.Context(), nil, secrets, eyamlkeys.SetOptions{Key: old})
	must(0, err)
	s.installKey("old", old, old.Certificate())
	s.deploy("production", "old", document)

	for name, o := range map[string]eyamlkeys.CertificateOptions{"derived": {}, "serial0": {Serial: big.NewInt(0)}, "named": {CommonName: "eyaml"}} {
		fresh := must(eyamlkeys.GenerateKey())
		certificate := must(fresh.CertificateWith(o))
		s.installKey(name, fresh, certificate)
		s.deploy("staging", "old", document)
		check("production", "staging")

		rotated, _, err := eyamlkeys.Rotate(t.Context(), document, eyamlkeys.RotateOptions{From: []*eyamlkeys.Key{old}, To: certificate})
		s.deploy("staging", name, must(rotated, err))
		check("staging", "production", "staging")

		// The values and the key's name must change together.
		s.deploy("staging", "old", rotated)
		if got, _ := s.secrets("staging"); cmp.Equal(got, want) {
			t.Error("the old key opens the new values")
		}
	}
}
