package gitclone_test

import (
	"testing"
	"time"

	"github.com/go-git/go-git/v5"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
)

func TestASparseCloneUndoesNobodysWork(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, theirs, ours string
		refused            bool
	}{
		{"their change outside", "infra/z", "apps/a/new", true},
		{"their new file outside", "infra/new", "apps/a/new", true},
		{"their change inside", "apps/a/x", "apps/a/new", false},
		{"their new folder", "other/new", "apps/a/new", false},
		{"our own file outside", "apps/a/x", "infra/z", false},
		{"our folder removed", "apps/a/x", "", false},
	} {
		for _, where := range []string{"on disk", "in memory"} {
			t.Run(tc.name+" "+where, func(t *testing.T) {
				t.Parallel()
				s, ctx := start(t, gittest.Options{}), bounded(t)
				s.repo.Commit("main", map[string]gittest.File{"apps/a/x": {Content: "x"}, "apps/b/y": {Content: "y"}, "infra/z": {Content: "z"}})
				remote, o := s.open(t), gitclone.CloneOptions{Paths: []string{"./apps/a/"}, Depth: 1}
				repo := must(remote.CloneInMemory(ctx, o))
				if where == "on disk" {
					repo = must(remote.Clone(ctx, t.TempDir(), o))
				}
				tip := s.repo.Write("main", tc.theirs, "theirs")
				must(remote.Fetch(ctx, repo, gitclone.FetchOptions{Depth: 1}))
				worktree := must(repo.Worktree())
				check(t, worktree.Reset(&git.ResetOptions{Commit: tip, Mode: git.HardReset}))
				if tc.ours != "" {
					cases.CommitIn(repo, tc.ours, "ours")
				} else {
					must(worktree.Remove("apps/a/x"))
					cases.CommitIn(repo, "note", "ours")
				}
				if _, err := remote.Push(ctx, repo, gitclone.PushOptions{}); tc.refused {
					wantError(t, err, nil, "sparse clone", tc.theirs)
				} else {
					check(t, err)
				}
				if moved := s.repo.Tip("main") != tip; moved == tc.refused {
					t.Errorf("the branch has moved: %v", moved)
				}
				if files := s.repo.Files("main"); tc.ours != "" && files[tc.theirs].Content != "theirs" || files["apps/b/y"].Content != "y" {
					t.Errorf("the server has %v", files)
				}
			})
		}
	}
}

func TestTheSparseGuardUnderAnotherURL(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, gittest.Options{}), bounded(t)
	s.repo.Commit("main", map[string]gittest.File{"apps/x": {Content: "x"}, "infra/z": {Content: "z"}})
	repo := must(s.open(t).Clone(ctx, t.TempDir(), gitclone.CloneOptions{Paths: []string{"apps"}}))
	tip := s.repo.Write("main", "infra/z", "theirs")
	must(s.open(t).Fetch(ctx, repo, gitclone.FetchOptions{}))
	check(t, must(repo.Worktree()).Reset(&git.ResetOptions{Commit: tip, Mode: git.HardReset}))
	cases.CommitIn(repo, "apps/new", "ours")

	_, err := open(t, s.url+"/", s.config).Push(ctx, repo, gitclone.PushOptions{})
	wantError(t, err, nil, "sparse clone", "infra/z")
	if s.repo.Tip("main") != tip {
		t.Error("the branch has moved")
	}
}

func TestTheSparseGuardBlamesNoCommitOfTheServers(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]gittest.Options{"tips only": {}, "hosted": {Version2: true, Filter: true}} {
		s, ctx := start(t, o), bounded(t)
		s.repo.Commit("main", map[string]gittest.File{"apps/x": {Content: "x"}, "infra/z": {Content: "z"}})
		pinned := s.repo.Write("main", "infra/z", "theirs")
		repo := must(s.open(t).Clone(ctx, t.TempDir(), gitclone.CloneOptions{Ref: pinned.String(), Paths: []string{"apps"}}))

		// Now the server lists nothing that the clone has.
		s.repo.Write("main", "infra/z", "later")
		ours := cases.CommitIn(repo, "apps/new", "ours")
		_, err := s.open(t).Push(ctx, repo, gitclone.PushOptions{RefSpecs: []string{"HEAD:refs/heads/review"}})
		if err != nil || s.repo.Tip("review") != ours {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheSparseGuardIgnoresCommitDates(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, gittest.Options{}), bounded(t)
	s.repo.Commit("main", map[string]gittest.File{"apps/x": {Content: "x"}, "infra/z": {Content: "z"}})
	remote := s.open(t)
	must(remote.Commit(ctx, write("infra/z", "theirs")))
	repo := must(remote.Clone(ctx, t.TempDir(), gitclone.CloneOptions{Paths: []string{"apps"}}))

	backdated := write("infra/z", "from a slow clock")
	backdated.Author.When = time.Unix(1, 0)
	must(remote.Commit(ctx, backdated))
	must(remote.Fetch(ctx, repo, gitclone.FetchOptions{}))

	cases.CommitIn(repo, "apps/new", "ours")
	must(remote.Push(ctx, repo, gitclone.PushOptions{RefSpecs: []string{"main:review"}}))
}
