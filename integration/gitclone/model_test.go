package gitclone_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
)

var modelSeeds = flag.Int("model-seeds", 6, "how many random histories TestBesideGitInOneClone tries")

// A model has two clones of one server. In ours, gitclone and git take turns and overlap.
// In theirs, git alone does the same steps.
type model struct {
	site
	random       *rand.Rand
	clone        *git.Repository
	ours, theirs string
	shallow      bool
	serial       int
	commits      []plumbing.Hash
}

func TestBesideGitInOneClone(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*modelSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{site: newSite(t, seed%2 == 1), random: rand.New(rand.NewPCG(seed, 0)), shallow: seed%3 == 2}
			m.commits = append(m.commits, m.repo.Write("main", "first", "first"))
			m.changeServer()

			m.clone, m.ours = m.site.clone(gitclone.CloneOptions{})
			m.theirs = t.TempDir()
			m.git(m.theirs, "clone", "-q", m.remote.String(), ".")

			steps := []func(){m.changeServer, m.changeServer, m.runGit, m.fetch, m.overlap, m.overlap}
			for range 25 {
				steps[m.random.IntN(len(steps))]()
				m.compare()
				if t.Failed() {
					return
				}
			}
		})
	}
}

func (m *model) name(prefix string) string {
	m.serial++
	return prefix + strconv.Itoa(m.serial)
}

func (m *model) changeServer() {
	for range 1 + m.random.IntN(4) {
		branch := []string{"main", "a", "b", "team/c"}[m.random.IntN(4)]
		ref := plumbing.NewBranchReferenceName(branch)
		earlier := m.commits[m.random.IntN(len(m.commits))]

		switch action := m.random.IntN(10); {
		case action == 0 && branch != "main":
			m.Log("the server deletes", branch)
			m.repo.SetRef(ref, plumbing.ZeroHash)
		case action == 1 && !m.repo.Tip(branch).IsZero():
			m.Log("the server tags", branch)
			m.repo.Tag(m.name("v"), m.repo.Tip(branch))
		case action == 2:
			m.Log("the server gets a burst of branches")
			for i := range 70 { // enough for packed-refs
				m.repo.SetRef(plumbing.NewBranchReferenceName(fmt.Sprint("many/", i)), earlier)
			}
		case action == 3, m.repo.Tip(branch).IsZero():
			m.Log("the server resets", branch)
			m.repo.SetRef(ref, earlier)
		default:
			m.Log("the server commits to", branch)
			content := strings.Repeat("the base of a delta\n", 100) + m.name("")
			m.commits = append(m.commits, m.repo.Write(branch, fmt.Sprint("dir/", m.random.IntN(3)), content))
		}
	}
}

func (m *model) both(args ...string) {
	m.Log("git", args)
	m.git(m.ours, args...)
	m.git(m.theirs, args...)
}

func (m *model) runGit() {
	switch m.random.IntN(6) {
	case 0:
		m.both("gc", "-q", "--prune=now")
	case 1:
		m.both("pack-refs", "--all")
	case 2:
		m.both("tag", m.name("local"))
	case 3:
		// The dates are fixed, so that both clones make the same commit.
		message := m.name("Local ")
		for _, dir := range []string{m.ours, m.theirs} {
			commit := gitserver.Command(dir, "commit", "-q", "--allow-empty", "-m", message)
			commit.Env = append(commit.Env, "GIT_AUTHOR_DATE=1800000000 +0000", "GIT_COMMITTER_DATE=1800000000 +0000")
			check(m.T, commit.Run())
		}
	default:
		m.both(m.randomFetch().args...)
	}
}

// A modelFetch is one fetch, for gitclone and for git.
type modelFetch struct {
	options gitclone.FetchOptions
	args    []string
}

func (m *model) randomFetch() modelFetch {
	f := modelFetch{args: []string{"fetch", "-q"}}
	if m.random.IntN(2) == 0 {
		f.options.Prune = true
		f.args = append(f.args, "--prune")
	}
	if m.shallow && m.random.IntN(2) == 0 {
		f.options.Depth = 1 + m.random.IntN(3)
		f.args = append(f.args, fmt.Sprint("--depth=", f.options.Depth))
	}

	return f
}

func (m *model) ourFetch(o gitclone.FetchOptions) {
	m.Logf("gitclone fetches with %+v", o)
	_, err := m.remote.Fetch(bounded(m.T), m.clone, o)
	check(m.T, err)
}

func (m *model) fetch() {
	f := m.randomFetch()
	m.ourFetch(f.options)
	m.git(m.theirs, f.args...)

	if f.options.Depth == 1 {
		m.want(m.ours, "1", "rev-list", "--count", "origin/main")
	}
}

// overlap lets the server and git move on while our download is held up.
func (m *model) overlap() {
	m.changeServer()
	f := m.randomFetch()
	m.git(m.theirs, f.args...)

	var before, after map[string]string
	m.link.meanwhile = func() {
		before = m.refs(m.ours)
		m.changeServer()
		m.runGit()
		m.runGit()
		after = m.refs(m.ours)
	}
	m.ourFetch(f.options)
	m.link.meanwhile = nil
	fsck(m.T, m.ours)

	// What git wrote meanwhile is newer than our first list, and stays unless the server has moved on.
	now, onServer := m.refs(m.ours), m.refs(m.path)
	for name, hash := range after {
		newest := onServer[strings.Replace(name, "refs/remotes/origin/", "refs/heads/", 1)]
		if hash != before[name] && now[name] != hash && now[name] != newest {
			m.Errorf("%s went from git's %s to %s", name, hash, now[name])
		}
	}

	// Which of the two saw a deleted branch is a matter of timing.
	m.ourFetch(gitclone.FetchOptions{Prune: true})
	m.git(m.theirs, "fetch", "-q", "--prune")
}

func (m *model) refs(dir string) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(m.git(dir, "for-each-ref", "--format=%(refname) %(objectname)")) {
		name, hash, _ := strings.Cut(strings.TrimSpace(line), " ")
		refs[name] = hash
	}

	return refs
}

func (m *model) compare() {
	fsck(m.T, m.ours)
	if left := leftovers(m.ours); left != nil {
		m.Errorf("left behind: %v", left)
	}

	// git follows a tag to any commit that it still holds, reachable or not. So the server's
	// tags are compared only where they lead into a branch.
	refs := []string{"for-each-ref", "refs/heads", "refs/remotes", "refs/tags/local*"}
	m.want(m.ours, m.git(m.theirs, refs...), refs...)

	if !m.shallow {
		tags := []string{"tag", "--merged", "origin/main"}
		m.want(m.ours, m.git(m.theirs, tags...), tags...)
		history := []string{"rev-list", "--count", "--branches", "--remotes"}
		m.want(m.ours, m.git(m.theirs, history...), history...)
	}
}
