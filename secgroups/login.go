package secgroups

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/secgroups/internal/clouds"
	"github.com/latchkey/latchkey/secgroups/internal/keystone"
	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// LoginOptions configures [LoginFromEnv].
type LoginOptions struct {
	// Cloud names an entry in clouds.yaml. Empty means $OS_CLOUD and, if that
	// is empty too, an openrc's variables.
	Cloud string
	// CloudsFile is the path of clouds.yaml, of at most 1 MiB. Empty means
	// $OS_CLIENT_CONFIG_FILE, or else the places where the openstack command looks.
	CloudsFile string
	// ProjectID is as in [Options].
	ProjectID string
	// Logger is as in [Options], and gets the login too.
	Logger *slog.Logger `json:"-"`
}

// LoginFromEnv logs in to Keystone v3 as the openstack command would, with an
// entry of clouds.yaml or with the OS_ variables of an openrc. It takes a
// password, an application credential or a token. The client logs in again when
// its token expires, unless a token is all it has.
//
// A setting that would change the login, and is not supported, is an
// [ErrInvalid] that names it. So is a variable that contradicts a named entry on
// the server, user, project or domain. Nothing has been sent then. A secret from
// a file goes only to its entry's auth_url.
func LoginFromEnv(ctx context.Context, o LoginOptions) (*Client, error) {
	home, _ := os.UserHomeDir() // without one, the other places are searched
	s, err := clouds.Resolve(clouds.Sources{
		Cloud: o.Cloud, File: o.CloudsFile, Environ: os.Environ(), Home: home, GOOS: runtime.GOOS, ReadFile: readSettingsFile,
	})
	if err != nil {
		return nil, named(asInvalid(err))
	}

	return connect(ctx, s, http.ProxyFromEnvironment, Options{ProjectID: o.ProjectID, Logger: o.Logger})
}

func readSettingsFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	if info, err := f.Stat(); err == nil && info.IsDir() {
		return nil, clouds.ErrFolder
	}

	return io.ReadAll(io.LimitReader(f, clouds.MaxFileBytes+1))
}

func connect(ctx context.Context, s clouds.Settings, proxy func(*http.Request) (*url.URL, error), o Options) (*Client, error) {
	security, err := tlsConfig(s.TLS)
	if err != nil {
		return nil, named(err)
	}

	transport := &http.Transport{Proxy: proxy, TLSClientConfig: security, ForceAttemptHTTP2: true, IdleConnTimeout: 30 * time.Second}
	provider := &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: transport, CheckRedirect: neutron.SameServer}}
	identity := &keystone.Client{HTTP: &provider.HTTPClient, Log: logs.Or(o.Logger), Login: s.Login}
	fail := func(err error) (*Client, error) {
		transport.CloseIdleConnections()
		return nil, named(fmt.Errorf("logging in to OpenStack: %w", err))
	}

	token, err := identity.First(ctx)
	if err != nil {
		return fail(loginError(err))
	}

	if s.ProjectName != "" && !strings.EqualFold(s.ProjectName, token.Project.Name) {
		return fail(invalid("OS_PROJECT_ID is the ID of project %q, and the entry names %q; unset the variable, or change the entry", token.Project.Name, s.ProjectName))
	}

	address, region, err := s.Endpoint.Pick(token)
	if err != nil {
		return fail(errs.Mark(ErrNotFound, err))
	}

	provider.UseTokenLock()
	provider.SetToken(token.ID)
	if s.Login.Method != keystone.ExistingToken {
		provider.ReauthFunc = func(ctx context.Context) error {
			token, err := identity.Again(ctx)
			if err == nil {
				provider.SetToken(token.ID)
			}
			return loginError(err)
		}
	}

	c := New(&gophercloud.ServiceClient{ProviderClient: provider, Type: "network", Endpoint: address}, o)
	c.login = Scope{ProjectID: token.Project.ID, Project: token.Project.Name, Region: region}
	if scope, err := c.Scope(); err == nil {
		identity.Log.DebugContext(ctx, "secgroups: logged in", "scope", scope.String())
	}

	return c, nil
}

func loginError(err error) error {
	if errors.Is(err, keystone.ErrRefused) {
		return errs.Mark(ErrAuth, err)
	}
	return err
}

func tlsConfig(t clouds.TLS) (*tls.Config, error) {
	c := &tls.Config{InsecureSkipVerify: t.Insecure}
	if len(t.CA) > 0 {
		c.RootCAs = x509.NewCertPool()
		if !c.RootCAs.AppendCertsFromPEM(t.CA) {
			return nil, invalid("the CA bundle (cacert) holds no PEM certificate")
		}
	}

	if len(t.Certificate)+len(t.Key) > 0 {
		pair, err := tls.X509KeyPair(t.Certificate, t.Key)
		if err != nil {
			return nil, invalid("the client certificate (cert) and its key cannot be used: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}

	return c, nil
}
