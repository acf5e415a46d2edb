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

	login := sshx.Config{Signers: []ssh.Signer{key}, KnownHosts: knownHosts}
	remote, err := gitclone.Open(o.url, gitclone.Config{SSH: login, Logger: logger})
	if err != nil {
		return err
	}
	defer remote.Close()

	s := &syncer{options: o, remote: remote, folder: "clusters/" + o.cluster + "/", out: out, log: log}

	err = s.bootstrap(ctx)
	if errors.Is(err, gitclone.ErrAuth) {
		return fmt.Errorf("%w\nGive this deploy key write access, and run again:\n%s", err, key.AuthorizedKey())
	}
	if err != nil {
		return err
	}

	if o.checkout != "" {
		if err := s.checkOut(ctx); err != nil {
			return err
		}
	}

	return s.follow(ctx)
}

// A syncer writes and follows the folder of one cluster.
type syncer struct {
	options
	remote   *gitclone.Remote
	folder   string
	out, log io.Writer
	applied  gitclone.Snapshot
}

func (s *syncer) bootstrap(ctx context.Context) error {
	fmt.Fprintf(s.log, "committing %s to %s of %s\n", s.folder, s.branch, s.remote)

	sync := fmt.Appendf(nil, "url: %q\nbranch: %q\npath: %q\n", s.remote, s.branch, s.folder)
	result, err := s.remote.Commit(ctx, gitclone.Change{
		Branch:  s.branch,
		Message: "Bootstrap " + s.cluster,
		Author:  object.Signature{Name: "gitops", Email: "gitops@example.com"},
		Write:   map[string][]byte{s.folder + "sync.yaml": sync},
	})
	if err != nil {
		return err
	}

	fmt.Fprintf(s.out, "bootstrapped %s (new commit: %t)\n", s.cluster, result.Changed)

	return nil
}

func (s *syncer) checkOut(ctx context.Context) error {
	o := gitclone.CloneOptions{Ref: s.branch, Depth: 1, Paths: []string{s.folder}, Progress: s.log}

	_, err := s.remote.Clone(ctx, s.checkout, o)
	if errors.Is(err, fs.ErrExist) { // from an earlier run, perhaps
		fmt.Fprintf(s.out, "left %s as it is\n", s.checkout)
		return nil
	}

	if err != nil {
		return err
	}

	fmt.Fprintf(s.out, "checked out %s in %s\n", s.folder, s.checkout)

	return nil
}

func (s *syncer) follow(ctx context.Context) error {
	fmt.Fprintf(s.log, "polling every %v\n", s.interval)

	for {
		if err := s.reconcile(ctx); err != nil {
			fmt.Fprintln(s.out, "will try again:", err)
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.interval):
		}
	}
}

// reconcile applies the folder's files if they have changed. A folder that has gone is an
// error, so it is never applied as an empty one.
func (s *syncer) reconcile(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	// Read fetches nothing while the branch stands still.
	now, err := s.remote.Read(ctx, s.branch, s.folder)
	if err != nil {
		return err
	}

	sameContent := func(a, b gitclone.File) bool { return slices.Equal(a.Content, b.Content) }
	if !maps.EqualFunc(now.Files, s.applied.Files, sameContent) {
		s.applied = now
		fmt.Fprintf(s.out, "applying %q at %s\n", slices.Sorted(maps.Keys(now.Files)), now.Commit)
	}

	return nil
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
		_, private, err = sshx.GenerateKey(sshx.RSA)
		if err == nil {
			err = os.WriteFile(file, private, 0o600)
		}
	}

	if err != nil {
		return nil, err
	}

	return sshx.ParseSigner(private, nil)
}
