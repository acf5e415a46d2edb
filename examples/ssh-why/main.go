// Command ssh-why tells what an SSH host offers and why a login to it fails.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx"
)

const usage = `usage: ssh-why [flags] [USER@]HOST[:PORT]

Shows the host's version, algorithms and keys. With a USER it also logs in once,
runs nothing, and says what was negotiated or why it failed. It never uses SHA-1
and does not read ssh_config. A key's passphrase comes from $SSH_PASSPHRASE.

`

type options struct {
	keyFile, knownHosts, jumps, proxy string
	timeout                           time.Duration
	verbose                           bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var o options
	flags := flag.NewFlagSet("ssh-why", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() { fmt.Fprint(stderr, usage); flags.PrintDefaults() }
	flags.StringVar(&o.keyFile, "i", "", "private key `file` (default: the agent's keys, and ~/.ssh/id_*)")
	flags.StringVar(&o.knownHosts, "known-hosts", "", "known_hosts `file` (default ~/.ssh/known_hosts)")
	flags.StringVar(&o.jumps, "J", "", "`bastions`, as USER@HOST[:PORT] with commas between")
	flags.StringVar(&o.proxy, "proxy", "", "`URL` of an HTTP or SOCKS5 proxy before the first hop")
	flags.DurationVar(&o.timeout, "timeout", 20*time.Second, "time limit for everything")
	flags.BoolVar(&o.verbose, "v", false, "log each connection, with the algorithms that both sides offer")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() > 1 && strings.HasPrefix(flags.Arg(1), "-"):
		fmt.Fprintf(stderr, "ssh-why: flags go before the host; move %s\n", flags.Arg(1))
		flags.Usage()
		return 2
	case flags.NArg() != 1:
		fmt.Fprintf(stderr, "ssh-why: name exactly one host, not %d\n", flags.NArg())
		flags.Usage()
		return 2
	}

	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()

	if err := examine(ctx, flags.Arg(0), o, stdout, stderr); err != nil {
		fmt.Fprintln(stderr, err)
		return 1
	}

	return 0
}

func examine(ctx context.Context, target string, o options, out, stderr io.Writer) (err error) {
	user, addr := split(target)
	var c sshx.Config
	if user != "" || o.jumps != "" {
		c, err = credentials(ctx, o, stderr)
		if err != nil {
			return err
		}
	}

	if o.verbose {
		c.Logger = slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}

	if o.proxy != "" {
		c.DialContext, err = sshx.Proxy(o.proxy, nil)
		if err != nil {
			return err
		}
	}

	for _, jump := range strings.FieldsFunc(o.jumps, func(r rune) bool { return r == ',' }) {
		jumpUser, jumpAddr := split(jump)
		c.User = cmp.Or(jumpUser, user)
		if c.User == "" {
			return errors.New("write each bastion as USER@HOST")
		}
		c.DialContext = sshx.Jump(jumpAddr, c)
	}

	host, err := sshx.Scan(ctx, addr, c)
	if host.ServerVersion != "" {
		show(out, "server", host.ServerVersion)
		show(out, "key exchange", host.Offered.KeyExchanges...)
		show(out, "signatures", host.Offered.HostKeys...)
		show(out, "ciphers", host.Offered.Ciphers...)
		show(out, "MACs", host.Offered.MACs...)
	}

	for _, key := range host.Keys {
		show(out, "host key", key.Type(), ssh.FingerprintSHA256(key))
	}

	if err != nil || user == "" {
		return err
	}

	c.User = user
	client, err := sshx.Dial(ctx, addr, c)
	if err != nil {
		return err
	}
	defer client.Close()

	n := client.Negotiated()
	show(out, "negotiated", n.KeyExchange, n.HostKeyAlgorithm, n.Cipher, n.MAC)
	show(out, "login", "works with", n.Login.String())
	return nil
}

func show(out io.Writer, label string, values ...string) {
	fmt.Fprintf(out, "%-13s %s\n", label, strings.TrimSpace(strings.Join(values, " ")))
}

func split(target string) (user, addr string) {
	at := strings.LastIndexByte(target, '@')
	return target[:max(at, 0)], target[at+1:]
}

func credentials(ctx context.Context, o options, stderr io.Writer) (c sshx.Config, err error) {
	home, _ := os.UserHomeDir()
	lines, err := os.ReadFile(cmp.Or(o.knownHosts, filepath.Join(home, ".ssh", "known_hosts")))
	// Without the default file every host is unknown, which the login then says.
	if err != nil && (o.knownHosts != "" || !errors.Is(err, os.ErrNotExist)) {
		return c, err
	}

	c.KnownHosts, err = sshx.ParseKnownHosts(lines)
	if err != nil {
		return c, err
	}

	if o.keyFile != "" {
		c.Signers, err = readKey(o.keyFile)
		return c, err
	}

	// As ssh does: the agent's keys, and then the usual files.
	c.Signers, err = sshx.AgentSigners(ctx, os.Getenv("SSH_AUTH_SOCK"), "")
	for _, name := range []string{"id_rsa", "id_ecdsa", "id_ed25519"} {
		signers, err := readKey(filepath.Join(home, ".ssh", name))
		c.Signers = append(c.Signers, signers...)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			fmt.Fprintln(stderr, "skipped", err)
		}
	}

	if len(c.Signers) == 0 {
		return c, fmt.Errorf("no -i was given, ~/.ssh has no usable key, and: %w", err)
	}

	return c, nil
}

// readKey returns the key, after its certificate if it has one.
func readKey(file string) ([]ssh.Signer, error) {
	key, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}

	signer, err := sshx.ParseSigner(key, []byte(os.Getenv("SSH_PASSPHRASE")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	cert, err := os.ReadFile(file + "-cert.pub")
	if err != nil {
		return []ssh.Signer{signer}, nil
	}

	certified, err := signer.WithCertificate(cert)
	if err != nil {
		return nil, fmt.Errorf("%s-cert.pub: %w", file, err)
	}

	return []ssh.Signer{certified, signer}, nil
}
