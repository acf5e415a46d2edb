package gitclone_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/sshx"
)

// connectProxy lets me:hunter2 through to target and nowhere else, and counts the tunnels.
func connectProxy(t *testing.T, target string) (addr string, tunnels *atomic.Int64) {
	tunnels = new(atomic.Int64)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if user, password, _ := r.BasicAuth(); r.Method != http.MethodConnect || r.Host != target || user+":"+password != "me:hunter2" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnels.Add(1)
		server := must(net.Dial("tcp", target))
		client, in, err := http.NewResponseController(w).Hijack()
		defer must(client, err).Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, in)
		}()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String(), tunnels
}

func TestProxy(t *testing.T) {
	t.Parallel()
	s := start(t, gittest.Options{})
	https, c := serveTLS(t, s)
	c.SSH = s.config.SSH
	for url, target := range map[string]string{s.url: s.Addr, https + "/r": strings.TrimPrefix(https, "https://")} {
		proxy, tunnels := connectProxy(t, target)
		through := func(password string) *gitclone.Remote {
			dial := must(sshx.Proxy("http://me:"+password+"@"+proxy, nil))
			c.SSH.DialContext, c.HTTP.DialContext = dial, dial
			return open(t, url, c)
		}
		_, err := through("hunter3").List(bounded(t))
		if wantError(t, err, nil, "407"); strings.Contains(err.Error(), "hunter3") {
			t.Errorf("the error shows the proxy's password: %v", err)
		}
		remote := through("hunter2")
		result := must(remote.Commit(bounded(t), write("a", url)))
		head := must(must(remote.CloneInMemory(bounded(t), gitclone.CloneOptions{})).Head())
		if head.Hash() != result.Commit || s.repo.Tip("main") != result.Commit || tunnels.Load() != 1 {
			t.Errorf("%s: cloned %s after committing %s, through %d tunnels; want one", url, head.Hash(), result.Commit, tunnels.Load())
		}
	}
}
