package secgroups_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
)

var sshGroup = secgroups.Group{Name: "g", Rules: []secgroups.Rule{secgroups.SSH(office)}, Prune: true}

// everyCall sets up a project in which each call has work to do.
func everyCall(e *cases.Env) map[string]func(context.Context) error {
	c, id := e.Client, e.AddGroup("g")
	e.AddGroup("idle")
	e.AddRule(id, cases.Fields{"remote_group_id": e.Group("default").ID})
	e.AddPort("vm", cases.Fields{"security_groups": []string{id}})
	on := func(name string) secgroups.Attachment {
		return secgroups.Attachment{ServerID: "vm", GroupNames: []string{name}}
	}
	return map[string]func(context.Context) error{
		"Plan": func(ctx context.Context) error { return second(c.Plan(ctx, sshGroup)) },
		"Ensure": func(ctx context.Context) error {
			return second(c.Ensure(ctx, sshGroup, secgroups.Group{Name: "new", Tags: []string{"t"}}))
		},
		"Read":   func(ctx context.Context) error { return second(c.Read(ctx, "g")) },
		"Delete": func(ctx context.Context) error { return second(c.Delete(ctx, secgroups.Group{Name: "idle"})) },
		"Attach": func(ctx context.Context) error { return second(c.Attach(ctx, on("idle"))) },
		"Detach": func(ctx context.Context) error { return second(c.Detach(ctx, on("g"))) },
		"Check": func(ctx context.Context) error {
			return second(c.Check(ctx, "vm", cases.Rules(e, "tcp 22 from 10.9.0.1")...))
		},
	}
}

func second[T any](_ T, err error) error { return err }

// From each of its requests on, every call meets a server that stalls or hangs
// up. Closing the proxy waits for its handlers, so a leaked connection hangs the test.
func TestStallsAndHangUps(t *testing.T) {
	t.Parallel()
	for name := range everyCall(newEnv(t)) {
		for _, fault := range []string{"stall", "stall midway", "hang up midway"} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				t.Parallel()
				for at := 1; failAt(t, name, fault, at); at++ {
					t.Logf("request %d", at)
				}
			})
		}
	}
}

func failAt(t *testing.T, name, fault string, at int) (reached bool) {
	e := newEnv(t)
	call := everyCall(e)[name]
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	e.Proxy.Intercept(func(n int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if n < at {
			forward.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		if fault != "stall" {
			fmt.Fprint(w, `{"security_groups": [`)
			w.(http.Flusher).Flush()
		}
		if fault != "hang up midway" {
			time.AfterFunc(2*time.Millisecond, cancel)
			<-r.Context().Done()
		}
		cases.HangUp()
	})
	err := call(ctx)
	if len(e.Proxy.Requests()) < at {
		if err != nil || at == 1 {
			t.Errorf("without a fault: %v after %v", err, e.Proxy.Requests())
		}
		return false
	}
	want := context.Canceled
	if fault == "hang up midway" {
		want = io.ErrUnexpectedEOF
	}
	cases.Is(t, err, want)
	e.Proxy.Intercept(nil)
	if err := call(t.Context()); err != nil {
		t.Errorf("rerun after request %d: %v", at, err)
	}
	return true
}

func TestDeadlineEndsAPause(t *testing.T) {
	e := newEnv(t)
	e.Proxy.Intercept(refuseFirst(100, "GET", http.StatusTooManyRequests, "50"))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := secgroups.New(networkAt(e.Proxy.URL), secgroups.Options{ProjectID: "p"}).Plan(ctx, sshGroup)
	cases.Is(t, err, context.DeadlineExceeded)
}

func refuseFirst(times int, method string, status int, retryAfter string) cases.Hook {
	left := make(chan struct{}, times)
	return func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == method && len(left) < times {
			left <- struct{}{}
			w.Header().Set("Retry-After", retryAfter)
			http.Error(w, "<html>busy</html>", status)
			return
		}
		forward.ServeHTTP(w, r)
	}
}

func TestRetryAfter(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		for _, method := range []string{"GET", "POST", "PUT", "DELETE"} {
			for _, after := range []string{"30", time.Now().Add(55 * time.Second).UTC().Format(http.TimeFormat)} {
				e := newEnv(t)
				var pauses []time.Duration
				e.Client.SkipPauses(func(d time.Duration) { pauses = append(pauses, d) })
				e.Proxy.Intercept(refuseFirst(2, method, status, after))
				g := sshGroup
				g.Tags, g.PruneEgress = []string{"t"}, true
				if done := e.Ensure(g); len(done.List) != 5 || len(pauses) != 2 || min(pauses[0], pauses[1]) < 10*time.Second {
					t.Errorf("%d to %s, retry after %s: paused %v and did:\n%v", status, method, after, pauses, done)
				}
			}
		}
	}
}

