package authorizedkeys_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/authorizedkeys"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

// The stand-in admits a fixed set of keys, whatever its file holds. That the real
// servers follow their files is shown in integration/authorizedkeys.

const keysFile = "/home/test/.ssh/authorized_keys"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *sshx.Signer {
	signer, _, err := sshx.GenerateKey(sshx.Ed25519)
	return must(signer, err)
}

func startHost(t *testing.T, content string, admitted ...*sshx.Signer) *sshxtest.Server {
	hosts := make(chan *sshxtest.Server, 1)
	o := sshxtest.Options{Files: map[string]sshxtest.File{keysFile: {Content: []byte(content), Mode: 0o640}}}
	for _, signer := range admitted {
		o.Authorized = append(o.Authorized, signer.PublicKey())
	}

	o.Run = func(_ context.Context, c *sshxtest.Command) int {
		if words := strings.Fields(strings.ReplaceAll(c.Line, "'", "")); words[0] == "printf" {
			fmt.Fprint(c.Stdout, words[2], words[3])
			return 0
		}

		host := <-hosts
		hosts <- host
		record := func(text string) { fmt.Fprintf(c.Stdout, "\n%s %s\n", c.Env["LATCHKEY_MARKER"], text) }
		record("account test:1:1:/home/test")
		record("ready")
		for paths := bufio.NewScanner(c.Stdin); paths.Scan(); {
			record("pattern " + paths.Text())
			if file, exists := host.File(paths.Text()); exists {
				record("file " + paths.Text())
				fmt.Fprintf(c.Stdout, "%s", file.Content)
			}
		}
		record("end")
		return 0
	}

	host := must(sshxtest.Start(o))
	hosts <- host
	t.Cleanup(host.Close)
	return host
}

func contentOf(host *sshxtest.Server) string {
	file, _ := host.File(keysFile)
	return string(file.Content)
}

func TestRotateKeepsEveryOtherByte(t *testing.T) {
	old, other, fresh := newKey(), newKey(), newKey()
	const comment = "# \xff theirs\r\n\n"
	kept := `no-pty,command="echo a,b" ` + other.AuthorizedKey() + " me"
	host := startHost(t, comment+`from="10.0.0.0/8" `+old.AuthorizedKey()+" gone\r\n"+kept, fresh)
	options := authorizedkeys.RotateOptions{Add: []string{fresh.AuthorizedKey()}, Remove: []string{ssh.FingerprintSHA256(old.PublicKey())}, DryRun: true}

	before := contentOf(host)
	plan := must(authorizedkeys.Rotate(t.Context(), host.Addr, host.Config(), options))
	if len(plan.Added) != 1 || len(plan.Removed) != 1 || contentOf(host) != before {
		t.Errorf("the dry run gave:\n%v", plan)
	}

	options.DryRun = false
	report := must(authorizedkeys.Rotate(t.Context(), host.Addr, host.Config(), options))
	if want := comment + kept + "\n" + fresh.AuthorizedKey() + "\n"; contentOf(host) != want {
		t.Errorf("the file is %q, want %q", contentOf(host), want)
	}
	if !strings.HasPrefix(report.String(), plan.String()) || len(report.Refused) != 1 {
		t.Errorf("the plan was:\n%v\nand the report is:\n%v", plan, report)
	}

	// The fingerprint alone cannot be put to the server.
	if again := must(authorizedkeys.Rotate(t.Context(), host.Addr, host.Config(), options)); again.Changed() || len(again.Unasked) != 1 {
		t.Errorf("the rerun gave:\n%v", again)
	}

	client := must(sshx.Dial(t.Context(), host.Addr, host.Config()))
	defer client.Close()
	keys := must(authorizedkeys.List(t.Context(), client, authorizedkeys.ListOptions{}))
	if got := fmt.Sprintf("%d %q %s %s", len(keys), keys[0].Options, keys[0].Comment, keys[0].File); got != `2 ["no-pty" "command=\"echo a,b\""] me `+keysFile {
		t.Errorf("List gave %s", got)
	}
}

func TestLockoutAndStillAccepted(t *testing.T) {
	old, fresh := newKey(), newKey()
	host := startHost(t, old.AuthorizedKey()+"\n", old)
	options := authorizedkeys.RotateOptions{Remove: []string{old.AuthorizedKey()}}

	config := host.Config()
	for _, signers := range [][]ssh.Signer{{old}, {old, fresh}} {
		config.Signers = signers
		if _, err := authorizedkeys.Rotate(t.Context(), host.Addr, config, options); !errors.Is(err, authorizedkeys.ErrLockout) || contentOf(host) == "" {
			t.Errorf("with %d signers: got %v", len(signers), err)
		}
	}

	report, err := authorizedkeys.Rotate(t.Context(), host.Addr, host.Config(), options)
	if !errors.Is(err, authorizedkeys.ErrStillAccepted) || len(report.Removed) != 1 || len(report.StillAccepted) != 1 {
		t.Errorf("got %v after:\n%v", err, report)
	}
}

func TestBadKeysAreRefusedBeforeAnyLogin(t *testing.T) {
	host := startHost(t, "")
	signer, private, err := sshx.GenerateKey(sshx.Ed25519)
	good := must(signer, err).AuthorizedKey()

	for words, o := range map[string]authorizedkeys.RotateOptions{
		"no key to add":     {},
		"is a private key":  {Add: []string{string(private)}},
		"then one space":    {Add: []string{strings.Replace(good, "ssh-", "ssh ", 1)}},
		"cut short":         {Add: []string{good, good[:50]}},
		"to add is empty":   {Add: []string{"# a comment\n"}},
		"fingerprint will":  {Remove: []string{"SHA256:short"}},
		"remove is a priva": {Remove: []string{string(private)}},
		"also among":        {Add: []string{good}, Remove: []string{good + " a comment"}},
		"needs Sudo":        {Add: []string{good}, Account: "root"},
	} {
		_, err := authorizedkeys.Rotate(t.Context(), host.Addr, host.Config(), o)
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), strings.Split(string(private), "\n")[3]) {
			t.Errorf("got %v, want %q in it and no secret", err, words)
		}
	}
	if _, err := authorizedkeys.Accepts(t.Context(), host.Addr, host.Config(), string(private)); err == nil || host.Logins() > 0 {
		t.Errorf("got %v after %d logins", err, host.Logins())
	}
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	key := newKey()
	host := startHost(t, key.AuthorizedKey()+"\n", key)

	for form, data := range savedforms.Of(key.AuthorizedKey() + " é\n") {
		report, err := authorizedkeys.Rotate(t.Context(), host.Addr, host.Config(), authorizedkeys.RotateOptions{Add: []string{string(data)}})
		accepted, acceptsErr := authorizedkeys.Accepts(t.Context(), host.Addr, host.Config(), string(data))
		if err != nil || report.Changed() || acceptsErr != nil || !accepted {
			t.Errorf("%s: %v, %v, %v", form, report, err, acceptsErr)
		}
	}
}

func TestAcceptsGivesNoAnswerForABastionsRefusal(t *testing.T) {
	host, bastion := startHost(t, ""), startHost(t, "")
	bastion.RefuseLogins(true)
	config := host.Config()
	config.DialContext = sshx.Jump(bastion.Addr, bastion.Config())

	own := must(sshx.Pin(bastion.Config().Signers[0])).AuthorizedKey()
	if _, err := authorizedkeys.Accepts(t.Context(), host.Addr, config, own); err == nil {
		t.Error("the bastion's refusal passed for the host's")
	}
}
