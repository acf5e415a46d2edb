package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"path"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/latchkey/latchkey/internal/testing/kubetest"
	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T, h http.Handler) *httptest.Server {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s
}

func connect(t *testing.T, s *httptest.Server) *cluster.Client {
	t.Helper()
	return must(cluster.New(s.Client(), s.URL+"/", cluster.Options{}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestStandIn(t *testing.T) {
	s := serve(t, &kubetest.Server{})
	cases.Run(t, s.Client(), s.URL, cases.MergeSimple)
}

func TestNewRefusesBadArguments(t *testing.T) {
	for _, server := range []string{"", "api.example.com:6443", "ftp://x", "https://", "https://admin:hunter2@x", "https://x?token=hunter2", "https://x:hunter2"} {
		if _, err := cluster.New(&http.Client{}, server, cluster.Options{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", server, err)
		}
	}
	if _, err := cluster.New(nil, "https://x", cluster.Options{}); err == nil {
		t.Error("took a nil client")
	}
	if _, err := cluster.New(&http.Client{}, "https://x", cluster.Options{Release: "latest"}); err == nil {
		t.Error("took a bad release")
	}
	if _, err := new(cluster.Client).List(t.Context()); err == nil {
		t.Error("the zero Client listed")
	}
}

// Each call is broken at each of its requests in turn, after the server has acted on it.
func TestStallsAndHangUps(t *testing.T) {
	oldKey, newKey := cases.Key("old"), cases.Key("new")
	calls := map[string]func(context.Context, *cluster.Client) error{
		"List": func(ctx context.Context, c *cluster.Client) error { _, err := c.List(ctx); return err },
		"Get":  func(ctx context.Context, c *cluster.Client) error { _, err := c.Get(ctx, "99-worker-ssh"); return err },
		"Apply": func(ctx context.Context, c *cluster.Client) error {
			_, err := c.Apply(ctx, must(machineconfig.SSHKeys("worker", newKey)), cluster.ApplyOptions{})
			return err
		},
		"Delete": func(ctx context.Context, c *cluster.Client) error {
			_, err := c.Delete(ctx, "99-infra-ssh", cluster.DeleteOptions{})
			return err
		},
		"RotateKeys": func(ctx context.Context, c *cluster.Client) error {
			_, err := c.RotateKeys(ctx, machineconfig.RotateOptions{Add: []string{newKey}, Roles: []machineconfig.Role{"worker"}, Remove: []string{oldKey}})
			return err
		},
		"Wait": func(ctx context.Context, c *cluster.Client) error {
			_, err := c.Wait(ctx, cluster.Changes{Pools: []string{"worker"}}, cluster.WaitOptions{Interval: time.Millisecond})
			return err
		},
	}
	for name, call := range calls {
		for _, fault := range []string{"stall", "stall midway", "hang up midway"} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				for n, reached := int32(1), true; reached; n++ {
					api := &kubetest.Server{}
					healthy := serve(t, api)
					env := cases.NewEnv(t, healthy.Client(), healthy.URL)
					for _, role := range []machineconfig.Role{"worker", "infra"} {
						must(env.Client.Apply(t.Context(), must(machineconfig.SSHKeys(role, oldKey)), cluster.ApplyOptions{}))
					}
					env.AddPool("worker", 1, "worker")

					var err error
					reached, err = breakRequest(t, api, n, fault, call)
					switch ridesOut := name == "Wait" && fault == "hang up midway"; {
					case (err == nil) != (!reached || ridesOut):
						t.Fatalf("request %d: got %v", n, err)
					case reached && fault != "hang up midway" && !errors.Is(err, context.Canceled):
						t.Fatalf("request %d: got %v, want the context's error", n, err)
					case len(env.Comments("99-worker-ssh")) == 0:
						t.Fatalf("request %d: the pool has no key", n)
					}
					if err := call(t.Context(), env.Client); err != nil {
						t.Fatalf("request %d: running again: %v", n, err)
					}
				}
			})
		}
	}
}

// breakRequest makes a call whose nth request meets the fault, and waits until
// the client has let go of every connection.
func breakRequest(t *testing.T, api http.Handler, n int32, fault string, call func(context.Context, *cluster.Client) error) (bool, error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var count atomic.Int32
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if count.Add(1) != n {
			api.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		api.ServeHTTP(whole, r)
		if fault != "stall" {
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
			w.(http.Flusher).Flush()
		}
		if fault == "hang up midway" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	}))
	var open sync.WaitGroup
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			open.Add(1)
		case http.StateClosed:
			open.Done()
		}
	}
	s.Start()
	defer s.Close()
	err := call(ctx, must(cluster.New(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, s.URL, cluster.Options{})))
	reached := count.Load() >= n
	open.Wait()
	return reached, err
}