func TestRetriesEnd(t *testing.T) {
	for _, c := range []struct {
		method, after string
		status, tries int
	}{
		{"GET", "", 503, 8}, {"POST", "", 429, 8}, {"POST", "", 503, 8}, {"POST", "", 500, 4}, {"GET", "", 502, 4},
		{"GET", "3600", 429, 1}, {"GET", "99999999999999999999", 503, 1}, {"POST", "", 409, 1}, {"POST", "", 403, 1}, {"GET", "", 401, 1},
	} {
		e := newEnv(t)
		var pauses []time.Duration
		e.Client.SkipPauses(func(d time.Duration) { pauses = append(pauses, d) })
		e.Proxy.Intercept(refuseFirst(100, c.method, c.status, c.after))
		_, err := e.Client.Ensure(t.Context(), sshGroup)
		tries := strings.Count(strings.Join(e.Proxy.Requests(), " "), c.method)
		if cases.As[*secgroups.APIError](t, err).StatusCode != c.status || tries != c.tries {
			t.Errorf("%+v: %d tries, then %v", c, tries, err)
		}
		if len(pauses) == 7 && pauses[6] < 10*pauses[0] {
			t.Errorf("%+v: the pauses %v do not grow", c, pauses)
		}
	}
}

// A gateway's error does not say whether Neutron acted.
func TestWriteThatHappenedBehindAnError(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		e := newEnv(t)
		e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if r.Method == http.MethodGet {
				forward.ServeHTTP(w, r)
				return
			}
			forward.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(status)
		})
		e.Prints(e.Ensure(sshGroup), "+ group g", "+ g: ingress tcp 22 from 192.0.2.0/24")
		e.Prints(e.Must(e.Client.Delete(t.Context(), sshGroup)), "- group g")
		if writes := e.Proxy.Writes(); len(writes) != 3 {
			t.Errorf("sent %v, want each write once", writes)
		}
	}
}

func TestCallersRetryHookRepeatsNoWrite(t *testing.T) {
	e := newEnv(t)
	e.Network.RetryFunc = func(context.Context, string, string, *gophercloud.RequestOpts, error, uint) error { return nil }
	e.Proxy.Intercept(func(n int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if n == 2 {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			cases.HangUp()
		}
		forward.ServeHTTP(w, r)
	})
	e.Ensure(secgroups.Group{Name: "g"})
	e.Same("writes", e.Proxy.Writes(), "POST security-groups")
}

func TestFailedRemovalIsNeverTakenForDone(t *testing.T) {
	for cause, answer := range map[string]http.HandlerFunc{
		"404":      http.NotFound,
		"redirect": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) },
	} {
		e := newEnv(t)
		e.AddRule(e.AddGroup("g"), cases.TCP(23, "0.0.0.0/0"))
		e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if r.Method == http.MethodDelete {
				forward = answer
			}
			forward.ServeHTTP(w, r)
		})
		done, err := e.Client.Ensure(t.Context(), sshGroup)
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error about the %s", err, cause)
		}
		e.Prints(done, "+ g: ingress tcp 22 from 192.0.2.0/24")
	}
}

func TestOthersDeleteWhileWeWork(t *testing.T) {
	e := newEnv(t)
	other := secgroups.New(e.Network, secgroups.Options{ProjectID: e.ProjectID})
	meddle := func(_ secgroups.Changes, err error) {
		if err != nil {
			t.Error(err)
		}
	}
	e.AddGroup("g")
	e.Proxy.Before("POST", func() { meddle(other.Delete(t.Context(), sshGroup)) })
	e.Prints(e.Ensure(sshGroup), "+ group g", "+ g: ingress tcp 22 from 192.0.2.0/24")

	empty := secgroups.Group{Name: "g", Prune: true}
	e.Proxy.Before("DELETE", func() { meddle(other.Ensure(t.Context(), empty)) })
	e.Prints(e.Ensure(empty), "no changes")
}

func TestPortThatNeverKeepsTheGroup(t *testing.T) {
	e := newEnv(t)
	attach := everyCall(e)["Attach"]
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method != http.MethodPut {
			forward.ServeHTTP(w, r)
		}
	})
	if err := attach(t.Context()); err == nil || !strings.Contains(err.Error(), "undoing") || len(e.Proxy.Writes()) != 8 {
		t.Errorf("got %v after %v", err, e.Proxy.Writes())
	}
}

func TestQuotaWithoutDetails(t *testing.T) {
	e := newEnv(t)
	e.SetQuota(1, 100)
	e.Proxy.Intercept(func(_ int, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/details") {
			forward = http.NotFoundHandler()
		}
		forward.ServeHTTP(w, r)
	})
	_, err := e.Client.Ensure(t.Context(), sshGroup)
	if q, ok := errors.AsType[*secgroups.QuotaError](err); !ok || q.Limit != -1 || !strings.Contains(err.Error(), "(1 more needed)") {
		t.Errorf("got %v", err)
	}
}
