package secgroups

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

const (
	maxCloudsBytes = 1 << 20
	maxLoginBytes  = 8 << 20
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
}

// LoginFromEnv logs in to Keystone v3 with an entry of clouds.yaml or with the
// OS_ variables of an openrc, by password, application credential or token. The
// client logs in again when its token expires, unless a token is all it has.
//
// OS_REGION_NAME, OS_INTERFACE, OS_CACERT, OS_CERT and OS_KEY override the file,
// and OS_PASSWORD serves an entry that has no secret of its own.
func LoginFromEnv(ctx context.Context, o LoginOptions) (*Client, error) {
	l, err := readLogin(o)
	if err != nil {
		return nil, named(err)
	}
	l.proxy = http.ProxyFromEnvironment
	return l.client(ctx, Options{ProjectID: o.ProjectID})
}

func (l login) client(ctx context.Context, o Options) (*Client, error) {
	transport := &http.Transport{Proxy: l.proxy, TLSClientConfig: l.tls, ForceAttemptHTTP2: true, IdleConnTimeout: 30 * time.Second}
	network, err := l.connect(ctx, transport)
	if err != nil {
		transport.CloseIdleConnections()
		return nil, named(fmt.Errorf("logging in to OpenStack: %w", err))
	}
	return New(network, o), nil
}

type login struct {
	auth     gophercloud.AuthOptions
	endpoint gophercloud.EndpointOpts
	tls      *tls.Config
	proxy    func(*http.Request) (*url.URL, error)
}

func readLogin(o LoginOptions) (l login, err error) {
	switch cloud := cmp.Or(o.Cloud, env("CLOUD")); {
	case cloud != "":
		l, err = readCloud(cloud, cmp.Or(o.CloudsFile, env("CLIENT_CONFIG_FILE")))
	case o.CloudsFile != "":
		err = invalid("name the cloud to take from %s, or set OS_CLOUD", o.CloudsFile)
	case env("AUTH_URL") == "":
		err = invalid("there are no OpenStack credentials; name a cloud, set OS_CLOUD, or source an openrc")
	default:
		l, err = readOpenrc()
	}
	if err != nil {
		return l, err
	}
	return l, settleAuth(&l.auth)
}

// env drops the carriage return that an openrc saved on Windows leaves on each value.
func env(name string) string { return strings.TrimSuffix(os.Getenv("OS_"+name), "\r") }

func readCloud(cloud, file string) (login, error) {
	options := []clouds.ParseOption{clouds.WithCloudName(cloud)}
	if file != "" {
		info, err := os.Stat(file)
		if err != nil {
			return login{}, fmt.Errorf("reading clouds.yaml: %w", err)
		}
		if info.IsDir() {
			return login{}, invalid("%s is a folder; give the path of the clouds.yaml in it", file)
		}
		if info.Size() > maxCloudsBytes {
			return login{}, invalid("%s is past the limit of 1 MiB", file)
		}
		options = append(options, clouds.WithLocations(file))
	}
	return parseClouds(options...)
}

var yamlLine = regexp.MustCompile(`line \d+`)

func parseClouds(options ...clouds.ParseOption) (l login, err error) {
	defer func() {
		if recover() != nil { // gophercloud follows a nil pointer
			err = invalid("the cloud's entry in clouds.yaml has no auth section")
		}
	}()
	l.auth, l.endpoint, l.tls, err = clouds.Parse(append(options,
		clouds.WithRegion(env("REGION_NAME")), clouds.WithEndpointType(cmp.Or(env("INTERFACE"), env("ENDPOINT_TYPE"))),
		clouds.WithCACertPath(env("CACERT")), clouds.WithClientCertPath(env("CERT")), clouds.WithClientKeyPath(env("KEY")))...)
	switch {
	case err == nil:
		return l, nil
	case errors.Is(err, io.EOF):
		return l, invalid("clouds.yaml, or the secure.yaml beside it, is empty")
	case strings.HasPrefix(err.Error(), "yaml:"):
		// The parser quotes the text that it stumbles on, which may be a password.
		return l, invalid("clouds.yaml or secure.yaml cannot be read at %s; check its layout, and quote any password",
			cmp.Or(yamlLine.FindString(err.Error()), "some value"))
	}
	return l, invalid("reading the cloud's settings: %v", err)
}

