package gitclone_test

import (
	"testing"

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
