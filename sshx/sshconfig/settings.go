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

// The input stays out of the message: it may be a URL with a password.
var errBadHost = errors.New("the host must be [user@]name[:port], of letters, digits and . _ + -, and start with a letter or digit")

func parseHop(given string) (hop, error) {
	h := hop{host: strings.TrimSpace(given)}
	if at := strings.LastIndexByte(h.host, '@'); at >= 0 {
		h.user = h.host[:at]
		h.host = h.host[at+1:]
		if !userName.MatchString(h.user) {
			return hop{}, errBadHost
		}
	}

	if host, port, err := net.SplitHostPort(h.host); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return hop{}, errBadHost
		}
		h.host = host
		h.port = strconv.FormatUint(number, 10)
	} else if strings.HasPrefix(h.host, "[") && strings.HasSuffix(h.host, "]") {
		h.host = h.host[1 : len(h.host)-1]
	}

	if !hostName.MatchString(h.host) {
		return hop{}, errBadHost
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

// A query is one question to ssh -G.
type query struct {
	hop hop
	// isBastion says that a ProxyJump names the hop, with earlierJumps before it.
	isBastion    bool
	earlierJumps string
}

// arguments ask about the kind of session that is to come, which Match sessiontype can test.
func (q query) arguments(o Options) []string {
	args := []string{"-G"}
	for _, flag := range [][2]string{{"-F", o.File}, {"-l", q.hop.user}, {"-p", q.hop.port}, {"-J", q.earlierJumps}} {
		if flag[1] != "" {
			args = append(args, flag[:]...)
		}
	}

	if q.isBastion {
		return append(args, "-N", "--", q.hop.host)
	}

	return append(args, "--", q.hop.host, "true")
}

func (q query) ask(ctx context.Context, o Options) (settings, error) {
	args := q.arguments(o)
	printed, err := runSSH(ctx, o, args)

	// ssh refuses a command beside a RemoteCommand. Releases before 7.6 refuse the option that drops that.
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		if retried, retryErr := runSSH(ctx, o, append([]string{"-oRemoteCommand=none"}, args...)); retryErr == nil {
			printed = retried
			err = nil
		}
	}

	if err != nil {
		return settings{}, err
	}

	s := parseSettings(q.hop, printed)
	if s.one("hostname") == "" || s.one("port") == "" {
		return settings{}, errors.New("ssh -G printed no settings; it must be OpenSSH 6.8 or later")
	}

	return s, nil
}

func runSSH(ctx context.Context, o Options, args []string) (string, error) {
	var stdout bytes.Buffer
	var stderr tail
	cmd := exec.CommandContext(ctx, cmp.Or(o.Program, "ssh"), args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second // a Match exec may leave a child behind that holds the output open
	cmd.Cancel = func() error { return kill(cmd.Process) }
	detach(cmd)

	if err := cmd.Start(); err != nil && ctx.Err() == nil {
		return "", fmt.Errorf("ssh_config is read by the ssh program, which cannot be run; install OpenSSH's client or set Options.Program: %w", err)
	}

	err := cmd.Wait()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("ssh -G: %w: %s", err, text.Printable(stderr.String()))
	}

	return stdout.String(), nil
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
	if len(values) == 0 {
		return ""
	}

	noneIsAValue := name == "user" || name == "hostname" || name == "identityagent"
	if values[0] == "none" && !noneIsAValue {
		return ""
	}

	return values[0]
}

func (s settings) isOn(name string) bool {
	return s.one(name) == "yes" || s.one(name) == "true"
}

// isOff is false of a setting that ssh did not print.
func (s settings) isOff(name string) bool {
	return s.one(name) == "no" || s.one(name) == "false" || s.one(name) == "off"
}

func (s settings) number(name string) int {
	n, _ := strconv.Atoi(s.one(name)) // unset is zero
	return n
}

func (s settings) seconds(name string) time.Duration {
	return time.Duration(s.number(name)) * time.Second
}

// resolve is the Config's Resolve.
func (s settings) resolve(addr string) (connect, knownAs string, _ error) {
	dialled, err := parseHop(addr)
	otherUser := dialled.user != "" && dialled.user != s.hop.user
	if err != nil || !sameHost(dialled.host, s.hop.host) || otherUser {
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