// inProcess serves without a socket, so that a test can run on synctest's clock.
type inProcess struct {
	http.Handler
	Token string
}

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func local(h http.HandlerFunc) *cluster.Client {
	return must(cluster.New(&http.Client{Transport: inProcess{h, "hunter2"}}, "http://127.0.0.1", cluster.Options{}))
}

func TestDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := local(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).List(t.Context())
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 2*time.Minute {
			t.Errorf("a stalled request gave %v after %v", err, time.Since(start))
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Second)
		defer cancel()
		start = time.Now()
		report, err := local(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }).
			Wait(ctx, cluster.Changes{Pools: []string{"worker"}}, cluster.WaitOptions{})
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "503") || report.OK() || time.Since(start) != time.Minute+time.Second {
			t.Errorf("Wait gave %v after %v", err, time.Since(start))
		}
	})
}

// settledCluster has one pool that is done. Its transport first asks fail about each request.
func settledCluster(t *testing.T, fail func(*http.Request) (*http.Response, error)) *cluster.Client {
	healthy := inProcess{Handler: &kubetest.Server{}}
	cases.NewEnv(t, &http.Client{Transport: healthy}, "http://127.0.0.1").AddPool("worker", 1, "worker")

	transport := roundTripper(func(r *http.Request) (*http.Response, error) {
		if reply, err := fail(r); reply != nil || err != nil {
			return reply, err
		}
		return healthy.RoundTrip(r)
	})
	return must(cluster.New(&http.Client{Transport: transport}, "http://127.0.0.1", cluster.Options{}))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestWhatWaitOutlasts(t *testing.T) {
	unauthorized := func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, nil
	}
	failWith := func(err error) roundTripper {
		return func(*http.Request) (*http.Response, error) { return nil, err }
	}

	for name, c := range map[string]struct {
		fault        roundTripper
		faults, seen int
		outlasts     bool
	}{
		"an expired token":      {unauthorized, 1, 1, true},
		"a revoked token":       {unauthorized, 100, 5, false},
		"a missing exec plugin": {failWith(errors.New("getting credentials: exec: executable oc not found")), 100, 1, false},
		"a missing token file":  {failWith(&fs.PathError{Op: "open", Path: "token", Err: syscall.ENOENT}), 100, 1, false},
		"a refused connection":  {failWith(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}), 20, 20, true},
		"a lost HTTP/2 connection": {func(r *http.Request) (*http.Response, error) {
			httptrace.ContextClientTrace(r.Context()).GetConn("127.0.0.1:80")
			return nil, errors.New("http2: client connection lost")
		}, 20, 20, true},
		"a silent server": {func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}, 3, 3, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			seen := 0
			client := settledCluster(t, func(r *http.Request) (*http.Response, error) {
				if seen == c.faults {
					return nil, nil
				}
				seen++
				return c.fault(r)
			})

			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			_, err := client.Wait(ctx, cluster.Changes{Pools: []string{"worker"}}, cluster.WaitOptions{})
			if (err == nil) != c.outlasts || seen != c.seen {
				t.Errorf("%s: got %v after %d faults", name, err, seen)
			}
		})
	}
}

func TestASpecThatAWebhookAltersIsAnError(t *testing.T) {
	api := &kubetest.Server{}
	client := local(func(w http.ResponseWriter, r *http.Request) {
		r.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(must(io.ReadAll(r.Body))), "nosmt", "other")))
		api.ServeHTTP(w, r)
	})

	m := must(machineconfig.Builder{Name: "x", Role: "worker", KernelArguments: []string{"nosmt"}}.Build())
	changes, err := client.Apply(t.Context(), m, cluster.ApplyOptions{})
	if !errors.Is(err, cluster.ErrConflict) || len(changes.Created) != 1 {
		t.Errorf("got %+v, %v", changes, err)
	}
}

