package comparison

import (
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/repository"
	"github.com/fluxcd/pkg/git/signature"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx"
)

var onMain = config{CheckoutStrategy: strategy{Branch: "main"}, ShallowClone: true}

func commit(c repository.Client, path, content string, options ...repository.CommitOption) (string, error) {
	return c.Commit(git.Commit{Author: git.Signature{Name: "Bot", Email: "bot@example.com"}, Message: "Update " + path + "\n"},
		append(options, repository.WithFiles(map[string]io.Reader{path: strings.NewReader(content)}))...)
}

// A run is one client's go at a story, on a repository of its own.
type run struct {
	*testing.T
	repository.Client
	origin folder
	url    string
	// What the story met with, to be compared:
	errs  []error
	notes []any
}

func (r *run) try(err error)        { r.errs = append(r.errs, err) }
func (r *run) note(facts ...any)    { r.notes = append(r.notes, facts...) }
func (r *run) clone(cfg config)     { must(r.Clone(r.Context(), r.url, cfg)) }
func (r *run) switchTo(name string) { check(r, r.SwitchBranch(r.Context(), name)) }
func (r *run) worktree() folder     { return folder{tb: r, dir: r.Path()} }

func (r *run) commit(path, content string, options ...repository.CommitOption) {
	same(r.T, "HEAD after Commit", must(commit(r, path, content, options...)), must(r.Head()))
}

func (r *run) push(cfg repository.PushConfig) { check(r, r.Push(r.Context(), cfg)) }

// hook installs a pre-receive hook.
func (r *run) hook(script string) {
	// A child process writes it, since a descriptor inherited by a parallel test's fork would make it busy.
	r.origin.write("hook", "#!/bin/sh\n"+script+"\n")
	check(r, exec.Command("install", "-D", filepath.Join(r.origin.dir, "hook"), filepath.Join(r.origin.dir, ".git/hooks/pre-receive")).Run())
}

// branches describes the server's history, less the times and hashes of commits.
func (r *run) branches() map[string]string {
	all := map[string]string{}
	for ref := range strings.FieldsSeq(r.origin.git("for-each-ref", "--format=%(refname)")) {
		all[ref] = r.origin.git("log", "--format=%T %an <%ae> %cn <%ce> %B", "--name-status", ref)
	}
	return all
}

func play(t *testing.T, s server, connect newClient, singleBranch bool, story func(*run)) *run {
	name := rand.Text()
	r := &run{T: t, Client: connect(t, s.auth, singleBranch), origin: s.create(t, name), url: s.base + name}
	r.origin.write(".gitignore", "*.tmp\n")
	r.origin.git("add", ".")
	r.origin.commit("1", "apps/a.yaml", "apps/b.yaml", "apps2/c.yaml", "README")
	r.origin.git("checkout", "-qb", "proposal")
	r.origin.commit("proposed", "apps/a.yaml", "apps2/c.yaml", "apps2/new.yaml", "NOTES")
	r.origin.git("checkout", "-q", "main")
	story(r)
	return r
}

type pushConfig = repository.PushConfig

