package flux

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/sshx"
)

// useProxyVariables follows HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY as Flux does,
// unless c has a route of its own.
func useProxyVariables(c *gitclone.Config) {
	if c.HTTP.Proxy == nil && c.HTTP.DialContext == nil && c.HTTP.Transport == nil {
		proxyFor := httpproxy.FromEnvironment().ProxyFunc()
		c.HTTP.Proxy = func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) }
	}

	if c.SSH.DialContext == nil {
		c.SSH.DialContext = socksDialer()
	}
}

// socksDialer returns nil unless ALL_PROXY names a SOCKS5 proxy. Flux ignores any other kind.
func socksDialer() sshx.DialFunc {
	proxyURL, err := url.Parse(cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy")))
	if err != nil {
		return nil
	}

	socks, err := proxy.FromURL(proxyURL, proxy.Direct)
	if err != nil {
		return nil
	}

	dialer := proxy.NewPerHost(socks, proxy.Direct)
	dialer.AddFromString(cmp.Or(os.Getenv("NO_PROXY"), os.Getenv("no_proxy")))

	return dialer.DialContext
}

// useMachineDefaults fills in what the login lacks from ssh-agent and the default known_hosts files.
func useMachineDefaults(ctx context.Context, c *sshx.Config, useAgent bool) error {
	var err error
	if useAgent && len(c.Signers) == 0 && c.Password == nil {
		c.Signers, err = sshx.AgentSigners(ctx, os.Getenv("SSH_AUTH_SOCK"), "")
		if err != nil {
			return err
		}
	}

	if c.KnownHosts == nil {
		c.KnownHosts, err = defaultKnownHosts()
	}

	return err
}

// defaultKnownHosts reads the files that go-git does.
func defaultKnownHosts() (*sshx.KnownHosts, error) {
	paths := filepath.SplitList(os.Getenv("SSH_KNOWN_HOSTS"))
	if len(paths) == 0 {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, err
		}
		paths = []string{filepath.Join(home, ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"}
	}

	var files [][]byte
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}

		files = append(files, content)
	}

	if len(files) == 0 {
		return nil, fmt.Errorf("AuthOptions.KnownHosts is empty, and none of %q exists", paths)
	}

	return parseKnownHosts(bytes.Join(files, []byte("\n")))
}
