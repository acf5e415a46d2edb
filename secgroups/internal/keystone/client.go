package keystone

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/latchkey/latchkey/internal/stall"
)

const maxReplyBytes = 8 << 20

// ErrRefused is Keystone's 401.
var ErrRefused = errors.New("the credentials were refused (401)")

// A Token is the result of a login. Its ID is a secret.
type Token struct {
	ID            string `json:"-"`
	Project, User Ref
	Catalog       []Service
}

// A Client holds what is needed to log in, and to log in again.
type Client struct {
	HTTP  *http.Client
	Log   *slog.Logger
	Login Login
}

// First logs in for the first time.
func (c *Client) First(ctx context.Context) (Token, error) {
	if c.Login.Method == ExistingToken && !c.Login.Scoped() {
		return c.unscopedToken(ctx)
	}

	return c.Again(ctx)
}

// Again makes a new token.
func (c *Client) Again(ctx context.Context) (Token, error) {
	body, err := json.Marshal(map[string]request{"auth": c.Login.request()})
	if err != nil {
		return Token{}, err
	}
	return c.send(ctx, http.MethodPost, body, http.Header{"Content-Type": {"application/json"}})
}

// unscopedToken serves a token that comes without a project. Keystone exchanges
// it for one in the user's default project, or in none.
func (c *Client) unscopedToken(ctx context.Context) (Token, error) {
	var exchanged Token
	if !c.Login.AsIs {
		exchanged, _ = c.Again(ctx) // what fails here fails below too, unless the token works as it is
	}

	own, err := c.send(ctx, http.MethodGet, nil, http.Header{"X-Auth-Token": {c.Login.Secret}, "X-Subject-Token": {c.Login.Secret}})
	own.ID = c.Login.Secret
	switch {
	case exchanged.Project.ID == "":
		return own, err
	case own.Project.ID != "" && own.Project.ID != exchanged.Project.ID:
		return Token{}, fmt.Errorf("the token is for project %q, and the openstack command would work in %q; set project_id or OS_PROJECT_ID",
			own.Project.ID, exchanged.Project.ID)
	}

	return exchanged, nil
}

func (c *Client) send(ctx context.Context, method string, body []byte, header http.Header) (Token, error) {
	address, err := TokensURL(c.Login.URL)
	if err != nil {
		return Token{}, err
	}

	r, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return Token{}, err
	}

	r.Header = header
	r.Header.Set("Accept", "application/json")
	start := time.Now()
	reply, err := stall.Do(c.HTTP.Do, r)
	if err != nil {
		return Token{}, err
	}
	defer reply.Body.Close()

	c.Log.DebugContext(ctx, "secgroups: login", "url", r.URL.Redacted(), "method", c.Login.Method, "status", reply.StatusCode, "took", time.Since(start))

	// Keystone's message is left out, as it may quote the request.
	switch status := reply.StatusCode; {
	case status == http.StatusUnauthorized && c.Login.Method == ApplicationCredential && c.Login.Scoped():
		return Token{}, fmt.Errorf("%w; an application credential brings its own project, so remove the project settings", ErrRefused)
	case status == http.StatusUnauthorized:
		return Token{}, fmt.Errorf("%w; check the user, secret, project and domains", ErrRefused)
	case status >= http.StatusMultipleChoices:
		return Token{}, fmt.Errorf("the identity service answered %d %s", status, http.StatusText(status))
	}

	data, err := io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxReplyBytes))
	if err != nil {
		return Token{}, fmt.Errorf("reading the identity service's reply: %w", err)
	}

	var parsed struct{ Token *Token }
	id := reply.Header.Get("X-Subject-Token")
	loginWithoutID := id == "" && method == http.MethodPost
	if json.Unmarshal(data, &parsed) != nil || parsed.Token == nil || loginWithoutID {
		return Token{}, errors.New("the reply holds no token; is the auth_url Keystone's?")
	}

	parsed.Token.ID = id
	return *parsed.Token, nil
}
