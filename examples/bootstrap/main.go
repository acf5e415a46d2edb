// Command bootstrap takes a cluster through its first minutes with all five
// latchkey packages. Start reading at job.go. Run it with -h for help.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const usage = `usage: bootstrap [-dry-run] [-replace] [-v] [-timeout 5m] [CONFIG]

Opens the servers' firewall, logs in through a bastion, hands over the eyaml keys,
builds 99-worker-ssh, and commits it to Git with an encrypted secret. It checks
every input and connection first, shows what it will change, and only then writes.
A second run changes nothing.

  -dry-run  stop after the plan
  -replace  overwrite the manifest or the secret even if someone else changed it last
  -v        log each connection and request to stderr

Without CONFIG it does that twice against throwaway servers on loopback. With
one, it does it once against your cloud, hosts and repository. CONFIG is YAML:

`

//go:embed example.yaml
var exampleConfig string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	flags := flag.NewFlagSet("bootstrap", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	timeout := flags.Duration("timeout", 5*time.Minute, "")
	verbose := flags.Bool("v", false, "")
	o := options{out: stdout}
	flags.BoolVar(&o.dryRun, "dry-run", false, "")
	flags.BoolVar(&o.replace, "replace", false, "")

	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage, exampleConfig)
		return 0
	}

	if err == nil && flags.NArg() > 1 {
		err = errors.New("want one CONFIG at most, after the flags")
	}

	if err != nil {
		fmt.Fprintf(stderr, "bootstrap: %v; see -h\n", err)
		return 2
	}

	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()

	if *verbose {
		o.log = slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}

	if flags.NArg() == 0 {
		err = demo(ctx, o)
	} else {
		_, err = runConfig(ctx, flags.Arg(0), o)
	}

	switch {
	case err == nil:
		return 0
	case errors.Is(ctx.Err(), context.Canceled):
		fmt.Fprintln(stderr, "bootstrap:", err)
		fmt.Fprintln(stderr, "bootstrap: interrupted; run it again to finish")
		return 130
	}

	fmt.Fprintln(stderr, "bootstrap:", err)
	return 1
}

func runConfig(ctx context.Context, path string, o options) (changed bool, err error) {
	j, err := load(ctx, path)
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	j.options = o
	err = j.run(ctx)
	return j.changed, err
}
