package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/machineconfig"
)

const (
	apiPath        = "/apis/machineconfiguration.openshift.io/v1/"
	configsPath    = "machineconfigs"
	poolsPath      = "machineconfigpools"
	requestTimeout = 2 * time.Minute
	maxReply       = 64 << 20
	maxListing     = 512 << 20
	maxPages       = 250
	pageSize       = "40" // of the largest configs, this many still fit in one reply
	maxTries       = 30
)

// Options configures a Client.
type Options struct {
	// FieldManager is the name that the cluster records for our writes. Empty is "latchkey".
	FieldManager string
	// Release is the cluster's OpenShift version, as in [machineconfig.Options].
	// Set it for 4.19 and older, which merge differently in rare cases.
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
	base    string
	manager string
	release string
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
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "" {
		return nil, errors.New("cluster: the server must be a URL like https://api.example.com:6443, without credentials or a query")
	}
	if _, err := machineconfig.Merge(nil, machineconfig.Worker, machineconfig.Options{Release: o.Release}); err != nil {
		return nil, err
	}
	// Following a redirect turns a write into a GET, whose success would pass for the write's.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		do: direct.Do, base: strings.TrimRight(u.String(), "/") + apiPath,
		manager: cmp.Or(o.FieldManager, "latchkey"), release: o.Release,
		log: logs.Or(o.Logger).With("server", u.Host), turn: make(chan struct{}, 1),
	}, nil
}

type request struct {
	method, resource, name string
	query                  url.Values
	contentType            string
	body                   []byte
	dryRun                 bool
}

func (r request) String() string {
	return strings.TrimSpace(r.method + " " + r.resource + " " + r.name)
}

func (c *Client) send(ctx context.Context, r request) (body []byte, err error) {
	if c.do == nil {
		return nil, errNoClient
	}
	start, status := time.Now(), 0
	defer func() {
		c.log.DebugContext(ctx, "cluster: request", "request", r.String(), "dryRun", r.dryRun, "status", status,
			"sent", len(r.body), "received", len(body), "took", time.Since(start))
	}()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	target := c.base + r.resource
	if r.name != "" {
		target += "/" + url.PathEscape(r.name)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, fmt.Errorf("cluster: %s: %w", r, err)
	}
	query := url.Values{}
	maps.Copy(query, r.query)
	if r.method != http.MethodGet && r.method != http.MethodDelete {
		query.Set("fieldManager", c.manager)
		if r.dryRun {
			query.Set("dryRun", "All")
		}
	}
	req.URL.RawQuery = query.Encode()
	req.Header.Set("Accept", "application/json")
	if r.body != nil {
		req.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
	}
	reply, err := c.do(req)
	if err != nil {
		return nil, &transportError{r.String(), err}
	}
	defer reply.Body.Close()
	if status = reply.StatusCode; status/100 != 2 {
		return nil, statusError(r, reply)
	}
	if reply.ContentLength <= maxReply {
		body, err = io.ReadAll(io.LimitReader(reply.Body, maxReply+1))
	}
	if err != nil {
		return nil, &transportError{r.String(), err}
	}
	if reply.ContentLength > maxReply || len(body) > maxReply {
		return nil, fmt.Errorf("cluster: %s: the reply is over 64 MiB: %w", r, machineconfig.ErrTooLarge)
	}
	return body, nil
}

// config sends a request whose reply is one MachineConfig.
func (c *Client) config(ctx context.Context, r request) (*machineconfig.MachineConfig, error) {
	body, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	configs, err := machineconfig.Parse(body)
	if err != nil || len(configs) != 1 {
		return nil, notAPI(r)
	}
	return configs[0], nil
}

func notAPI(r request) error {
	return fmt.Errorf("cluster: %s: the reply is not what an API server sends; check the URL", r)
}

func (c *Client) list(ctx context.Context, resource, kind string, read func(page []byte) error) error {
	r := request{method: http.MethodGet, resource: resource, query: url.Values{"limit": {pageSize}}}
	size := 0
	for range maxPages {
		body, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		var page struct {
			Kind     string
			Metadata struct{ Continue string }
		}
		// Any other reply must not pass for a cluster without keys.
		if json.Unmarshal(body, &page) != nil || page.Kind != kind+"List" {
			return notAPI(r)
		}
		if size += len(body); size > maxListing {
			break
		}
		if err := read(body); err != nil {
			return fmt.Errorf("cluster: %s: %w", r, err)
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		if page.Metadata.Continue == r.query.Get("continue") {
			break
		}
		r.query.Set("continue", page.Metadata.Continue)
	}
	return fmt.Errorf("cluster: %s: the listing does not end: %w", r, machineconfig.ErrTooLarge)
}

// List is all of the cluster's MachineConfigs, the operator's rendered ones too.
func (c *Client) List(ctx context.Context) ([]*machineconfig.MachineConfig, error) {
	var configs []*machineconfig.MachineConfig
	err := c.list(ctx, configsPath, "MachineConfig", func(page []byte) error {
		more, err := machineconfig.Parse(page)
		configs = append(configs, more...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return configs, nil
}

// Get is one MachineConfig. If there is none, the error matches [ErrNotFound].
func (c *Client) Get(ctx context.Context, name string) (*machineconfig.MachineConfig, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	return c.config(ctx, request{method: http.MethodGet, resource: configsPath, name: name})
}

// checkName matters most for an empty name, with which a request means every config.
func checkName(name string) error {
	if strings.Trim(name, ".") == "" || strings.ContainsAny(name, "/%") {
		return fmt.Errorf("cluster: %q is not the name of a MachineConfig", name)
	}
	return nil
}