// readOpenrc stands in for gophercloud's reader, which does not know the
// separate user and project domains that every Keystone v3 openrc has.
func readOpenrc() (login, error) {
	insecure, _ := strconv.ParseBool(env("INSECURE")) // anything unclear keeps verifying
	l, err := parseClouds(clouds.WithCloudName("openrc"), clouds.WithInsecure(insecure),
		clouds.WithCloudsYAML(strings.NewReader("clouds: {openrc: {auth: {}}}")))
	domain := func(of string) (id, name string) {
		if id, name = env(of+"_DOMAIN_ID"), env(of+"_DOMAIN_NAME"); id+name != "" {
			return id, name
		}
		return cmp.Or(env("DOMAIN_ID"), env("DEFAULT_DOMAIN")), env("DOMAIN_NAME")
	}
	l.auth = gophercloud.AuthOptions{
		IdentityEndpoint: env("AUTH_URL"),
		Username:         env("USERNAME"), UserID: env("USER_ID"), TokenID: env("TOKEN"),
		ApplicationCredentialID:     env("APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialName:   env("APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: env("APPLICATION_CREDENTIAL_SECRET"),
		Scope:                       &gophercloud.AuthScope{ProjectID: cmp.Or(env("PROJECT_ID"), env("TENANT_ID"))},
	}
	if l.auth.ApplicationCredentialSecret == "" && !strings.Contains(env("AUTH_TYPE"), "token") {
		l.auth.Password = env("PASSWORD")
	}
	l.auth.DomainID, l.auth.DomainName = domain("USER")
	if scope, name := l.auth.Scope, cmp.Or(env("PROJECT_NAME"), env("TENANT_NAME")); scope.ProjectID == "" && name != "" {
		scope.ProjectName = name
		scope.DomainID, scope.DomainName = domain("PROJECT")
	}
	return l, err
}

// settleAuth drops what is said twice, which the openstack command accepts and
// gophercloud refuses, and fills in the domains.
func settleAuth(a *gophercloud.AuthOptions) error {
	if a.IdentityEndpoint == "" {
		return invalid("the cloud has no auth_url")
	}
	if a.Password+a.ApplicationCredentialSecret+a.TokenID == "" {
		if a.Password = env("PASSWORD"); a.Password == "" {
			return invalid("the cloud has no password, application credential or token; set OS_PASSWORD")
		}
	}
	if a.Password+a.ApplicationCredentialSecret != "" && a.Username+a.UserID+a.ApplicationCredentialID == "" {
		return invalid("the cloud has a secret, but no username, user ID or application credential ID")
	}
	if a.DomainID != "" {
		a.DomainName = ""
	} else if a.DomainName == "" {
		a.DomainID = "default"
	}
	if s := a.Scope; s != nil && s.ProjectName != "" && s.DomainID+s.DomainName == "" {
		s.DomainID, s.DomainName = a.DomainID, a.DomainName
	}
	if a.AllowReauth = a.Password+a.ApplicationCredentialSecret != ""; a.AllowReauth {
		a.TokenID = ""
	} else {
		a.UserID = ""
	}
	if a.UserID != "" || !a.AllowReauth {
		a.Username, a.DomainID, a.DomainName = "", "", ""
	}
	return nil
}

func (l login) connect(ctx context.Context, transport http.RoundTripper) (*gophercloud.ServiceClient, error) {
	provider, err := openstack.NewClient(l.auth.IdentityEndpoint)
	if err != nil {
		return nil, invalid("the cloud's auth_url is not a URL")
	}
	provider.HTTPClient.Transport = boundedLogin{transport}
	if err := openstack.AuthenticateV3(ctx, provider, &l.auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, loginError(err)
	}
	if again := provider.ReauthFunc; again != nil {
		provider.ReauthFunc = func(ctx context.Context) error { return loginError(again(ctx)) }
	}
	provider.HTTPClient.Transport = transport // logging in again uses a copy of the provider

	// gophercloud's own look-up asks Neutron for its versions, without the context.
	result, ok := provider.GetAuthResult().(interface {
		ExtractServiceCatalog() (*tokens.ServiceCatalog, error)
	})
	if !ok {
		return nil, errors.New("the reply has no catalog")
	}
	catalog, err := result.ExtractServiceCatalog()
	if err != nil {
		return nil, err
	}
	address, err := networkEndpoint(catalog, l.endpoint)
	if err != nil {
		return nil, err
	}
	return &gophercloud.ServiceClient{ProviderClient: provider, Type: "network", Endpoint: address}, nil
}

func networkEndpoint(catalog *tokens.ServiceCatalog, want gophercloud.EndpointOpts) (string, error) {
	var urls, regions []string
	for _, service := range catalog.Entries {
		for _, e := range service.Endpoints {
			inRegion := want.Region == "" || want.Region == e.Region || want.Region == e.RegionID
			if service.Type == "network" && e.Interface == string(want.Availability) && inRegion {
				urls, regions = append(urls, e.URL), append(regions, cmp.Or(e.RegionID, e.Region))
			}
		}
	}
	if urls == nil {
		return "", notFound("the catalog has no %s network endpoint in region %q; check the region, and that the login names a project",
			want.Availability, want.Region)
	}
	// The catalog's order is arbitrary, and each region has groups of its own.
	if slices.Sort(regions); want.Region == "" && regions[0] != regions[len(regions)-1] {
		return "", notFound("no region is named, and the cloud has several; choose one of %q", slices.Compact(regions))
	}
	return urls[0], nil
}

// loginError leaves out Keystone's reply, which may quote the request.
func loginError(err error) error {
	e, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return err
	}
	if e.Actual == http.StatusUnauthorized {
		return &marked{ErrAuth, "the credentials were refused (401); check the user, secret, project and domains"}
	}
	return fmt.Errorf("the identity service answered %d %s", e.Actual, http.StatusText(e.Actual))
}

// boundedLogin caps Keystone's replies, which gophercloud reads whole.
type boundedLogin struct{ http.RoundTripper }

func (b boundedLogin) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := b.RoundTripper.RoundTrip(r)
	if err == nil {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxLoginBytes)
	}
	return reply, err
}
