package sshconfig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey/latchkey/internal/text"
)

// A hop is a host as the user names it.
type hop struct{ user, host, port string }

// Both end up on ssh's command line and in a ProxyCommand, so they must hold
// nothing that ssh or a shell acts on.
var (
	hostName = regexp.MustCompile(`^([\w][\w.+-]{0,254}|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*(%[\w.-]+)?)$`)
	userName = regexp.MustCompile(`^[\w][\w.+@-]{0,254}$`)
)

func parseHop(given string) (h hop, _ error) {
	given = strings.TrimSpace(given)
	at := strings.LastIndexByte(given, '@')
	h.user, h.host = given[:max(at, 0)], given[at+1:]
	valid := at < 0 || userName.MatchString(h.user)
	if host, port, err := net.SplitHostPort(h.host); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		h.host, h.port, valid = host, strconv.FormatUint(number, 10), valid && err == nil && number > 0
	} else if strings.HasPrefix(h.host, "[") && strings.HasSuffix(h.host, "]") {
		h.host = h.host[1 : len(h.host)-1]
	}
	if !valid || !hostName.MatchString(h.host) {
		// The input stays out of the message: it may be a URL with a password.
		return h, errors.New("the host must be [user@]name[:port], of letters, digits and . _ + -, and start with a letter or digit")
	}
	return h, nil
}

func sameHost(a, b string) bool {
	ip, err := netip.ParseAddr(a)
	other, _ := netip.ParseAddr(b)
	return strings.EqualFold(a, b) || err == nil && ip == other
}

// settings are what ssh -G printed for a hop.
type settings struct {
	hop    hop
	values map[string][]string
}

func ask(ctx context.Context, o Options, h hop, jumps string) (settings, error) {
	args := []string{"-G"}
	for _, flag := range [][2]string{{"-F", o.File}, {"-l", h.user}, {"-p", h.port}, {"-J", jumps}} {
		if flag[1] != "" {
			args = append(args, flag[:]...)
		}
	}
	cmd := exec.CommandContext(ctx, cmp.Or(o.Program, "ssh"), append(args, "--", h.host)...)
	var stdout bytes.Buffer
	var stderr tail
	// A Match exec may leave a child behind that holds the output open.
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	detach(cmd)
	cmd.Cancel = func() error { return kill(cmd.Process) }
	if err := cmd.Start(); err != nil && ctx.Err() == nil {
		return settings{}, fmt.Errorf("ssh_config is read by the ssh program, which cannot be run; install OpenSSH's client or set Options.Program: %w", err)
	}
	switch err := cmd.Wait(); {
	case ctx.Err() != nil:
		return settings{}, ctx.Err()
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return settings{}, fmt.Errorf("ssh -G: %w: %s", err, text.Printable(stderr.String()))
	}
	s := parseSettings(h, stdout.String())
	if s.one("hostname") == "" || s.one("port") == "" {
		return s, errors.New("ssh -G printed no settings; it must be OpenSSH 6.8 or later")
	}
	return s, nil
}

func parseSettings(h hop, printed string) settings {
	s := settings{hop: h, values: map[string][]string{}}
	for line := range strings.Lines(printed) {
		name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		s.values[name] = append(s.values[name], value)
	}
	return s
}

// one returns a setting, where "none" is as good as unset.
func (s settings) one(name string) string {
	values := s.values[name]
	if len(values) == 0 || values[0] == "none" && name != "user" && name != "hostname" && name != "identityagent" {
		return ""
	}
	return values[0]
}

func (s settings) is(name string) bool { return s.one(name) == "yes" || s.one(name) == "true" }

func (s settings) seconds(name string) time.Duration {
	n, _ := strconv.Atoi(s.one(name)) // unset is zero
	return time.Duration(n) * time.Second
}

// resolve is the Config's Resolve.
func (s settings) resolve(addr string) (connect, knownAs string, _ error) {
	dialled, err := parseHop(addr)
	if err != nil || !sameHost(dialled.host, s.hop.host) || dialled.user != "" && dialled.user != s.hop.user {
		return "", "", fmt.Errorf("sshconfig: this Config serves %s alone; call Load for each host", s.hop.host)
	}
	if !hostName.MatchString(s.one("hostname")) {
		return "", "", fmt.Errorf("the HostName %q is no host's name or address", s.one("hostname"))
	}
	port := s.one("port")
	// A Git URL without a port arrives with 22, so that cannot override Port.
	if dialled.port != "" && dialled.port != "22" {
		port = dialled.port
	}
	connect = net.JoinHostPort(s.one("hostname"), port)
	return connect, cmp.Or(s.one("hostkeyalias"), connect), nil
}
