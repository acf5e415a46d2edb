package sshx_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func TestRSAOffers(t *testing.T) {
	for list, tc := range map[string]struct {
		want    string
		refused int
	}{
		"ssh-rsa,rsa-sha2-256,rsa-sha2-512": {"rsa-sha2-512", 0},
		"ssh-rsa,rsa-sha2-256":              {"rsa-sha2-256", 0},
		"ssh-rsa":                           {"", 2},
	} {
		s, c := serve(t, sshtest.Options{Configure: func(sc *ssh.ServerConfig) { sc.PublicKeyAuthAlgorithms = strings.Split(list, ",") }})
		if tc.want == "" {
			wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, "rsa-sha2-512 SHA256:", "rsa-sha2-256 SHA256:", "SHA-1 only")
		} else if got := dial(t, s.Addr, c).Negotiated(); got.Login.Algorithm != tc.want || got.HostKeyAlgorithm != "ssh-ed25519" || got.ServerVersion != "SSH-2.0-Go" {
			t.Errorf("%s: %+v", list, got)
		}
		if s.Refused() != tc.refused {
			t.Errorf("%s: the server refused %d offers, want %d", list, s.Refused(), tc.refused)
		}

		conn, err := ssh.Dial("tcp", s.Addr, must(c.ClientConfig(s.Addr)))
		if (err == nil) != (tc.want != "") {
			t.Fatalf("%s with ClientConfig: %v", list, err)
		}
		if err == nil {
			must(must(conn.NewSession()).Output("true"))
			conn.Close()
		}
		if slices.ContainsFunc(s.Logins(), func(l sshtest.Login) bool { return l.UserAlgorithm != tc.want }) {
			t.Errorf("%s: the server saw %v", list, s.Logins())
		}
	}
}

func TestClientConfigListsNoSHA1AndAllTheRest(t *testing.T) {
	c := sshx.Config{User: "core", Signers: []ssh.Signer{raw("rsa")}, KnownHosts: known("a " + fixture("rsa.pub") + "b " + fixture("ed25519.pub"))}
	got, supported := must(c.ClientConfig("a")), ssh.SupportedAlgorithms()
	if !slices.Equal(got.HostKeyAlgorithms, []string{"rsa-sha2-512", "rsa-sha2-256"}) || !slices.Equal(got.KeyExchanges, supported.KeyExchanges) ||
		!slices.Equal(got.MACs, slices.DeleteFunc(supported.MACs, func(m string) bool { return m == "hmac-sha1" })) {
		t.Errorf("got %v %v %v", got.HostKeyAlgorithms, got.KeyExchanges, got.MACs)
	}
}

func TestNegotiationFailures(t *testing.T) {
	oldRSA := restricted(raw("rsa"), "ssh-rsa")
	for _, tc := range []struct {
		keys   []ssh.Signer
		config ssh.Config
		known  string
		want   error
		words  string
	}{
		{keys: []ssh.Signer{oldRSA}, want: sshx.ErrSHA1Only, words: "host signature"},
		{keys: []ssh.Signer{oldRSA, raw("ed25519")}, known: "rsa.pub", want: sshx.ErrSHA1Only, words: "other keys"},
		{known: "rsa.pub", want: sshx.ErrHostKeyMismatch, words: "offers only ssh-ed25519"},
		{config: ssh.Config{KeyExchanges: []string{ssh.InsecureKeyExchangeDH14SHA1}}, want: sshx.ErrSHA1Only, words: "key exchange"},
		{config: ssh.Config{Ciphers: []string{"aes128-ctr"}, MACs: []string{"hmac-sha1"}}, want: sshx.ErrSHA1Only, words: "hmac-sha1"},
		{config: ssh.Config{Ciphers: []string{"3des-cbc"}}, words: "3des-cbc"},
	} {
		s, c := serve(t, sshtest.Options{HostKeys: tc.keys, Configure: func(sc *ssh.ServerConfig) { sc.Config = tc.config }})
		if tc.known != "" {
			c.KnownHosts = known("* " + fixture(tc.known))
		}
		// Wait must not retry any of these.
		_, err := sshx.Wait(t.Context(), s.Addr, c, sshx.WaitOptions{Progress: func(err error) { t.Fatalf("retrying %v", err) }})
		wantError(t, err, tc.want, "core@"+s.Addr, "SSH-2.0-Go", tc.words)
		if _, err := ssh.Dial("tcp", s.Addr, must(c.ClientConfig(s.Addr))); err == nil {
			t.Errorf("ClientConfig got past %s", tc.words)
		}
	}
}

