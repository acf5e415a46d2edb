package cases

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/latchkey/latchkey/secgroups"
)

// A cut says what happens when the connection goes.
type cut struct {
	name      string
	delivered bool // Neutron carried the request out, and half of its reply arrives
	fatal     bool // the caller gives up
}

func cutAtEachRequest(e *Env) {
	// The first pass cuts nothing, and counts the requests.
	for n := range runWithCut(e, 0, cut{}) {
		for _, c := range []cut{{"request lost", false, false}, {"reply lost", true, false}, {"caller gone", true, true}} {
			e.Run(fmt.Sprintf("%s at %d", c.name, n+1), func(t *testing.T) {
				t.Parallel()
				runWithCut(NewEnv(t, e.newCloud), n+1, c)
			})
		}
	}
}

// runWithCut widens SSH access and moves it to another of a port's groups, and
// attaches a new group. It returns how many requests that took.
func runWithCut(e *Env, at int, c cut) int {
	from, to := e.AddGroup("from"), e.AddGroup("to")
	e.AddRule(from, TCP(22, "192.0.2.0/24"))
	port := e.AddPort("vm", Fields{"security_groups": []string{from, to}})
	groups := []secgroups.Group{e.pruned("from"), e.pruned("to", "tcp 22 from 192.0.0.0/16"), e.pruned("new")}
	run := func(ctx context.Context) (secgroups.Changes, error) {
		done, err := e.Client.Ensure(ctx, groups...)
		if err != nil {
			return done, err
		}
		attached, err := e.Client.Attach(ctx, secgroups.Attachment{ServerID: "vm", GroupNames: []string{"new"}})
		done.List = append(done.List, attached.List...)
		return done, err
	}

	ctx, cancel := context.WithCancel(e.Context())
	defer cancel()
	var wasCut atomic.Bool
	e.Proxy.Intercept(func(n int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if n != at {
			forward.ServeHTTP(w, r)
			return
		}
		wasCut.Store(true)
		reply := httptest.NewRecorder()
		if c.delivered {
			forward.ServeHTTP(reply, r)
		}
		if c.fatal {
			cancel()
		} else if reply.Body.Len() > 0 {
			w.WriteHeader(reply.Code)
			_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2]) // the cut follows either way
			_ = http.NewResponseController(w).Flush()
		}
		HangUp()
	})
	done, err := run(ctx)
	requests := len(e.Proxy.Requests())
	if wasCut.Load() != (at > 0) {
		e.Fatalf("request %d never came: %v", at, e.Proxy.Requests())
	}

	if c.fatal {
		Is(e, err, context.Canceled)
		rules, attached := append(e.Group("from").Lines("ingress"), e.Group("to").Lines("ingress")...), e.PortGroups(port)
		if len(rules) == 0 || !slices.Contains(attached, from) || !slices.Contains(attached, to) {
			e.Fatalf("SSH is lost: the rules are %v, and the port has %v", rules, attached)
		}
		e.Must(run(e.Context()))
	} else {
		e.Prints(e.Must(done, err), "+ group new", "+ to: ingress tcp 22 from 192.0.0.0/16", "- from: ingress "+ssh, "+ port "+port+": group new")
		if done.List[0].GroupID == "" || done.List[1].RuleID == "" {
			e.Errorf("the changes lack IDs: %#v", done.List)
		}
		if writes := e.Proxy.Writes(); c.delivered && len(writes) != 4 {
			e.Errorf("a write that had happened was sent again: %v", writes)
		}
	}
	e.Same("from", e.Group("from").Lines("ingress"))
	e.Same("to", e.Group("to").Lines("ingress"), "IPv4 tcp 22 22 192.0.0.0/16")
	e.Same("the port's groups", e.PortGroups(port), from, to, e.Group("new").ID)
	return requests
}
