package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshconfig"
)

const (
	// probeTimeout is how long the plan waits for a host whose firewall may be closed.
	probeTimeout = 5 * time.Second
	loginTimeout = 30 * time.Second
)

// A host is a host of the config, with what is known of it.
type host struct {
	hostSection
	sudoPassword func() (string, error)

	client      *sshx.Client           // nil until it is reached
	certificate *eyamlkeys.Certificate // the one that it has, if that fits our key
	// probed means that the plan got no answer, and left the host for later.
	probed bool
}

// A router makes the SSH configs of some logins, which share their bastions.
type router struct {
	given    sshx.Config
	loader   *sshconfig.Loader // nil without ssh_config
	bastions map[hop]sshx.DialFunc
}

func (j *job) newRouter() *router {
	r := &router{given: j.ssh, bastions: map[hop]sshx.DialFunc{}}
	if j.SSH.usesSSHConfig() {
		r.loader = sshconfig.NewLoader(sshconfig.Options{File: j.SSH.ConfigFile, Passphrase: j.SSH.passphrase, Logger: j.log})
	}

	return r
}

// config completes the config file's settings with those of ssh_config.
func (r *router) config(ctx context.Context, to hop) (sshx.Config, error) {
	c := r.given
	if r.loader != nil {
		var err error
		c, err = r.loader.Load(ctx, to.Address)
		if err != nil {
			return c, err
		}

		c.Signers = slices.Concat(r.given.Signers, c.Signers)
		c.KnownHosts = cmp.Or(r.given.KnownHosts, c.KnownHosts)
	}

	c.User = cmp.Or(to.User, c.User)

	return c, nil
}

func (r *router) hostConfig(ctx context.Context, h *host) (sshx.Config, error) {
	c, err := r.config(ctx, h.hop)
	c.SudoPassword = h.sudoPassword
	if err != nil || h.Bastion == nil {
		return c, err
	}

	if r.bastions[*h.Bastion] == nil {
		bastion, err := r.config(ctx, *h.Bastion)
		if err != nil {
			return c, err
		}
		r.bastions[*h.Bastion] = sshx.Jump(h.Bastion.Address, bastion)
	}

	c.DialContext = r.bastions[*h.Bastion]

	return c, nil
}

// logIn reaches the hosts that are not yet reached, and reads their eyaml keys.
func (j *job) logIn(ctx context.Context) (string, error) {
	router := j.newRouter()
	var lines []string

	for _, h := range j.hosts {
		if h.client != nil {
			continue
		}

		c, err := router.hostConfig(ctx, h)
		if err != nil {
			return "", err
		}
		if err := j.connect(ctx, h, c); err != nil {
			return "", err
		}

		if h.client == nil {
			lines = append(lines, h.Address+" does not answer, as expected behind a closed firewall")
			continue
		}

		if err := j.inspectKeys(ctx, h); err != nil {
			return "", fmt.Errorf("%s: %w", h.Address, err)
		}

		agreed := h.client.Negotiated()
		line := fmt.Sprintf("%s@%s (user %s, host %s)", c.User, h.Address, agreed.Login.Algorithm, agreed.HostKeyAlgorithm)
		if h.Bastion != nil {
			line += " through " + h.Bastion.Address
		}

		lines = append(lines, line)
	}

	return strings.Join(lines, "\n          "), nil
}

// connect sets h.client, unless the host is silent and the firewall yet to be opened.
func (j *job) connect(ctx context.Context, h *host, c sshx.Config) (err error) {
	if len(j.firewall.additions) > 0 && !h.probed {
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()

		h.client, err = sshx.Dial(probeCtx, h.Address, c)
		if ctx.Err() == nil && isTimeout(err) {
			h.probed = true
			return nil
		}

		if err == nil || !h.Wait {
			return err
		}
	}

	if h.Wait {
		progress := func(err error) { j.say("waiting", err.Error()) }
		h.client, err = sshx.Wait(ctx, h.Address, c, sshx.WaitOptions{Progress: progress})
		return err
	}

	h.client, err = sshx.Dial(ctx, h.Address, c)

	return err
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)

	return errors.Is(err, context.DeadlineExceeded) || ok && netErr.Timeout()
}

func (j *job) hasUnreachedHosts() bool {
	return slices.ContainsFunc(j.hosts, func(h *host) bool { return h.client == nil })
}

// logInAfresh makes a new connection to each host and bastion, after a delay.
func (j *job) logInAfresh(ctx context.Context, delay time.Duration) error {
	if j.hosts == nil {
		return nil
	}

	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return ctx.Err()
	}

	router := j.newRouter()
	for _, h := range j.hosts {
		c, err := router.hostConfig(ctx, h)
		if err != nil {
			return err
		}

		loginCtx, cancel := context.WithTimeout(ctx, loginTimeout)
		client, err := sshx.Dial(loginCtx, h.Address, c)
		cancel()
		if err != nil {
			return err
		}

		client.Close()
	}

	return nil
}