func TestServersThatNeverLogIn(t *testing.T) {
	say := func(text string, then func(net.Conn)) string {
		return listenTCP(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 100))
			_, _ = io.WriteString(conn, text)
			then(conn)
		})
	}
	hangUp := func(net.Conn) {}
	closed, c := serve(t, sshtest.Options{})
	closed.Close()
	for _, tc := range []struct {
		addr  string
		stage sshx.Stage
		words string
	}{
		{closed.Addr, sshx.StageConnect, "still booting"},
		{say("", hangUp), sshx.StageHandshake, "MaxStartups"},
		{say("Not allowed at this time\r\n", hangUp), sshx.StageHandshake, "PerSourcePenalties"},
		{say("HTTP/1.1 400 \x1b[2J\r\n", hangUp), sshx.StageHandshake, "HTTP/1.1 400"},
		{say("SSH-2.0-half\r\n\x00\x00", hangUp), sshx.StageHandshake, "(SSH-2.0-half)"},
	} {
		err := try(t.Context(), tc.addr, c)
		wantError(t, err, nil, tc.words)
		if failed, ok := errors.AsType[*sshx.DialError](err); !ok || failed.Stage != tc.stage || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%v, want stage %s", err, tc.stage)
		}
	}
	// The report of a server that stalls in the handshake (golang/go 51926).
	for _, greeting := range []string{"", "SSH-2.0-slow\r\n"} {
		wantError(t, try(soon(t), say(greeting, stall), c), context.DeadlineExceeded)
		_, err := sshx.Scan(soon(t), say(greeting, stall), c)
		wantError(t, err, context.DeadlineExceeded)
	}
	c.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() }
	wantError(t, try(soon(t), closed.Addr, c), context.DeadlineExceeded, "security group")
}

func TestIncompleteConfigs(t *testing.T) {
	for words, c := range map[string]sshx.Config{
		"User": {}, "KnownHosts": {User: "core"}, "no Signers": {User: "core", KnownHosts: known("")},
	} {
		_, err := sshx.Wait(t.Context(), "127.0.0.1", c, sshx.WaitOptions{})
		wantError(t, err, nil, words)
	}
}

func TestPasswordAndKeyboardInteractive(t *testing.T) {
	judge := func(answer string) (*ssh.Permissions, error) {
		if answer != "hunter2" {
			return nil, errors.New("no")
		}
		return &ssh.Permissions{}, nil
	}
	password := func(sc *ssh.ServerConfig) {
		sc.PasswordCallback = func(_ ssh.ConnMetadata, p []byte) (*ssh.Permissions, error) { return judge(string(p)) }
	}
	ask := func(echo bool) func(*ssh.ServerConfig) {
		return func(sc *ssh.ServerConfig) {
			sc.KeyboardInteractiveCallback = func(_ ssh.ConnMetadata, challenge ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
				answers, _ := challenge("", "", []string{"?"}, []bool{echo})
				return judge(strings.Join(answers, ""))
			}
		}
	}
	for method, configure := range map[string]func(*ssh.ServerConfig){"password": password, "keyboard-interactive": ask(false)} {
		s, c := serve(t, sshtest.Options{Configure: configure})
		c.Signers, c.Password = []ssh.Signer{raw("ecdsa")}, func() (string, error) { return "hunter2", nil }
		if got := dial(t, s.Addr, c).Negotiated().Login; got.String() != method {
			t.Errorf("logged in with %v", got)
		}
		own := c
		own.KeyboardInteractive = func(string, string, []string, []bool) ([]string, error) { return []string{"hunter2"}, nil }
		must(ssh.Dial("tcp", s.Addr, must(own.ClientConfig(s.Addr)))).Close()
		declined := errors.New("declined")
		c.Password = func() (string, error) { return "", declined }
		_, err := sshx.Wait(t.Context(), s.Addr, c, sshx.WaitOptions{})
		wantError(t, err, declined)
		c.Signers, c.Password = nil, func() (string, error) { return "wrong", nil }
		wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, "refused "+method, "the password")
	}
	s, c := serve(t, sshtest.Options{})
	c.Signers, c.Password = nil, func() (string, error) { t.Error("the password was asked for"); return "", nil }
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, "takes only [publickey]")

	s, _ = serve(t, sshtest.Options{Configure: ask(true)})
	c.KnownHosts = known(string(s.KnownHosts()))
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, "set Config.KeyboardInteractive")
}

func TestExpiredCertificateIsPointedOut(t *testing.T) {
	s, c := serve(t, sshtest.Options{})
	expired := certify(raw("ecdsa").PublicKey(), raw("ed25519"), ssh.UserCert, "core", func(c *ssh.Certificate) { c.ValidBefore = 1 })
	c.Signers = []ssh.Signer{must(ssh.NewCertSigner(expired, raw("ecdsa")))}
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, "expired at 1970")
}

