package sshx_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

func fanOut(ctx context.Context, addr string, c sshx.Config, hosts int) error {
	var all errgroup.Group
	for range hosts {
		all.Go(func() error {
			client, err := sshx.Dial(ctx, addr, c)
			if err != nil {
				return err
			}
			defer client.Close()
			_, err = client.Output(ctx, "true")
			return err
		})
	}
	return all.Wait()
}

// The report of random resets with many nodes behind one bastion (rke 2062).
func TestManyTargetsShareOneBastionConnection(t *testing.T) {
	bastion, target := start(t, sshd.Options{}), start(t, sshd.Options{Config: []string{"MaxStartups 300"}})
	c := config(target, sshd.User)
	c.DialContext = dial(t, bastion.Addr, config(bastion, sshd.User)).DialContext
	check(t, fanOut(bounded(t), target.Addr, c, 50))
	if n := strings.Count(bastion.Log(), "Accepted publickey"); n != 1 {
		t.Errorf("the bastion saw %d logins", n)
	}
	bastion.RequireNoSHA1()
	target.RequireNoSHA1()
}

func TestBastionFailuresAreToldApart(t *testing.T) {
	target := start(t, sshd.Options{})
	target.Stop()
	for line, words := range map[string]string{"AllowTcpForwarding no": "AllowTcpForwarding", "AllowTcpForwarding yes": "Connection refused"} {
		bastion := start(t, sshd.Options{Config: []string{line}})
		c := config(target, "root")
		c.DialContext = dial(t, bastion.Addr, config(bastion, sshd.User)).DialContext
		_, err := sshx.Dial(bounded(t), target.Addr, c)
		mention(t, err, "via "+bastion.Addr, words)
	}
}

// The report of a command that reboots the host (terraform 17844).
func TestRebootThenReconnect(t *testing.T) {
	everywhere(t, sshd.Options{}, func(t *testing.T, _ sshd.Flavor, s *sshd.Server, user string) {
		ctx, client := bounded(t), dial(t, s.Addr, config(s, user))
		ended := make(chan error, 1)
		go func() { ended <- client.Run(ctx, sshx.Command{Line: "touch rebooting; sleep 60"}) }()
		eventually(t, "the command runs", func() bool { _, err := os.Stat(filepath.Join(s.Home(user), "rebooting")); return err == nil })
		s.Stop()
		if err := <-ended; !errors.Is(err, sshx.ErrConnectionLost) {
			t.Errorf("error = %v", err)
		}
		failures := 0
		client, err := sshx.Wait(ctx, s.Addr, config(s, user), sshx.WaitOptions{Progress: func(error) {
			if failures++; failures == 2 {
				s.Boot()
			}
		}})
		check(t, err)
		client.Close()
	})
}

// The report of a bootstrap that trips PerSourcePenalties (crmsh 1811).
func TestWaitStaysBelowPenalties(t *testing.T) {
	t.Parallel()
	late, penalising := newKey(sshx.Ed25519), sshd.Options{Flavor: sshd.OpenSSH10, Config: []string{"PerSourcePenalties yes"}}
	s := start(t, penalising)
	c := config(s, "root")
	c.Signers = []ssh.Signer{late}
	var err error
	for range 8 {
		if _, err = sshx.Dial(bounded(t), s.Addr, c); !errors.Is(err, sshx.ErrAuth) {
			break
		}
	}
	mention(t, err, "PerSourcePenalties")
	s.AwaitLog("drop connection")

	s = start(t, penalising)
	c.KnownHosts = known(s.KnownHosts)
	refusals := 0
	client, err := sshx.Wait(bounded(t), s.Addr, c, sshx.WaitOptions{Progress: func(err error) {
		if !errors.Is(err, sshx.ErrAuth) {
			t.Errorf("attempt failed with %v", err)
		}
		if refusals++; refusals == 5 {
			check(t, os.WriteFile(filepath.Join(s.Home("root"), ".ssh/authorized_keys"), []byte(late.AuthorizedKey()), 0o600))
		}
	}})
	check(t, err)
	client.Close()
	if strings.Contains(s.Log(), "drop connection") {
		t.Error("the server locked us out")
	}
}

func TestJumpWaitsForABootingBastionAndSharesIt(t *testing.T) {
	bastion, target := start(t, sshd.Options{}), start(t, sshd.Options{Config: []string{"MaxStartups 300"}})
	bastion.Stop()
	c := config(target, sshd.User)
	c.DialContext = sshx.Jump(bastion.Addr, config(bastion, sshd.User))
	for boot := 1; boot <= 2; boot++ {
		up := sync.OnceFunc(bastion.Boot)
		client, err := sshx.Wait(bounded(t), target.Addr, c, sshx.WaitOptions{Progress: func(err error) {
			mention(t, err, "bastion", bastion.Addr)
			up()
		}})
		check(t, err)
		defer client.Close()
		check(t, fanOut(bounded(t), target.Addr, c, 25))
		if n := strings.Count(bastion.Log(), "Accepted publickey"); n != boot {
			t.Errorf("after %d boots the bastion saw %d logins", boot, n)
		}
		bastion.Stop()
	}
}
