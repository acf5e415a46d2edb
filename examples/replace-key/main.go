// Command replace-key replaces an SSH key on hosts, in a Git repository and on the
// nodes of an OpenShift cluster, and says what it proved in each place. Run it with -h.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshconfig"
)

const usage = `replace-key replaces an SSH key everywhere, and proves the result.

  replace-key -remove OLD.pub [-add NEW.pub] [options] [HOST]...

It shows a plan, and changes nothing until you add -apply. Hosts are reached as your
ssh reaches them. If the old key is your own, first put the new one in your agent or
ssh_config. The exit status is 0 only if every place is done.

`

type options struct {
	remove, add []string
	apply       bool

	hosts     []string
	sudo      bool
	parallel  int
	sshConfig string

	repository, branch, author string

	cluster string
	nodes   []string

	timeout, rolloutTimeout, interval time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()

	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "replace-key:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}

	passphrase := func(string) ([]byte, error) { return []byte(os.Getenv("SSH_PASSPHRASE")), nil }
	loader := sshconfig.NewLoader(sshconfig.Options{File: o.sshConfig, Passphrase: passphrase})
	j := &job{options: o, progress: stderr}
	j.login = func(ctx context.Context, host string) (sshx.Config, error) {
		c, err := loader.Load(ctx, host)
		if password := os.Getenv("SUDO_PASSWORD"); password != "" {
			c.SudoPassword = func() (string, error) { return password, nil }
		}
		return c, err
	}

	return j.run(ctx, stdout)
}

func parseFlags(args []string, stderr io.Writer) (options, error) {
	o := options{interval: 5 * time.Second}
	flags := flag.NewFlagSet("replace-key", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}

	flags.Func("remove", "a `file` of public keys to remove, or a SHA256:… fingerprint; may be repeated", func(arg string) error {
		if strings.HasPrefix(arg, "SHA256:") {
			o.remove = append(o.remove, arg)
			return nil
		}
		return appendLines(&o.remove)(arg)
	})
	flags.Func("add", "a `file` of public keys to add; may be repeated", appendLines(&o.add))
	flags.BoolVar(&o.apply, "apply", false, "carry out the plan")

	flags.Func("hosts", "a `file` with one [USER@]HOST[:PORT] to a line", appendLines(&o.hosts))
	flags.BoolVar(&o.sudo, "sudo", false, "remove the key from every account; $SUDO_PASSWORD is sudo's password")
	flags.IntVar(&o.parallel, "parallel", 10, "how many hosts to work on at once")
	flags.StringVar(&o.sshConfig, "F", "", "an ssh_config `file`; $SSH_PASSPHRASE opens its keys")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "how long a host or the repository may take")

	flags.StringVar(&o.repository, "repository", "", "the `URL` of a repository of manifests; HTTPS uses $GIT_USERNAME and $GIT_PASSWORD")
	flags.StringVar(&o.branch, "branch", "", "its branch, if not the default one")
	flags.StringVar(&o.author, "author", "", "the commit's author, as \"`Name <email>`\"")

	flags.StringVar(&o.cluster, "cluster", "", "the `URL` at which \"oc proxy\" listens")
	flags.Func("node", "a node, as core@`HOST`, whose sshd is asked about the keys; may be repeated", func(node string) error {
		o.nodes = append(o.nodes, node)
		return nil
	})
	flags.DurationVar(&o.rolloutTimeout, "rollout-timeout", time.Hour, "how long the cluster may take")

	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.hosts = append(o.hosts, flags.Args()...)

	return o, o.validate()
}

func (o options) validate() error {
	for _, host := range o.hosts {
		if strings.HasPrefix(host, "-") {
			return fmt.Errorf("%s must come before the hosts", host)
		}
	}

	switch {
	case len(o.remove) == 0:
		return errors.New("give -remove a key; see -h")
	case len(o.hosts) == 0 && o.repository == "" && o.cluster == "":
		return errors.New("give hosts, -repository or -cluster; see -h")
	case len(o.nodes) > 0 && o.cluster == "":
		return errors.New("-node needs -cluster")
	case o.parallel < 1:
		return errors.New("-parallel must be at least 1")
	}

	return nil
}
