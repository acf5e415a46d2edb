package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/latchkey/latchkey/internal/stall"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

const (
	maxReply   = 64 << 20
	maxListing = 512 << 20
	maxPages   = 250
	pageSize   = "40" // of the largest configs, this many still fit in one reply
)

// A resource is a cluster-wide collection of the Kubernetes API.
type resource struct {
	apiVersion, plural, kind string
}

var (
	machineConfigs        = resource{manifest.APIVersion, "machineconfigs", manifest.Kind}
	machineConfigPools    = resource{manifest.APIVersion, "machineconfigpools", "MachineConfigPool"}
	machineOSConfigs      = resource{manifest.APIVersion, "machineosconfigs", "MachineOSConfig"}
	machineOSConfigsAlpha = resource{manifest.APIVersion + "alpha1", "machineosconfigs", "MachineOSConfig"}
	machineConfigurations = resource{"operator.openshift.io/v1", "machineconfigurations", "MachineConfiguration"}
)

type request struct {
	method   string
	resource resource
	name     string
	query    url.Values
	body     []byte // JSON
	dryRun   bool   // for the log; the query or the body asks for it
}

func (r request) String() string {
	return strings.TrimSpace(r.method + " " + r.resource.plural + " " + r.name)
}

func (r request) path() string {
	path := "/apis/" + r.resource.apiVersion + "/" + r.resource.plural
	if r.name != "" {
		path += "/" + url.PathEscape(r.name)
	}
	return path
}

// send returns the body of a successful reply.
func (c *Client) send(ctx context.Context, r request) (body []byte, err error) {
	if c.do == nil {
		return nil, errNoClient
	}

	start := time.Now()
	status := 0
	defer func() {
		c.log.DebugContext(ctx, "cluster: request", "request", r.String(), "dryRun", r.dryRun, "status", status,
			"sent", len(r.body), "received", len(body), "took", time.Since(start))
	}()

	var triedToConnect atomic.Bool
	trace := &httptrace.ClientTrace{GetConn: func(string) { triedToConnect.Store(true) }}

	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), r.method, c.server+r.path(), bytes.NewReader(r.body))
	if err != nil {
		return nil, fmt.Errorf("cluster: %s: %w", r, err)
	}

	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Accept", "application/json")
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}

	reply, err := stall.Do(c.do, req)
	if err != nil {
		return nil, &transportError{request: r.String(), cause: err, triedToConnect: triedToConnect.Load()}
	}
	defer reply.Body.Close()

	status = reply.StatusCode
	if status/100 != 2 {
		return nil, newStatusError(r, reply)
	}

	return readReply(r, reply)
}

func readReply(r request, reply *http.Response) ([]byte, error) {
	tooLarge := func() error {
		return fmt.Errorf("cluster: %s: the reply is over 64 MiB: %w", r, machineconfig.ErrTooLarge)
	}

	if reply.ContentLength > maxReply {
		return nil, tooLarge()
	}

	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply+1))
	if err != nil {
		return nil, &transportError{request: r.String(), cause: err, triedToConnect: true}
	}
	if len(body) > maxReply {
		return nil, tooLarge()
	}

	return body, nil
}

// sendForConfig sends a request whose reply is one MachineConfig.
func (c *Client) sendForConfig(ctx context.Context, r request) (*tree.Node, error) {
	body, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}

	file, readErr := manifest.ReadFile(body)
	if readErr != nil || len(file.Configs) != 1 {
		return nil, notAPIServerError(r)
	}

	return file.Configs[0], nil
}

// store writes config in the place of live, or creates it if live is nil. It fails
// with errRaced if the cluster no longer has that version, so that nothing is written
// over a state that the caller has not checked.
func (c *Client) store(ctx context.Context, live, config *tree.Node, manager string, dryRun bool) (*tree.Node, error) {
	name := manifest.Name(config)
	r := request{method: http.MethodPost, resource: machineConfigs, query: url.Values{"fieldManager": {manager}}, dryRun: dryRun}
	if dryRun {
		r.query.Set("dryRun", "All")
	}

	if live != nil {
		r.method = http.MethodPut
		r.name = name
		config = config.Set(tree.Str(manifest.ResourceVersion(live)), "metadata", "resourceVersion")
	}

	r.body = tree.JSON(config)

	stored, err := c.sendForConfig(ctx, r)
	if err != nil {
		return nil, err
	}
	if !manifest.SameSpec(stored, config) {
		return stored, fmt.Errorf("cluster: %s: its spec was %w on the way in; check the cluster's admission webhooks", name, ErrConflict)
	}

	return stored, nil
}

// list calls read with each page of a resource's objects.
func (c *Client) list(ctx context.Context, what resource, read func(page []byte) error) error {
	r := request{method: http.MethodGet, resource: what, query: url.Values{"limit": {pageSize}}}
	size := 0

	for range maxPages {
		body, err := c.send(ctx, r)
		if err != nil {
			return err
		}

		// Any other reply must not pass for a cluster without keys.
		var page struct {
			Kind     string
			Metadata struct{ Continue string }
		}
		if json.Unmarshal(body, &page) != nil || page.Kind != what.kind+"List" {
			return notAPIServerError(r)
		}

		size += len(body)
		if size > maxListing {
			break
		}
		if err := read(body); err != nil {
			return fmt.Errorf("cluster: %s: %w", r, err)
		}

		next := page.Metadata.Continue
		if next == "" {
			return nil
		}
		if next == r.query.Get("continue") {
			break
		}

		r.query.Set("continue", next)
	}

	return fmt.Errorf("cluster: %s: the listing does not end: %w", r, machineconfig.ErrTooLarge)
}

// listAs decodes all of a resource's objects.
func listAs[T any](ctx context.Context, c *Client, what resource) ([]T, error) {
	var items []T
	err := c.list(ctx, what, func(page []byte) error {
		var list struct{ Items []T }
		if json.Unmarshal(page, &list) != nil {
			return fmt.Errorf("a %s has a field of the wrong type", what.kind)
		}

		items = append(items, list.Items...)
		return nil
	})
	return items, err
}

func notAPIServerError(r request) error {
	return fmt.Errorf("cluster: %s: the reply is not what an API server sends; check the URL", r)
}
