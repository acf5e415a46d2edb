// Gitops bootstraps a cluster the way Flux does. It pins the Git host's key,
// makes a deploy key, commits clusters/NAME/ and then follows the branch.
//
//	gitops -url git@host:org/fleet.git -fingerprint SHA256:… -cluster staging
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/sshx"
)

type options struct {
	url, fingerprint, branch, cluster, keyFile, checkout string
	interval                                             time.Duration
	verbose                                              bool
}

func main() {
	var o options
	flag.StringVar(&o.url, "url", "", "the repository's SSH `URL`")
	flag.StringVar(&o.fingerprint, "fingerprint", "", "the host key to pin; without it, the host's keys are listed")
	flag.StringVar(&o.branch, "branch", "main", "the branch to write and follow")
	flag.StringVar(&o.cluster, "cluster", "", "the cluster's name")
	flag.StringVar(&o.keyFile, "key", "deploy-key", "the deploy key's `file`, made if it is missing")
	flag.StringVar(&o.checkout, "checkout", "", "a new `folder` to check the cluster's files out in, for editing")
	flag.DurationVar(&o.interval, "interval", time.Minute, "how often to poll")
	flag.BoolVar(&o.verbose, "v", false, "log each login, request and retry")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, o, os.Stdout, os.Stderr); ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "gitops:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out, log io.Writer) error {
	if o.cluster == "" || o.interval <= 0 {
		return errors.New("give -url, -cluster and a positive -interval; see -h")
	}
	var logger *slog.Logger // nil is silent
	if o.verbose {
		logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	knownHosts, err := pin(ctx, o, logger)
	if err != nil {
		return err
	}
	key, err := deployKey(o.keyFile)
	if err != nil {
		return err
	}
	remote, err := gitclone.Open(o.url, gitclone.Config{SSH: sshx.Config{Signers: []ssh.Signer{key}, KnownHosts: knownHosts}, Logger: logger})
	if err != nil {
		return err
	}
	defer remote.Close()

	folder := "clusters/" + o.cluster + "/"
	fmt.Fprintf(log, "committing %s to %s of %s\n", folder, o.branch, remote)
	result, err := remote.Commit(ctx, gitclone.Change{
		Branch: o.branch, Message: "Bootstrap " + o.cluster,
		Author: object.Signature{Name: "gitops", Email: "gitops@example.com"},
		Write:  map[string][]byte{folder + "sync.yaml": fmt.Appendf(nil, "url: %q\nbranch: %q\npath: %q\n", remote, o.branch, folder)},
	})
	if errors.Is(err, gitclone.ErrAuth) {
		return fmt.Errorf("%w\nGive this deploy key write access, and run again:\n%s", err, key.AuthorizedKey())
	} else if err != nil {
		return err
	}
	fmt.Fprintf(out, "bootstrapped %s (new commit: %t)\n", o.cluster, result.Changed)

	if o.checkout != "" {
		_, err := remote.Clone(ctx, o.checkout, gitclone.CloneOptions{Ref: o.branch, Depth: 1, Paths: []string{folder}, Progress: log})
		switch {
		case err == nil:
			fmt.Fprintf(out, "checked out %s in %s\n", folder, o.checkout)
		case errors.Is(err, fs.ErrExist): // from an earlier run, perhaps
			fmt.Fprintf(out, "left %s as it is\n", o.checkout)
		default:
			return err
		}
	}

	fmt.Fprintf(log, "polling every %v\n", o.interval)
	for applied := (gitclone.Snapshot{}); ctx.Err() == nil; {
		// Read fetches nothing while the branch stands still.
		poll, cancel := context.WithTimeout(ctx, time.Minute)
		if now, err := remote.Read(poll, o.branch, folder); err != nil {
			fmt.Fprintln(out, "will try again:", err)
		} else if !maps.EqualFunc(now.Files, applied.Files, func(a, b gitclone.File) bool { return slices.Equal(a.Content, b.Content) }) {
			applied = now
			fmt.Fprintf(out, "applying %q at %s\n", slices.Sorted(maps.Keys(now.Files)), now.Commit)
		}
		cancel()
		select {
		case <-ctx.Done():
		case <-time.After(o.interval):
		}
	}
	return ctx.Err()
}

// pin trusts the fingerprint that the user checked. Nothing vouches for a scan.
func pin(ctx context.Context, o options, logger *slog.Logger) (*sshx.KnownHosts, error) {
	if o.fingerprint != "" {
		return sshx.PinFingerprints(o.fingerprint)
	}
	host, err := gitclone.Scan(ctx, o.url, sshx.Config{Logger: logger})
	if err != nil {
		return nil, err
	}
	message := "compare these with what the host publishes, and pass one as -fingerprint:"
	for _, key := range host.Keys {
		message += "\n" + key.Type() + " " + ssh.FingerprintSHA256(key)
	}
	return nil, errors.New(message)
}

// deployKey makes an RSA key, the one kind that Azure DevOps takes.
func deployKey(file string) (*sshx.Signer, error) {
	private, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		if _, private, err = sshx.GenerateKey(sshx.RSA); err == nil {
			err = os.WriteFile(file, private, 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	return sshx.ParseSigner(private, nil)
}
