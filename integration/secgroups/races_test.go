package secgroups_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
)

const racers = 4

// race runs f once for each racer, and holds back their first writes until all
// have read. A Client keeps no state, so these race as separate processes would.
func race(e *cases.Env, f func(i int) error) (failures []error) {
	var mu sync.Mutex
	writers, start := 0, make(chan struct{})
	release := sync.OnceFunc(func() { close(start) })
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method != http.MethodGet {
			mu.Lock()
			if writers++; writers == racers {
				release()
			}
			mu.Unlock()
			<-start
		}
		forward.ServeHTTP(w, r)
	})
	var all sync.WaitGroup
	for i := range racers {
		all.Go(func() {
			err := f(i)
			release() // a racer that failed early must not hold up the others
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures = append(failures, err)
			}
		})
	}
	all.Wait()
	return failures
}

func TestRaceToCreateAGroup(t *testing.T) {
	t.Parallel()
	e := cases.NewEnv(t, full.newCloud)
	for round := range 3 {
		g := sshGroup(fmt.Sprint("g", round))
		if failures := race(e, func(int) error { _, err := e.Client.Ensure(t.Context(), g); return err }); failures != nil {
			t.Logf("racers may fail: %v", errors.Join(failures...))
		}
		e.Ensure(g)
		e.Same("rules", e.Group(g.Name).Lines("ingress"), "IPv4 tcp 22 22 192.0.2.0/24")
		e.Settled(g)
	}
}

func TestRaceToAddAndPruneRules(t *testing.T) {
	t.Parallel()
	e := cases.NewEnv(t, full.newCloud)
	e.AddGroup("g")
	// Each round replaces the last one's rule, and whatever copies its race left.
	for port := 1; port <= 3; port++ {
		g := secgroups.Group{Name: "g", Rules: []secgroups.Rule{secgroups.TCP(office, port, port)}, Prune: true}
		if failures := race(e, func(int) error { _, err := e.Client.Ensure(t.Context(), g); return err }); failures != nil {
			t.Error(errors.Join(failures...))
		}
		lines := e.Group("g").Lines("ingress")
		t.Logf("the race left %d copies", len(lines))
		want := fmt.Sprintf("IPv4 tcp %d %[1]d 192.0.2.0/24", port)
		e.Same("rules after the race", slices.Compact(lines), want)
		if port == 3 {
			race(e, func(int) error { _, err := e.Client.Ensure(t.Context(), g); return err })
			e.Same("rules after a race to remove the copies", e.Group("g").Lines("ingress"), want)
			e.Settled(g)
		}
	}
}

func TestRaceToAttach(t *testing.T) {
	t.Parallel()
	e := cases.NewEnv(t, full.newCloud)
	var ids []string
	for i := range racers {
		ids = append(ids, e.AddGroup(fmt.Sprint(i)))
	}
	port := e.AddPort("vm", cases.Fields{"security_groups": []string{}})
	attach := func(i int) error {
		_, err := e.Client.Attach(t.Context(), secgroups.Attachment{ServerID: "vm", GroupIDs: ids[i : i+1]})
		return err
	}
	if failures := race(e, attach); failures != nil {
		t.Error(errors.Join(failures...))
	}
	e.Same("groups", e.PortGroups(port), ids...)
}
