package gitea

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

type fields = map[string]any

// The empty Transport takes no proxy from the environment.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

func (s *Server) call(method, path string, body fields, result any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, s.URL+"/api/v1"+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.SetBasicAuth(User, Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("gitea: %s %s: %s: %s", method, path, response.Status, answer)
	case err != nil || result == nil:
		return err
	}
	return json.Unmarshal(answer, result)
}

// AddKey lets a key log in over SSH as User.
func (s *Server) AddKey(tb testing.TB, key ssh.PublicKey) {
	tb.Helper()
	line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	check(tb, s.call(http.MethodPost, "/user/keys", fields{"title": rand.Text(), "key": line}, nil))
}

// Token returns a new access token that reads and writes User's repositories.
func (s *Server) Token(tb testing.TB) string {
	tb.Helper()
	var token struct{ SHA1 string }
	check(tb, s.call(http.MethodPost, "/users/"+User+"/tokens", fields{"name": rand.Text(), "scopes": []string{"write:repository"}}, &token))
	return token.SHA1
}

// Publish lets anyone read a repository.
func (r *Repository) Publish(tb testing.TB) {
	tb.Helper()
	check(tb, r.server.call(http.MethodPatch, r.path, fields{"private": false}, nil))
}

// Protect refuses every push to a branch. Gitea must have seen a push to the repository.
func (r *Repository) Protect(tb testing.TB, branch string) {
	tb.Helper()
	check(tb, r.server.call(http.MethodPost, r.path+"/branch_protections", fields{"rule_name": branch}, nil))
}
