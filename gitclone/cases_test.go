package gitclone_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
)

func TestCases(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]gittest.Options{
		"hosted": {AnyCommit: true, Filter: true},
		"Azure":  {Brownout: true, RequireMultiACK: true, OneCommand: true, Filter: true, Without: []string{"include-tag", "ofs-delta"}},
		"HTTPS":  {RequireMultiACK: true},

		"version 2":     {Version2: true, Filter: true},
		"HTTPS to JGit": {Version2: true, Filter: true, TipsOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, o)
			var repos sync.Map
			env := cases.Server{
				Config: s.config, Base: s.URL(""),
				Create: func(_ *testing.T, name string) *gittest.Repo {
					repo := s.Create(name)
					repos.Store(name, repo)
					return repo
				},
				Refuse: func(_ *testing.T, name, words string) func() int {
					repo, _ := repos.Load(name)
					repo.(*gittest.Repo).SetHook(func(string) error { return errors.New(words) })
					return repo.(*gittest.Repo).Pushes
				},
			}
			url, overHTTPS := serveTLS(t, s)
			env.Config.HTTP = overHTTPS.HTTP
			if strings.HasPrefix(name, "HTTPS") {
				env.Base, env.Config = url+"/", overHTTPS
			}
			if o.Version2 || o.OneCommand {
				s.EnableLFS(url)
				env.LFS = true
			}
			cases.Run(t, env)
		})
	}
}
