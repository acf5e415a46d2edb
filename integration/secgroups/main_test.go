package secgroups_test

import (
	"sync"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/neutron"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
)

// A shared server starts when a test first needs it, and stops in TestMain.
type shared struct {
	options neutron.Options
	once    sync.Once
	server  *neutron.Server
	err     error
}

var (
	plain = &shared{}
	full  = &shared{options: neutron.Options{Keystone: true, Workers: 3, PageLimit: 3}}
)

func TestMain(m *testing.M) {
	m.Run()
	for _, s := range []*shared{plain, full} {
		if s.server != nil {
			s.server.Close()
		}
	}
}

func (s *shared) get(tb testing.TB) *neutron.Server {
	tb.Helper()
	s.once.Do(func() { s.server, s.err = neutron.Launch(s.options) })
	if s.err != nil {
		tb.Fatal(s.err)
	}
	return s.server
}

func (s *shared) newCloud(t *testing.T) cases.Cloud {
	p := s.get(t).NewProject(t)
	c := cases.Cloud{Network: p.Network, Admin: p.Network, ProjectID: p.ID, NetworkID: p.NetworkID, Paged: s.options.PageLimit > 0}
	if s.options.Keystone {
		c.Admin = s.server.Login(t, "admin").Network
	}
	c.FloatingIP = func(tb testing.TB, portID string) string { return p.FloatingIP(tb, c.Admin, portID) }
	return c
}

func TestCasesAsAdmin(t *testing.T) {
	t.Parallel()
	cases.Run(t, plain.newCloud)
}

// These are the cases in which policy, pages or MariaDB's collation play a part.
func TestCasesAsMemberWithPageLimit(t *testing.T) {
	t.Parallel()
	cases.Run(t, full.newCloud, "every kind of rule", "request counts", "prune comes last", "by ID, stateless, tagged",
		"exact names", "other projects", "delete", "rule quota", "attach and detach", "hand-built client", "report: no bastion, so no SSH",
		"check by address or port", "shared with the project", "refused beforehand", "check unknown", "remove listed rules and tags")
}
