package authorizedkeys_test

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/integration/internal/latency"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/authorizedkeys"
)

func BenchmarkRotateFiftyHosts(b *testing.B) {
	old, fresh := newKey(b, sshx.Ed25519), newKey(b, sshx.Ed25519)
	options := sshd.Options{Authorized: old.AuthorizedKey(), Config: []string{"LogLevel INFO"}}
	bastion := start(b, options)
	far := latency.Proxy(b, bastion.Addr, 40*time.Millisecond)
	bastion.KnownHosts = strings.ReplaceAll(bastion.KnownHosts, "]:"+bastion.Port, "]"+strings.TrimPrefix(far, "127.0.0.1"))

	var hosts []host
	for range 50 {
		hosts = append(hosts, start(b, options))
	}

	onEach := func(work func(addr string, c sshx.Config) error) func() {
		return func() {
			jump := sshx.Jump(far, bastion.config(old))
			var all errgroup.Group
			for _, h := range hosts {
				c := h.config(old, fresh)
				c.DialContext = jump
				all.Go(func() error { return work(h.Addr, c) })
			}
			if err := all.Wait(); err != nil {
				b.Fatal(err)
			}
		}
	}

	sidebyside.Run(b, sidebyside.Job{
		Name: "authorizedkeys: rotate a key on 50 hosts through a bastion, against one command on each", Rounds: 7, Time: 5,
		Before: func() {
			for _, h := range hosts {
				h.write(h.file(sshd.User), deployID, old.AuthorizedKey()+"\n")
			}
		},
		Ours: onEach(func(addr string, c sshx.Config) error {
			_, err := authorizedkeys.Rotate(b.Context(), addr, c, replace(old, fresh))
			return err
		}),
		Peer: onEach(func(addr string, c sshx.Config) error {
			client, err := sshx.Dial(b.Context(), addr, c)
			if err != nil {
				return err
			}
			defer client.Close()
			return client.Run(b.Context(), sshx.Command{Line: "true"})
		}),
	})
}