func TestScan(t *testing.T) {
	s, _ := serve(t, sshtest.Options{HostKeys: []ssh.Signer{raw("ed25519"), raw("ecdsa"), raw("rsa")}})
	host := must(sshx.Scan(t.Context(), "node", sshx.Config{DialContext: to(s.Addr)}))
	want := strings.ReplaceAll("node "+fixture("ed25519.pub")+"node "+fixture("ecdsa.pub")+"node "+fixture("rsa.pub"), " \n", "\n")
	if string(host.KnownHosts) != want || len(host.Keys) != 3 || len(s.Logins())+s.Refused() != 0 {
		t.Errorf("Scan = %s", host.KnownHosts)
	}
	s, _ = serve(t, sshtest.Options{HostKeys: []ssh.Signer{restricted(raw("rsa"), "ssh-rsa")}})
	host, err := sshx.Scan(t.Context(), s.Addr, sshx.Config{})
	wantError(t, err, sshx.ErrSHA1Only)
	if host.ServerVersion != "SSH-2.0-Go" || !slices.Equal(host.Offered.HostKeys, []string{"ssh-rsa"}) {
		t.Errorf("Scan = %+v", host)
	}
}

func TestWait(t *testing.T) {
	t.Parallel()
	s, c := serve(t, sshtest.Options{})
	var failures []string
	notYet := errors.New("old boot ID")
	c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if len(failures) == 0 {
			return nil, errors.New("connection refused")
		}
		return to(addr)(ctx, network, addr)
	}
	client := must(sshx.Wait(t.Context(), s.Addr, c, sshx.WaitOptions{
		Progress: func(err error) { failures = append(failures, err.Error()) },
		Ready: func(context.Context, *sshx.Client) error {
			if len(failures) == 1 {
				return notYet
			}
			return nil
		},
	}))
	client.Close()
	if len(failures) != 2 || failures[1] != notYet.Error() {
		t.Errorf("failures = %q", failures)
	}

	ctx, cancel := context.WithCancel(t.Context())
	c.Signers = []ssh.Signer{raw("ecdsa")}
	_, err := sshx.Wait(ctx, s.Addr, c, sshx.WaitOptions{Progress: func(error) { cancel() }})
	wantError(t, err, sshx.ErrAuth)
	wantError(t, err, context.Canceled)
}

func TestPasswordAnswersOnePromptOnly(t *testing.T) {
	second := make(chan []string, 1)
	s, c := serve(t, sshtest.Options{Configure: func(sc *ssh.ServerConfig) {
		sc.KeyboardInteractiveCallback = func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			_, _ = ask("", "", []string{"Password: "}, []bool{false})
			answers, err := ask("", "", []string{"New password: "}, []bool{false})
			second <- answers
			return nil, err
		}
	}})
	c.Signers, c.Password = nil, func() (string, error) { return "hunter2", nil }
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, "more than a password")
	if answers := <-second; len(answers) > 0 {
		t.Errorf("the second prompt got %q", answers)
	}
}

func TestStepThatAsksNothingNeedsNoCredential(t *testing.T) {
	for _, questions := range [][]string{nil, {"Code: "}} {
		s, c := serve(t, sshtest.Options{Configure: func(sc *ssh.ServerConfig) {
			sc.BannerCallback = func(ssh.ConnMetadata) string { return "Hello\x1b\n" }
			sc.VerifiedPublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey, *ssh.Permissions, string) (*ssh.Permissions, error) {
				return nil, &ssh.PartialSuccessError{Next: ssh.ServerAuthCallbacks{
					KeyboardInteractiveCallback: func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
						answers, err := ask("", "", questions, make([]bool, len(questions)))
						if len(answers) > 0 {
							t.Errorf("we answered %q", answers)
						}
						return nil, err
					},
				}}
			}
		}})
		if questions != nil {
			wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, "also requires one of [keyboard-interactive]")
			continue
		}
		if n := dial(t, s.Addr, c).Negotiated(); n.Login.Method != "publickey" || n.Banner != "Hello\ufffd" {
			t.Errorf("negotiated %+v", n)
		}
		must(ssh.Dial("tcp", s.Addr, must(c.ClientConfig(s.Addr)))).Close()
	}
}

func TestConnectTimeoutSparesTheLogin(t *testing.T) {
	t.Parallel()
	s, c := serve(t, sshtest.Options{Configure: func(sc *ssh.ServerConfig) {
		sc.PasswordCallback = func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, nil }
	}})
	c.ConnectTimeout = 20 * time.Millisecond
	wantError(t, try(t.Context(), listenTCP(t, stall), c), context.DeadlineExceeded, "ConnectTimeout", "no SSH greeting")
	slow := c
	slow.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() }
	wantError(t, try(t.Context(), s.Addr, slow), context.DeadlineExceeded, "no answer")

	c.ConnectTimeout, c.Signers = 2*time.Second, nil
	c.Password = func() (string, error) { time.Sleep(c.ConnectTimeout); return "", nil }
	dial(t, s.Addr, c)
}
