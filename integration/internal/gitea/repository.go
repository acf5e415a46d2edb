package gitea

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

// A Repository is one of User's. Its Repo reads and writes the folder behind Gitea's back.
type Repository struct {
	*gittest.Repo
	HTTP, SSH string // its URLs
	Dir       string // the bare repository

	server *Server
	path   string
}

// Create makes a private, empty repository on main. The name may end in ".git".
func (s *Server) Create(tb testing.TB, name string) *Repository {
	tb.Helper()
	name = strings.TrimSuffix(name, ".git")
	check(tb, s.call(http.MethodPost, "/user/repos", fields{"name": name, "private": true, "default_branch": "main"}, nil))
	r := &Repository{
		HTTP: s.URL + "/" + User + "/" + name + ".git", SSH: "ssh://git@" + s.SSHAddr + "/" + User + "/" + name + ".git",
		Dir: filepath.Join(s.dir, "repositories", User, strings.ToLower(name)+".git"), server: s, path: "/repos/" + User + "/" + name,
	}
	r.Repo = gittest.OpenRepo(func() storage.Storer {
		return owned{filesystem.NewStorage(osfs.New(r.Dir), cache.NewObjectLRUDefault()), r.Dir}
	})
	return r
}

// DropHooks removes Gitea's own hooks, each of which starts the whole program anew.
// Pushes are then several times faster, and Gitea applies no branch rule to them.
func (r *Repository) DropHooks(tb testing.TB) {
	tb.Helper()
	check(tb, os.RemoveAll(filepath.Join(r.Dir, "hooks")))
}

// Git runs git in the repository's folder and returns all that it printed.
func (r *Repository) Git(tb testing.TB, args ...string) string {
	tb.Helper()
	out := gitserver.Git(tb, r.Dir, append([]string{"--git-dir=."}, args...)...)
	check(tb, giveAway(r.Dir))
	return out
}

// owned leaves what the test writes in the hands of Gitea's user.
type owned struct {
	storage.Storer
	dir string
}

func (o owned) SetEncodedObject(object plumbing.EncodedObject) (plumbing.Hash, error) {
	hash, err := o.Storer.SetEncodedObject(object)
	return hash, errors.Join(err, giveAway(filepath.Join(o.dir, "objects", hash.String()[:2])))
}

func (o owned) SetReference(ref *plumbing.Reference) error {
	return errors.Join(o.Storer.SetReference(ref), giveAway(filepath.Join(o.dir, "refs")))
}

func giveAway(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = os.Lchown(path, nobody, nobody)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // git's locks and temporary files come and go
		}
		return err
	})
}
