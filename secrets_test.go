package latchkey_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/object"
	v1 "github.com/gophercloud/gophercloud"
	"github.com/gophercloud/gophercloud/v2"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/machineconfig/cluster/clustertest"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/secgroups/gophercloudv1"
	"github.com/latchkey/latchkey/secgroups/secgroupstest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshconfig"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// secret is a password, a token, a file's content and the seed of an Ed25519 key.
const secret = "hunter2hunter2hunter2hunter2hunt"

func password() (string, error) { return secret, nil }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error {
	if err == nil {
		panic("want an error")
	}
	return err
}

// placed is v alone, by value, and inside someone else's struct.
func placed(v any) []any {
	values := []any{v, struct{ Exported any }{v}, struct{ unexported any }{v}}
	if pointer := reflect.ValueOf(v); pointer.Kind() == reflect.Pointer {
		values = append(values, pointer.Elem().Interface(), struct{ unexported any }{pointer.Elem().Interface()})
	}
	return values
}

// shown is the values through every fmt verb, slog and JSON.
func shown(values []any) string {
	var out bytes.Buffer
	for _, value := range values {
		for _, verb := range "vsqxXdbocUefgtpT" {
			for _, flag := range []string{"", "+", "#"} {
				fmt.Fprintf(&out, "%"+flag+string(verb)+"\n", value)
			}
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		_ = json.NewEncoder(&out).Encode(value) // refusing shows nothing either
	}
	return out.String()
}

func TestNoSecretCanBePrinted(t *testing.T) {
	eyamlKey := must(eyamlkeys.GenerateKey())
	block, _ := pem.Decode(eyamlKey.PrivateKeyPEM())
	rsaKey := must(x509.ParsePKCS1PrivateKey(block.Bytes))
	spellings := []string{
		secret[:14], fmt.Sprintf("%x", secret[:14]), strings.Trim(fmt.Sprintf("%d", []byte(secret[:14])), "[]"),
		base64.StdEncoding.EncodeToString([]byte(secret[:12])),
		rsaKey.D.String()[:20], rsaKey.D.Text(16)[:20], fmt.Sprint(rsaKey.D.Bits()[1]), strings.Split(string(eyamlKey.PrivateKeyPEM()), "\n")[10],
	}
	leaks := func(values ...any) (found string) {
		text := shown(values)
		for _, spelling := range spellings {
			if at := strings.Index(text, spelling); at >= 0 {
				found = text[max(0, at-80) : at+len(spelling)]
			}
		}
		return found
	}
	foreign := must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed([]byte(secret))))
	for _, careless := range []any{foreign, rsaKey, []byte(secret), errors.New(secret)} {
		if leaks(careless) == "" {
			t.Fatalf("the test is blind to a %T", careless)
		}
	}

	// A server that quotes the credentials that it was sent.
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, basic, _ := r.BasicAuth()
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"NeutronError": {"message": "%s %s %s"}}`, r.Header.Get("X-Auth-Token"), r.Header.Get("Authorization"), basic)
	}))
	defer echo.Close()
	signer := must(sshx.Pin(foreign))
	for _, group := range []map[string]any{sshValues(t, signer, eyamlKey), gitValues(t, signer, echo.URL), eyamlValues(t, eyamlKey), cloudValues(t, echo.URL), manifestValues(t, signer, eyamlKey, echo.URL)} {
		for name, v := range group {
			if found := leaks(placed(v)...); found != "" {
				t.Errorf("%s (%T) shows %q", name, v, found)
			}
		}
	}
	// These hold a value of the caller's, which fmt reaches unasked once they are
	// in an unexported field.
	for _, v := range []any{
		gitclone.Config{SSH: sshx.Config{Signers: []ssh.Signer{foreign}}},
		gitclone.Config{HTTP: gitclone.HTTPConfig{Transport: &tokenTransport{Token: secret}}},
		sshx.Command{Line: "cat", Stdin: strings.NewReader(secret)},
		transfer.File{Path: "key", Content: strings.NewReader(secret)},
	} {
		if found := leaks(v, &v, struct{ Exported any }{v}); found != "" {
			t.Errorf("%T shows %q", v, found)
		}
	}
}

func sshValues(t *testing.T, signer *sshx.Signer, rsaKey *eyamlkeys.Key) map[string]any {
	server := must(sshtest.Start(sshtest.Options{
		HostKeys: []ssh.Signer{signer}, Authorized: []ssh.PublicKey{signer.PublicKey()},
		Exec: func(*sshtest.Session) int { return 1 },
		Configure: func(c *ssh.ServerConfig) {
			c.PasswordCallback = func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, errors.New("no") }
		},
	}))
	t.Cleanup(server.Close)
	config := sshx.Config{User: "core", Signers: []ssh.Signer{signer}, Password: password, SudoPassword: password, KnownHosts: must(sshx.ParseKnownHosts(server.KnownHosts()))}
	client := must(sshx.Dial(t.Context(), server.Addr, config))
	t.Cleanup(func() { client.Close() })
	refused := config
	refused.Signers = nil
	file := transfer.File{Path: "key", Content: strings.NewReader(secret)}
	withEnv := sshx.Command{Line: "join", Sudo: true}.WithEnv(map[string]string{"TOKEN": secret})
	return map[string]any{
		"command with variables": withEnv, "failed command with variables": failure(0, client.Run(t.Context(), withEnv)),
		"jump": sshx.Jump(server.Addr, config), "ssh_config loader": sshconfig.NewLoader(sshconfig.Options{Passphrase: func(string) ([]byte, error) { return []byte(secret), nil }}),
		"signer": signer, "RSA signer": must(sshx.ParseSigner(rsaKey.PrivateKeyPEM(), []byte(secret))),
		"config": config, "client config": must(config.ClientConfig(server.Addr)), "client": client, "negotiated": client.Negotiated(),

		"refused login":      failure(sshx.Dial(t.Context(), server.Addr, refused)),
		"failed command":     failure(client.Output(t.Context(), "use "+secret)),
		"failed upload":      failure(transfer.Upload(t.Context(), client, []transfer.File{file}, transfer.Options{})),
		"bad key":            failure(sshx.ParseSigner([]byte(secret), []byte(secret))),
		"key as known_hosts": failure(sshx.ParseKnownHosts(rsaKey.PrivateKeyPEM())),
		"key as certificate": failure(signer.WithCertificate(rsaKey.PrivateKeyPEM())),
		"proxy":              must(sshx.Proxy("http://me:"+secret+"@proxy", nil)), "bad proxy": failure(sshx.Proxy("http://me:"+secret+"%@proxy", nil)),
	}
}

// A tokenTransport is a caller's own, which prints its token.
type tokenTransport struct {
	http.RoundTripper
	Token string
}

func gitValues(t *testing.T, signer *sshx.Signer, echo string) map[string]any {
	config := gitclone.Config{
		SSH:  sshx.Config{Signers: []ssh.Signer{signer}, Password: password, KnownHosts: new(sshx.KnownHosts)},
		HTTP: gitclone.HTTPConfig{Token: password},
	}
	withToken, inURL := must(gitclone.Open(echo+"/r", config)), must(gitclone.Open(strings.Replace(echo, "//", "//me:"+secret+"@", 1)+"/r", gitclone.Config{}))
	t.Cleanup(func() { withToken.Close(); inURL.Close() })
	return map[string]any{
		"config": config, "auth": must(gitclone.NewAuth("git@host:r", config.SSH)), "remote": withToken, "remote with a password": inURL,
		"transport":     gitclone.NewTransport(func(string) (gitclone.Config, error) { return config, nil }),
		"signed change": gitclone.Change{Author: object.Signature{Name: "me"}, Sign: gitclone.SignSSH(signer)},
		"refused token": failure(withToken.List(t.Context())), "refused password": failure(inURL.List(t.Context())),
		"bad URL": failure(gitclone.Open("https://me:"+secret+"%@host/r", config)),
	}
}

func eyamlValues(t *testing.T, key *eyamlkeys.Key) map[string]any {
	document, _, err := eyamlkeys.SetSecret(nil, "name", []byte(secret), eyamlkeys.SetOptions{Key: key})
	_, report, err := eyamlkeys.DecryptDocument(t.Context(), must(document, err), eyamlkeys.DecryptOptions{Keys: []*eyamlkeys.Key{key}})
	rotate := eyamlkeys.RotateOptions{From: []*eyamlkeys.Key{key}, To: key.Certificate()}
	_, _, damaged := eyamlkeys.Rotate(t.Context(), []byte("a: ENC[PKCS7,"+secret+"]"), rotate)
	return map[string]any{
		"key": key, "certificate": key.Certificate(), "report": must(report, err), "rotate options": rotate,
		"set options": eyamlkeys.SetOptions{Key: key}, "encrypt options": eyamlkeys.EncryptOptions{Key: key},
		"swapped pair": failure(eyamlkeys.ParseCertificate(key.PrivateKeyPEM())), "cut key": failure(eyamlkeys.ParseKey(key.PrivateKeyPEM()[:900])),
		"plaintext as value": failure(key.Decrypt(secret)), "damaged document": failure(0, damaged),
	}
}

func cloudValues(t *testing.T, echo string) map[string]any {
	o := secgroups.Options{ProjectID: "project"}
	client := secgroups.New(&gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{TokenID: secret}, Endpoint: echo + "/"}, o)
	credentials := secgroups.Credentials{AuthURL: echo + "/v3", User: "me", Project: "project", Password: password}
	withToken := secgroups.Credentials{AuthURL: echo + "/v3", Token: password, ClientCertificate: func() ([]byte, []byte, error) { return nil, []byte(secret), nil }}
	cloud := must(secgroupstest.Start(secgroupstest.Options{}))
	t.Cleanup(cloud.Close)
	return map[string]any{
		"token credentials": withToken, "bad client certificate": failure(secgroups.Login(t.Context(), withToken, o)),
		"client that logged in": must(secgroups.Login(t.Context(), cloud.Credentials(), o)),
		"client":                client, "credentials": credentials,
		"v1 client":     gophercloudv1.New(&v1.ServiceClient{ProviderClient: &v1.ProviderClient{TokenID: secret}, Endpoint: echo + "/"}, o),
		"refused token": failure(client.Read(t.Context(), "group")), "refused login": failure(secgroups.Login(t.Context(), credentials, o)),
	}
}

func manifestValues(t *testing.T, signer *sshx.Signer, rsaKey *eyamlkeys.Key, echo string) map[string]any {
	builder := machineconfig.Builder{
		Name: "99-secret", Role: machineconfig.Worker, Keys: []string{signer.AuthorizedKey()},
		PasswordHash: machineconfig.Text("$6$salt$" + strings.Repeat(secret, 3)[:86]),
		Files:        []machineconfig.NodeFile{{Path: "/etc/token", Contents: machineconfig.Text(secret)}},
		Units:        []machineconfig.Unit{{Name: "a.service", Contents: machineconfig.Text("[Service]\nEnvironment=T=" + secret)}},
	}
	config := must(builder.Build())
	configs := []*machineconfig.MachineConfig{config}
	var log strings.Builder
	client := must(cluster.New(http.DefaultClient, echo, cluster.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}))
	_, _ = client.Apply(t.Context(), config, cluster.ApplyOptions{})
	server := must(clustertest.Start(clustertest.Options{}))
	t.Cleanup(server.Close)
	changes := must(server.Client().Apply(t.Context(), config, cluster.ApplyOptions{}))
	builder.Existing = config
	return map[string]any{
		"cluster log": log.String(), "cluster changes": changes, "cluster requests": server.Requests(), "running": server.Running("worker"),
		"builder": builder, "config": config, "file": must(machineconfig.ParseFile(must(config.YAML()))), "keys": config.Keys(),
		"pool":                  must(machineconfig.Merge(configs, machineconfig.Worker, machineconfig.Options{})),
		"preview":               must(machineconfig.Preview(nil, configs, machineconfig.Worker, machineconfig.Options{})),
		"private key as public": failure(machineconfig.SSHKeys(machineconfig.Worker, string(rsaKey.PrivateKeyPEM()))),
		"bad manifest":          failure(machineconfig.Parse([]byte("passwordHash: *" + secret))),
		"cluster client":        client, "refused apply": failure(client.Apply(t.Context(), config, cluster.ApplyOptions{})),
	}
}