func TestAConvergedApplyReadsEachListingOnce(t *testing.T) {
	var requests []string
	client := settledCluster(t, func(r *http.Request) (*http.Response, error) {
		requests = append(requests, r.Method+" "+path.Base(r.URL.Path))
		return nil, nil
	})
	m := must(machineconfig.SSHKeys("worker", cases.Key("a")))
	must(client.Apply(t.Context(), m, cluster.ApplyOptions{}))

	requests = nil
	must(client.Apply(t.Context(), m, cluster.ApplyOptions{}))
	if got := strings.Join(requests, ", "); got != "GET machineconfigpools, GET machineconfigs" {
		t.Errorf("the second Apply sent %s", got)
	}
}

func TestRetries(t *testing.T) {
	for code, want := range map[int]int{http.StatusConflict: 30, http.StatusInternalServerError: 1, http.StatusForbidden: 1} {
		synctest.Test(t, func(t *testing.T) {
			api, writes := &kubetest.Server{}, 0
			_, err := local(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					api.ServeHTTP(w, r)
					return
				}
				writes++
				w.WriteHeader(code)
			}).RotateKeys(t.Context(), machineconfig.RotateOptions{Add: []string{cases.Key("a")}, Roles: []machineconfig.Role{"worker"}})
			if status, ok := errors.AsType[*cluster.StatusError](err); !ok || status.Code != code || writes != want {
				t.Errorf("status %d: %d writes, then %v", code, writes, err)
			}
		})
	}
}

func TestRepliesThatAreNoAPIServer(t *testing.T) {
	for _, body := range []string{"", "<html>Log in</html>", "{}", `{"kind":"Status"}`} {
		c := local(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		if _, err := c.List(t.Context()); err == nil {
			t.Errorf("List took %q for an empty cluster", body)
		}
		if _, err := c.Get(t.Context(), "x"); err == nil {
			t.Errorf("Get took %q", body)
		}
	}
	_, err := local(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) }).List(t.Context())
	if status, ok := errors.AsType[*cluster.StatusError](err); !ok || status.Code != http.StatusFound {
		t.Errorf("a redirect gave %v", err)
	}
}

