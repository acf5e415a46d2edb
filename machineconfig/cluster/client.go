package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/operator"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Options configures a Client.
type Options struct {
	// FieldManager is the name that the cluster records for our writes. Empty is "latchkey".
	FieldManager string
	// Release is the OpenShift version that the caller expects, as in [machineconfig.Options].
	// The client reads the release from the cluster's rendered configs, and a call fails
	// if the two differ. It is needed only before 4.7, whose configs do not tell.
	Release string
	// Logger gets each request at Debug, and retries and waits at Info. It never
	// gets a credential or any content of a config. Nil is silent.
	Logger *slog.Logger
}

// A Client talks to one cluster. It is safe for concurrent use. Its writes take
// turns, so that they cannot take a pool's last keys between them.
type Client struct {
	// The caller's transport holds credentials, and fmt cannot see into a func.
	do      func(*http.Request) (*http.Response, error)
	server  string
	manager string
	release operator.Release // Newest if the caller named none
	log     *slog.Logger
	turn    chan struct{} // held by the write in progress
}

var errNoClient = errors.New("cluster: empty Client; get one from New")

// New makes a Client for the API server at a URL such as https://api.example.com:6443.
// It sends nothing yet.
func New(client *http.Client, server string, o Options) (*Client, error) {
	if client == nil {
		return nil, errors.New("cluster: no HTTP client is given")
	}

	u, err := url.Parse(strings.TrimSpace(server))
	if err != nil || !isServerURL(u) {
		return nil, errors.New("cluster: the server must be a URL like https://api.example.com:6443, without credentials or a query")
	}

	release, ok := operator.ParseRelease(o.Release)
	if !ok {
		return nil, errors.New(`cluster: Options.Release is not an OpenShift version from 4.1 on; write it like "4.16"`)
	}

	// Following a redirect turns a write into a GET, whose success would pass for the write's.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	return &Client{
		do:      direct.Do,
		server:  strings.TrimRight(u.String(), "/"),
		manager: cmp.Or(o.FieldManager, "latchkey"),
		release: release,
		log:     logs.Or(o.Logger).With("server", u.Host),
		turn:    make(chan struct{}, 1),
	}, nil
}

func isServerURL(u *url.URL) bool {
	isHTTP := u.Scheme == "https" || u.Scheme == "http"
	hasExtras := u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != ""
	return isHTTP && u.Host != "" && !hasExtras
}

// List returns all of the cluster's MachineConfigs, the operator's rendered ones too.
func (c *Client) List(ctx context.Context) ([]*machineconfig.MachineConfig, error) {
	configs, err := c.listConfigs(ctx)
	return publicConfigs(configs), err
}

func (c *Client) listConfigs(ctx context.Context) (manifest.Set, error) {
	var configs manifest.Set
	err := c.list(ctx, machineConfigs, func(page []byte) error {
		file, err := manifest.ReadFile(page)
		if err != nil {
			return parseError(err)
		}

		configs = append(configs, file.Configs...)
		return nil
	})
	if err != nil {
		return nil, err
	}

	return configs, nil
}

// Get returns one MachineConfig. If there is none, the error matches [ErrNotFound].
func (c *Client) Get(ctx context.Context, name string) (*machineconfig.MachineConfig, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}

	config, err := c.getConfig(ctx, name)
	if err != nil {
		return nil, err
	}

	return publicConfig(config), nil
}

func (c *Client) getConfig(ctx context.Context, name string) (*tree.Node, error) {
	return c.sendForConfig(ctx, request{method: http.MethodGet, resource: machineConfigs, name: name})
}

// checkName matters most for an empty name, with which a request means every config.
func checkName(name string) error {
	if strings.Trim(name, ".") == "" || strings.ContainsAny(name, "/%") {
		return fmt.Errorf("cluster: %q is not the name of a MachineConfig", name)
	}
	return nil
}
