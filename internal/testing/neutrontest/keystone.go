package neutrontest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// CloudName is the entry in CloudsYAML.
const CloudName = "stand-in"

// AuthURL is where to log in.
func (s *Server) AuthURL() string { return s.URL + "/v3" }

// CloudsYAML returns a clouds.yaml with one entry, CloudName.
func (s *Server) CloudsYAML() []byte {
	return fmt.Appendf(nil, `clouds:
  %s:
    region_name: RegionOne
    auth:
      auth_url: %s
      username: %s
      password: %s
      project_name: %s
      user_domain_name: Default
      project_domain_name: Default
`, CloudName, s.AuthURL(), Username, Password, ProjectName)
}

// ExpireTokens makes every token issued so far get a 401.
func (s *Server) ExpireTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.tokens)
}

func unauthorized() *reply {
	return wrapped(http.StatusUnauthorized, "error", map[string]string{"message": "The request you have made requires authentication."})
}

// A keystoneName is a user or a project, by ID or by name and domain.
type keystoneName struct {
	ID, Name, Password string
	Domain             struct{ ID, Name string }
}

func (n keystoneName) is(id, name string) bool {
	return n.ID == id || n.Name == name && (n.Domain.ID == "default" || n.Domain.Name == "Default")
}

func (s *Server) login(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Auth struct {
			Identity struct{ Password struct{ User keystoneName } }
			Scope    struct{ Project keystoneName }
		}
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	user := body.Auth.Identity.Password.User
	if err != nil || !user.is(Username, Username) || user.Password != Password || !body.Auth.Scope.Project.is(ProjectID, ProjectName) {
		send(w, unauthorized())
		return
	}
	token := rand.Text()
	s.mu.Lock()
	s.tokens[token] = true
	s.mu.Unlock()
	w.Header().Set("X-Subject-Token", token)
	send(w, wrapped(http.StatusCreated, "token", json.RawMessage(fmt.Sprintf(`{
		"expires_at": %q, "project": {"id": %q, "name": %q},
		"catalog": [{"type": "network", "name": "neutron", "endpoints": [
			{"interface": "public", "region": "RegionOne", "region_id": "RegionOne", "url": %q}]}]}`,
		time.Now().Add(time.Hour).UTC().Format(time.RFC3339), ProjectID, ProjectName, s.URL))))
}