func TestLimits(t *testing.T) {
	pages := 0
	block := make([]byte, 1<<20)
	for name, c := range map[string]struct {
		handler   http.HandlerFunc
		megabytes uint64
	}{
		"endless pages": {func(w http.ResponseWriter, _ *http.Request) {
			pages++
			_, _ = fmt.Fprintf(w, `{"kind":"MachineConfigList","metadata":{"continue":"%d"}}`, pages)
		}, 32},
		"the same page": {func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"kind":"MachineConfigList","metadata":{"continue":"1"}}`)
		}, 1},
		"announced size": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "1000000000") }, 1},
		"endless reply": {func(w http.ResponseWriter, _ *http.Request) {
			for range 1024 {
				if _, err := w.Write(block); err != nil {
					return
				}
			}
		}, 400},
	} {
		client := connect(t, serve(t, c.handler))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := client.List(t.Context())
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; !errors.Is(err, machineconfig.ErrTooLarge) || used > c.megabytes {
			t.Errorf("%s: %d MiB allocated, then %v", name, used, err)
		}
	}
}

func TestNoSecretShows(t *testing.T) {
	m := must(machineconfig.Builder{Name: "x", Role: "worker", PasswordHash: machineconfig.Text("$6$salt$hunter2")}.Build())
	api := &kubetest.Server{}
	client := local(api.ServeHTTP)
	values := []any{client, *client, must(client.Apply(t.Context(), m, cluster.ApplyOptions{}))}
	for _, reply := range []string{`{"kind":"Status","message":"invalid: $6$salt$hunter2 and \"data:,hunter2\""}`, `you sent hunter2`} {
		_, err := local(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusUnprocessableEntity)
			_, _ = io.WriteString(w, reply)
		}).Apply(t.Context(), m, cluster.ApplyOptions{})
		values = append(values, err)
	}
	var out strings.Builder
	for _, v := range values {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
			fmt.Fprintf(&out, verb+verb, v, struct{ hidden any }{v})
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		out.Write(must(json.Marshal(v)))
	}
	if strings.Contains(out.String(), "hunter2") || !strings.Contains(out.String(), "invalid: (hidden)") {
		t.Error(out.String())
	}
}

func FuzzReply(f *testing.F) {
	f.Add(`{"kind":"MachineConfigPoolList","items":[{"metadata":{"name":"worker"},"spec":{"machineConfigSelector":{"matchLabels":{"a":"b"}}}}]}`,
		`{"kind":"MachineConfigList","items":[{"metadata":{"name":"x","labels":{"a":"b"}},"spec":{"config":{}}}]}`)
	m := must(machineconfig.SSHKeys("worker", cases.Key("a")))
	f.Fuzz(func(t *testing.T, pools, configs string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		c := local(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method != http.MethodGet:
				_, _ = io.Copy(w, r.Body)
			case strings.HasSuffix(r.URL.Path, "pools"):
				_, _ = io.WriteString(w, pools)
			default:
				_, _ = io.WriteString(w, configs)
			}
		})
		_, applyErr := c.Apply(ctx, m, cluster.ApplyOptions{})
		_, _ = c.Delete(ctx, "x", cluster.DeleteOptions{})
		time.AfterFunc(time.Millisecond, cancel)
		report, waitErr := c.Wait(ctx, cluster.Changes{Pools: []string{"worker"}}, cluster.WaitOptions{})
		if (waitErr == nil) && !report.OK() || applyErr == nil && !json.Valid([]byte(pools)) {
			t.Errorf("Apply gave %v, and Wait %v, %v", applyErr, report, waitErr)
		}
	})
}

func TestAServersWordsArePrintable(t *testing.T) {
	const words = `a\u001b[2Jb`
	_, refused := local(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"kind":"Status","reason":"%s","message":"%[1]s"}`, words)
	}).List(t.Context())
	report, degraded := local(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "pools") {
			fmt.Fprint(w, `{"kind":"MachineConfigList"}`)
			return
		}
		fmt.Fprintf(w, `{"kind":"MachineConfigPoolList","items":[{"metadata":{"name":"worker"},"spec":{"configuration":{"name":"%s"}},
			"status":{"conditions":[{"type":"NodeDegraded","status":"True","message":"%[1]s"}]}}]}`, words)
	}).Wait(t.Context(), cluster.Changes{Pools: []string{"worker"}}, cluster.WaitOptions{Grace: -1})
	status, _ := errors.AsType[*cluster.StatusError](refused)
	for _, got := range []string{refused.Error(), status.Reason, degraded.Error(), report.Pools[0].Message, report.Pools[0].Rendered} {
		if !strings.HasSuffix(got, "a\ufffd[2Jb") {
			t.Errorf("got %q", got)
		}
	}
}

func TestLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		api, failures := &kubetest.Server{}, map[string]int{}
		transport := inProcess{http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if code := failures[r.Method]; code != 0 {
				delete(failures, r.Method)
				w.WriteHeader(code)
				fmt.Fprint(w, `{"kind":"Status","message":"you sent hunter2"}`)
				return
			}
			api.ServeHTTP(w, r)
		}), "hunter2"}
		cases.NewEnv(t, &http.Client{Transport: transport}, "http://127.0.0.1").AddPool("worker", 1, "worker")
		client := must(cluster.New(&http.Client{Transport: transport}, "http://127.0.0.1", cluster.Options{
			Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		}))
		m := must(machineconfig.Builder{Name: "x", Role: "worker", PasswordHash: machineconfig.Text("$6$salt$hunter2")}.Build())
		failures[http.MethodPost] = http.StatusConflict
		changes := must(client.Apply(t.Context(), m, cluster.ApplyOptions{}))
		failures[http.MethodGet] = http.StatusServiceUnavailable
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, _ = client.Wait(ctx, changes, cluster.WaitOptions{})
		for _, want := range []string{
			`DEBUG .* server=127.0.0.1 request="POST machineconfigs" dryRun=false status=200 sent=\d{3} received=\d{3} took=`,
			`INFO .*another editor.* try=1 pause=.* cause="POST machineconfigs: 409 Conflict"`,
			`INFO .*is away.* pause=5s cause="GET machineconfigpools: 503 Service Unavailable"`,
			`INFO .*waiting for a pool.* pool=worker state=rendering`,
		} {
			if !regexp.MustCompile(want).MatchString(log.String()) || strings.Contains(log.String(), "hunter2") {
				t.Fatalf("want %s, and no secret, in\n%s", want, &log)
			}
		}
	})
}
