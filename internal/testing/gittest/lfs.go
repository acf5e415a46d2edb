package gittest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// lfsToken is what the server hands out, and wants back, for each transfer.
const lfsToken = "Bearer lfs-token"

type lfsLink struct {
	Href   string            `json:"href"`
	Header map[string]string `json:"header"`
}

// EnableLFS serves Git LFS. base is the URL at which the server is an HTTP handler.
func (s *Server) EnableLFS(base string) { s.lfsBase.Store(&base) }

func (s *Server) lfsLink(repo, rest string) lfsLink {
	href := *s.lfsBase.Load() + "/" + strings.Trim(repo, "/") + "/info/lfs" + rest

	return lfsLink{Href: href, Header: map[string]string{"Authorization": lfsToken}}
}

var (
	lfsCommand = regexp.MustCompile(`^git-lfs-authenticate '([^']*)' (?:download|upload)$`)
	lfsRoute   = regexp.MustCompile(`^(.*)/info/lfs/objects/(batch|[0-9a-f]{64})$`)
)

func (s *Server) serveLFS(w http.ResponseWriter, r *http.Request, name, oid string) {
	repo := s.find(name)
	if repo == nil {
		repo = s.find(strings.TrimSuffix(name, ".git"))
	}

	switch {
	case repo == nil:
		http.NotFound(w, r)
	case oid == "batch":
		s.serveBatch(w, r, name, repo)
	case r.Header.Get("Authorization") != lfsToken:
		http.Error(w, "wrong token", http.StatusUnauthorized)
	case r.Method == http.MethodPut:
		content, _ := io.ReadAll(r.Body)
		if sum := sha256.Sum256(content); hex.EncodeToString(sum[:]) != oid {
			http.Error(w, "wrong content", http.StatusUnprocessableEntity)
			return
		}
		repo.lfs.Store(oid, content)
	default:
		content, _ := repo.lfs.Load(oid)
		_, _ = w.Write(content.([]byte))
	}
}

func (s *Server) serveBatch(w http.ResponseWriter, r *http.Request, name string, repo *Repo) {
	var batch struct {
		Operation string           `json:"operation,omitempty"`
		Objects   []map[string]any `json:"objects"`
	}
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}

	for _, o := range batch.Objects {
		oid, _ := o["oid"].(string)
		_, stored := repo.lfs.Load(oid)

		if stored == (batch.Operation == "download") {
			o["actions"] = map[string]lfsLink{batch.Operation: s.lfsLink(name, "/objects/"+oid)}
		} else if !stored {
			o["error"] = map[string]any{"code": http.StatusNotFound, "message": "Not Found"}
		}
	}

	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch)
}
