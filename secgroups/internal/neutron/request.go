package neutron

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/stall"
)

const (
	maxReplyBytes   = 32 << 20
	maxReplyObjects = 100_000
	// maxLogins allows for a login that is shared: it may end with another
	// call's context, or hand over a token that has since expired too.
	maxLogins = 2
)

// everyStatus keeps gophercloud from reading error replies, which it does without a bound.
var everyStatus = func() (codes []int) {
	for code := 100; code < 1000; code++ {
		codes = append(codes, code)
	}
	return codes
}()

type request struct {
	method  string
	path    string // escaped, and relative to /v2.0/
	query   url.Values
	body    any // for json.Marshal
	ifMatch string
}

func itemPath(collection, id string) string { return collection + "/" + url.PathEscape(id) }

// do sends r and returns the body of its reply. It repeats a read that fails
// in passing, but a write only if it was certainly not carried out: after any
// other failure the caller has to read before it writes again.
func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	retry := c.Backoff()
	for logins := 0; ; {
		token := c.network.Token()
		start := time.Now()
		body, err := c.send(ctx, r, token)
		c.log.DebugContext(ctx, "secgroups: request", "method", r.method, "url", c.Endpoint()+r.path,
			"bytes", len(body), "took", time.Since(start), "error", err)
		switch status := Refused(err).StatusCode; {
		case status == http.StatusUnauthorized && logins < maxLogins && c.network.ReauthFunc != nil:
			logins++
			c.log.InfoContext(ctx, "secgroups: logging in again", "cause", err)
			err := c.logInAgain(ctx, token)
			othersContext := ctx.Err() == nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded))
			if err != nil && (!othersContext || logins == maxLogins) {
				return nil, fmt.Errorf("logging in again: %w", err)
			}
		case status == http.StatusTooManyRequests, r.method == http.MethodGet && Unsure(err):
			if err := retry.Wait(ctx, err); err != nil {
				return nil, err
			}
		default:
			return body, err
		}
	}
}

// logInAgain bounds the login of a caller's own gophercloud client too.
func (c *Client) logInAgain(ctx context.Context, expiredToken string) error {
	ctx, watch := stall.Start(ctx)
	defer watch.Stop()

	if err := c.network.Reauthenticate(ctx, expiredToken); err != nil {
		return watch.Fail(err)
	}

	return nil
}

func (c *Client) send(ctx context.Context, r request, token string) ([]byte, error) {
	// A provider of our own leaves out the caller's retry hooks.
	once := *c.network
	once.ProviderClient = &gophercloud.ProviderClient{
		TokenID: token, HTTPClient: c.network.HTTPClient, UserAgent: c.network.UserAgent,
	}
	if once.HTTPClient.CheckRedirect == nil {
		once.HTTPClient.CheckRedirect = SameServer
	}

	address := c.base + r.path
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}

	options := &gophercloud.RequestOpts{JSONBody: r.body, OkCodes: everyStatus, KeepResponseBody: true}
	if r.ifMatch != "" {
		options.MoreHeaders = map[string]string{"If-Match": r.ifMatch}
	}

	ctx, watch := stall.Start(ctx)
	reply, err := once.Request(ctx, r.method, address, options)
	if err != nil {
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err // the URL can run to pages
		}
		return nil, lostError{fmt.Errorf("no reply from Neutron: %w", watch.Fail(err))}
	}

	reply.Body = watch.Body(reply.Body)
	defer reply.Body.Close()

	if reply.StatusCode >= http.StatusMultipleChoices {
		return nil, readRefusal(reply, token)
	}
	if reply.Request != nil && reply.Request.Method != r.method {
		return nil, fmt.Errorf("a redirect turned the %s into a %s; correct the network endpoint", r.method, reply.Request.Method)
	}

	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes+1))
	if err != nil {
		return nil, lostError{fmt.Errorf("the reply from Neutron broke off: %w", err)}
	}
	if err := new(budget).spend(body); err != nil {
		return nil, err
	}

	if bytes.HasPrefix(body, []byte("{")) && !json.Valid(body) {
		// Without a Content-Length, this is the only sign of a cut connection.
		return nil, lostError{errors.New("the reply from Neutron is not whole JSON")}
	}

	return body, nil
}

// A budget bounds replies before they are decoded, which multiplies their size.
type budget struct{ bytes, objects int }

func (b *budget) spend(body []byte) error {
	b.bytes += len(body)
	// Commas without colons are list items, which cost as much to decode as objects.
	count := func(c byte) int { return bytes.Count(body, []byte{c}) }
	b.objects += count('{') + max(0, count(',')-count(':'))
	if b.bytes > maxReplyBytes || b.objects > maxReplyObjects {
		return fmt.Errorf("the reply from Neutron is past the limit of %d MiB or %d objects", maxReplyBytes>>20, maxReplyObjects)
	}

	return nil
}

// An envelope is the outer object of a reply.
type envelope map[string]json.RawMessage

// member decodes the named member of a reply. A missing one is an error: to
// take it for an empty list would create every group a second time.
func member[T any](body []byte, name string) (value T, all envelope, err error) {
	if json.Unmarshal(body, &all) != nil || all[name] == nil || string(all[name]) == "null" {
		return value, nil, fmt.Errorf("the reply has no %q; is the endpoint Neutron's, ending in /v2.0/?", name)
	}
	if err := json.Unmarshal(all[name], &value); err != nil {
		return value, nil, fmt.Errorf("the reply's %q cannot be read: %w", name, err)
	}
	return value, all, nil
}

// fetch sends r and decodes the named member of its reply.
func fetch[T any](ctx context.Context, c *Client, r request, name string) (value T, err error) {
	body, err := c.do(ctx, r)
	if err == nil {
		value, _, err = member[T](body, name)
	}
	return value, err
}

// remove deletes an item, and reports whether Neutron found it. Neutron also
// answers "not found" for an item that the caller may see and not delete, so only
// reading back shows whether it is gone.
func (c *Client) remove(ctx context.Context, collection, id string) (bool, error) {
	_, err := c.do(ctx, request{method: http.MethodDelete, path: itemPath(collection, id)})
	// Any other 404 comes from a proxy or a policy, and the item may still be there.
	if kind := Refused(err).Type; kind == "SecurityGroupNotFound" || kind == "SecurityGroupRuleNotFound" {
		return false, nil
	}
	return err == nil, err
}
