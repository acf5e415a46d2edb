// Command eyaml-rotate derives a hiera-eyaml certificate from a private key, and
// moves hieradata files to a new key. Run it with -h for help.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/big"
	"os"
	"os/signal"
	"syscall"

	"github.com/latchkey/latchkey/eyamlkeys"
)

const usage = `eyaml-rotate derives hiera-eyaml certificates and moves files to a new key.

  eyaml-rotate cert [-serial N] [-cn NAME] [-like FILE] PRIVATE_KEY
      Print the certificate (public_key.pkcs7.pem) for a private key.
      -serial N   the serial: 1 by default, as in eyaml 3; eyaml 4 and 5 use 0
      -cn NAME    name the issuer, which is empty by default
      -like FILE  replace a lost certificate: take the issuer and serial from
                  the first value in FILE that the key opens

  eyaml-rotate rotate -from OLD_KEY [-from KEY]... -to CERTIFICATE [-n] [-v] FILE...
      Encrypt every PKCS7 value again for the new certificate, and leave all other
      bytes alone. If any value cannot be opened, no file is written. Each file is
      replaced atomically and keeps its mode and owner.
      -from KEY   a private key; add the new one, and a rerun changes nothing
      -to FILE    the new certificate
      -n          report what would change, and write nothing
      -v          log each file and each value's line, key and cipher, never a secret
      A run that takes over a second shows its progress on standard error.

To move a repository to a new key:

  (umask 077; openssl genrsa -out new.key 2048)
  eyaml-rotate cert new.key > new.crt
  eyaml-rotate rotate -from old.key -from new.key -to new.crt $(git grep -l 'ENC\[')
`

var errUsage = errors.New("run eyaml-rotate -h for help")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	err := fmt.Errorf("want the command cert or rotate; %w", errUsage)
	if len(args) > 0 {
		switch args[0] {
		case "cert":
			err = cert(args[1:], stdout)
		case "rotate":
			err = rotate(ctx, args[1:], stdout, stderr)
		case "-h", "-help", "--help", "help":
			err = flag.ErrHelp
		}
	}

	switch {
	case err == nil:
		return 0
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage)
		return 0
	}

	fmt.Fprintln(stderr, "eyaml-rotate:", err)
	if errors.Is(err, errUsage) {
		return 2
	}

	return 1
}

func parseFlags(flags *flag.FlagSet, args []string) error {
	flags.SetOutput(io.Discard)
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w; %w", err, errUsage)
	}
	return nil
}

func load[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return parsed, err
	}

	parsed, err = parse(data)
	if err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}

	return parsed, nil
}

func cert(args []string, stdout io.Writer) error {
	var o eyamlkeys.CertificateOptions
	var flags flag.FlagSet
	flags.Func("serial", "", func(s string) error {
		o.Serial = new(big.Int)
		return o.Serial.UnmarshalText([]byte(s))
	})
	flags.StringVar(&o.CommonName, "cn", "", "")
	like := flags.String("like", "", "")
	if err := parseFlags(&flags, args); err != nil {
		return err
	}
	bothWays := *like != "" && flags.NFlag() > 1
	if flags.NArg() != 1 || bothWays {
		return fmt.Errorf("cert takes either -like or -serial and -cn, and then one private key; %w", errUsage)
	}

	key, err := load(flags.Arg(0), eyamlkeys.ParseKey)
	if err != nil {
		return err
	}

	var certificate *eyamlkeys.Certificate
	if *like == "" {
		certificate, err = key.CertificateWith(o)
	} else {
		certificate, err = load(*like, key.CertificateForDocument)
	}

	if err != nil {
		return err
	}

	_, err = stdout.Write(certificate.PEM())
	return err
}
