package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/latchkey/latchkey/sshx"
)

// demo runs the job twice in a sandbox, and then meets a host that has only SHA-1.
func demo(ctx context.Context, o options) error {
	out := o.out
	s, err := newSandbox()
	defer s.close()

	if err != nil {
		return err
	}

	fmt.Fprintln(out, "Throwaway keys and servers on loopback: SSH hosts, Git over SSH, and a Neutron stand-in.")

	fmt.Fprintln(out, "\nFirst run")
	if _, err := runConfig(ctx, s.configFile, o); err != nil || o.dryRun {
		return err
	}

	fmt.Fprintln(out, "\nSecond run")
	s.neutron.ForgetRequests()
	pushes := s.repo.Pushes()
	changed, err := runConfig(ctx, s.configFile, o)
	if err != nil {
		return err
	}
	if changed || len(s.neutron.Writes()) > 0 || s.repo.Pushes() > pushes {
		return errors.New("the second run changed something")
	}

	fmt.Fprintln(out, "Nothing changed: no upload, no push, and no write to the Neutron stand-in.")

	fmt.Fprintln(out, "\nA host that offers only SHA-1")
	j, err := load(ctx, s.configFile)
	if err != nil {
		return err
	}

	j.hosts = []*host{{hostSection: hostSection{hop: hop{Address: s.sha1Host.Addr, User: "core"}}}}
	defer j.close()

	if _, err = j.logIn(ctx); !errors.Is(err, sshx.ErrSHA1Only) {
		return errors.Join(errors.New("the host was not refused for its SHA-1"), err)
	}

	fmt.Fprintf(out, "%-9s %v\n", "refused", err)
	return nil
}