var stories = map[string]func(*run){
	"an image update": func(r *run) {
		r.clone(onMain)
		r.note(must(r.IsClean()))
		r.worktree().write("apps/a.yaml", "2")
		r.worktree().write("ignored.tmp", "")
		check(r, os.Remove(filepath.Join(r.Path(), "apps/b.yaml")))
		r.note(must(r.IsClean()))
		r.commit("./new/folder/d.yaml", "d")
		r.note(must(r.IsClean()))
		r.push(pushConfig{})
		r.commit("apps/a.yaml", "3")
		r.push(pushConfig{})
	},
	"nothing to do": func(r *run) {
		r.clone(onMain)
		hash, err := commit(r, "README", "1")
		r.note(hash)
		r.try(err)
		r.try(r.Push(r.Context(), pushConfig{}))
		_, err = r.Clone(r.Context(), r.url, onMain)
		r.try(err)
	},
	"no clone yet": func(r *run) {
		_, commitErr := commit(r, "a", "")
		_, cleanErr := r.IsClean()
		_, headErr := r.Head()
		r.errs = []error{commitErr, cleanErr, headErr, r.Push(r.Context(), pushConfig{}), r.SwitchBranch(r.Context(), "b")}
	},
	"Init": func(r *run) {
		check(r, r.Init(r.Context(), r.url, "fresh"))
		check(r, r.Init(r.Context(), r.url, "ignored"))
		_, err := r.Head()
		r.try(err)
		r.commit("a", "a")
		r.push(pushConfig{})
	},
	"an empty repository": func(r *run) {
		r.origin.git("update-ref", "-d", "refs/heads/main")
		r.origin.git("update-ref", "-d", "refs/heads/proposal")
		r.clone(onMain)
		r.commit("a", "a")
		r.push(pushConfig{})
	},
	"a new branch, and back": func(r *run) {
		r.clone(onMain)
		r.switchTo("new")
		r.commit("apps/a.yaml", "2")
		r.push(pushConfig{})
		r.switchTo("main")
		r.note(must(r.Head()))
		r.worktree().write("README", "unsaved")
		r.try(r.SwitchBranch(r.Context(), "new"))
	},
	"the server's branch, with force": func(r *run) {
		r.clone(onMain)
		r.switchTo("proposal")
		r.note(must(r.Head()))
		r.commit("apps/b.yaml", "2")
		r.push(pushConfig{Force: true})
	},
	"a branch after a pinned commit": func(r *run) {
		r.clone(config{CheckoutStrategy: strategy{Commit: r.origin.git("rev-parse", "main")}})
		r.switchTo("proposal")
		r.note(must(r.Head()))
	},
	"a rival": func(r *run) {
		r.clone(config{CheckoutStrategy: strategy{Branch: "main"}})
		r.commit("apps/a.yaml", "2")
		r.origin.commit("rival", "README")
		r.try(r.Push(r.Context(), pushConfig{}))
	},
	"refspecs and options": func(r *run) {
		r.hook(`env | grep ^GIT_PUSH_OPTION_[0-9] | cut -d= -f2- | sort >options`)
		r.clone(onMain)
		r.commit("apps/a.yaml", "2")
		r.push(pushConfig{Refspecs: []string{"refs/heads/main:refs/for/main", ":refs/heads/proposal"}, Options: map[string]string{"topic": "a b", "merge_request.create": ""}})
		r.note(string(must(os.ReadFile(filepath.Join(r.origin.dir, ".git/options")))))
	},
	"a hook": func(r *run) {
		r.hook("exit 1")
		r.clone(onMain)
		r.commit("apps/a.yaml", "2")
		r.try(r.Push(r.Context(), pushConfig{}))
	},
	"an author without an email": func(r *run) {
		r.clone(onMain)
		for _, author := range []git.Signature{{Name: "Flux"}, {}} {
			r.worktree().write("apps/a.yaml", "by "+author.Name)
			_, err := r.Commit(git.Commit{Author: author, Message: "Add sync manifests"})
			r.note(err == nil, r.Push(r.Context(), pushConfig{}) == nil)
		}
	},
	"links": func(r *run) {
		check(r, os.Symlink("/opt/tool.conf", filepath.Join(r.origin.dir, "tool.conf")))
		r.origin.git("add", "tool.conf")
		r.origin.commit("2", "README")
		r.clone(onMain)
		r.note(must(r.IsClean()))
		check(r, os.Symlink("/opt/other.conf", filepath.Join(r.Path(), "other.conf")))
		r.commit("apps/a.yaml", "2")
		r.push(pushConfig{})
	},
	"a link after Init": func(r *run) {
		check(r, r.Init(r.Context(), r.url, "fresh"))
		check(r, os.Symlink("/opt/tool.conf", filepath.Join(r.Path(), "tool.conf")))
		r.commit("a", "a")
		r.push(pushConfig{})
	},
	"a signed commit": func(r *run) {
		key, keyFile, err := sshx.GenerateKey(sshx.Ed25519)
		check(r, err)
		r.clone(onMain)
		r.commit("apps/a.yaml", "2", repository.WithSigner(must(signature.NewSSHSigner(keyFile, nil))))
		r.push(pushConfig{})
		r.origin.write("signers", "bot@example.com "+string(ssh.MarshalAuthorizedKey(key.PublicKey())))
		r.origin.git("-c", "gpg.ssh.allowedSignersFile=signers", "verify-commit", "main")
	},
}

func TestWriting(t *testing.T) {
	t.Parallel()
	// Each transport goes with one setting of WithSingleBranch.
	for kind, s := range map[string]server{"one branch over SSH": serveSSH(t, t.TempDir()), "all over HTTPS": serveHTTPS(t, t.TempDir())} {
		for name, story := range stories {
			t.Run(name+", "+kind, func(t *testing.T) {
				t.Parallel()
				single := s.auth.Transport == git.SSH
				a, b := play(t, s, ours, single, story), play(t, s, theirs, single, story)
				for i := range a.errs {
					if sameKinds(t, a.errs[i], b.errs[i]); a.errs[i] == nil {
						t.Errorf("step %d should fail", i)
					}
				}
				same(t, "notes", a.notes, b.notes)
				same(t, "the server", a.branches(), b.branches())
				same(t, "files", files(a.Path()), files(b.Path()))
			})
		}
	}
}

// Here git is the judge, since go-git overlooks changes in a sparse clone.
func TestWritingInASparseClone(t *testing.T) {
	t.Parallel()
	play(t, serveSSH(t, t.TempDir()), ours, false, func(r *run) {
		cfg := onMain
		cfg.SparseCheckoutDirectories = []string{"./apps"}
		r.clone(cfg)
		r.switchTo("proposal")
		same(t, "files", files(r.Path()), map[string]string{"apps/a.yaml": "-rw------- proposed", "apps/b.yaml": "-rw------- 1"})
		same(t, "git status", r.worktree().git("status", "--porcelain"), "")
		for path, want := range map[string]string{"apps/b.yaml": "M", "apps/new.yaml": "A", "apps2/c.yaml": "M", "apps2/d.yaml": "A", "A": "A"} {
			r.commit(path, "2")
			r.push(pushConfig{})
			same(t, "the commit", r.origin.git("show", "--format=", "--name-status", "proposal"), want+"\t"+path)
			same(t, "clean", must(r.IsClean()), true)
		}
	})
}
