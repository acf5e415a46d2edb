package gitclone

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/internal/text"
)

const maxURL = 8 << 10

// A location is a parsed repository URL.
type location struct {
	scheme     string // ssh, https or http
	host, port string
	user       string               // of SSH
	userinfo   func() *url.Userinfo // of HTTP; nil if there is none
	path       string               // what an SSH server is asked for
	// The URL as the user wrote it, less credentials, is prefix + rawPath.
	prefix, rawPath string
}

func (l location) String() string { return l.prefix + l.rawPath }
func (l location) addr() string   { return net.JoinHostPort(l.host, l.port) }

// origin is what credentials are bound to.
func (l location) origin() string { return l.scheme + "://" + l.addr() }

// No error repeats the URL, which may hold a password.
var (
	errURLForm     = errors.New("the URL must be ssh://[user@]host[:port]/path, [user@]host:path or https://host/path")
	errURLPassword = errors.New("an SSH URL cannot hold a password; use Config.SSH")
)

var (
	urlForm = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://([^/]*)(.*)$`)
	// [user@]host:path, [user@][IPv6]:path and [[user@]host:port]:path.
	scpForm      = regexp.MustCompile(`^((?:[^/:\[]*@)?(?:\[[^/\]]+\]|[^/:@\[]+)):(.*)$`)
	scpPassword  = regexp.MustCompile(`^[^/]*@[^/]*[:/]`)
	windowsDrive = regexp.MustCompile(`^[A-Za-z]:[/\\]`)
	mistyped     = regexp.MustCompile(`(?i)\s|^(https?|ssh)$`) // a pasted command, or a slash short
	// A slash in a password makes a host and port of the user and what precedes it.
	splitPassword = regexp.MustCompile(`^[^/]*//[^/@\[]*:[0-9]*/[^/@]+@[^/]+/`)
	hostName      = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	percentCode   = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

func parseURL(raw string) (location, error) {
	if len(raw) > maxURL {
		return location{}, because(errLimit, "the URL is longer than 8 KiB")
	}
	raw = strings.TrimSpace(string(text.Decode([]byte(raw))))
	if strings.ContainsFunc(raw, unicode.IsControl) {
		return location{}, errors.New("the URL holds a line break or another control character")
	}
	if m := urlForm.FindStringSubmatch(raw); m != nil {
		switch strings.ToLower(m[1]) {
		case "https", "http":
			return parseHTTP(raw, m[1]+"://"+m[2][strings.LastIndex(m[2], "@")+1:], m[3])
		case "ssh", "git+ssh", "ssh+git":
			path := unescape(m[3])
			if strings.HasPrefix(path, "/~") {
				path = path[1:]
			}
			return parseSSH(unescape(m[2]), location{prefix: m[1] + "://" + m[2], rawPath: m[3], path: path})
		}
		return location{}, errURLForm
	}
	m := scpForm.FindStringSubmatch(raw)
	switch {
	case m == nil || windowsDrive.MatchString(raw) || strings.HasPrefix(m[2], ":") || mistyped.MatchString(m[1]):
		return location{}, errURLForm
	case !strings.Contains(m[1], "@") && scpPassword.MatchString(m[2]):
		return location{}, errURLPassword
	}
	authority := m[1]
	if open := strings.Index(authority, "["); open >= 0 {
		if inside := authority[open+1 : len(authority)-1]; strings.Count(inside, ":") < 2 {
			authority = authority[:open] + inside
		}
	}
	return parseSSH(authority, location{prefix: m[1] + ":", rawPath: m[2], path: m[2]})
}

// unescape leaves a stray % alone, as git does.
func unescape(s string) string {
	return percentCode.ReplaceAllStringFunc(s, func(code string) string {
		decoded, _ := url.PathUnescape(code) // the pattern admits only valid codes
		return decoded
	})
}

func parseSSH(authority string, l location) (location, error) {
	l.scheme = "ssh"
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		l.user, authority = authority[:at], authority[at+1:]
	}
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(authority, "["), "]")
	}
	switch {
	case strings.Contains(l.user, ":"):
		return location{}, errURLPassword
	case strings.Trim(l.path, "/") == "":
		return location{}, errors.New("the URL names no repository")
	case strings.HasPrefix(l.path, "-") || strings.ContainsFunc(l.path+l.user, unicode.IsControl):
		return location{}, errors.New("the URL's path starts with a dash, or it encodes a control character")
	}
	return l.at(host, cmp.Or(port, "22"))
}

func parseHTTP(raw, prefix, rawPath string) (location, error) {
	u, err := url.Parse(raw)
	if err != nil || strings.ContainsAny(raw, "?#") || splitPassword.MatchString(raw) {
		return location{}, errors.New("the HTTP URL is malformed or has a query; percent-encode any of / ? # % @ in a password")
	}
	l := location{scheme: u.Scheme, prefix: prefix, rawPath: rawPath}
	if u.User != nil {
		l.userinfo = func() *url.Userinfo { return u.User }
	}
	return l.at(u.Hostname(), httpPort(u))
}

func httpPort(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

func (l location) at(host, port string) (location, error) {
	host = strings.ToLower(host)
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return location{}, errors.New("the URL's port must be a number from 1 to 65535; after ssh:// a slash, not a colon, starts the path")
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return location{}, errURLForm
	}
	l.host, l.port = host, strconv.FormatUint(number, 10)
	return l, nil
}

// resolve parses a submodule's URL, which may be relative to l.
func (l location) resolve(ref string) (location, error) {
	if !strings.HasPrefix(ref, "./") && !strings.HasPrefix(ref, "../") {
		return parseURL(ref)
	}
	path, rooted := strings.CutPrefix(strings.TrimRight(l.rawPath, "/"), "/")
	parts := strings.Split(path, "/")
	for part := range strings.SplitSeq(strings.TrimRight(ref, "/"), "/") {
		switch {
		case part == ".." && len(parts) == 0:
			return location{}, errors.New("the relative URL climbs out of the host")
		case part == "..":
			parts = parts[:len(parts)-1]
		case part != "." && part != "":
			parts = append(parts, part)
		}
	}
	if path = strings.Join(parts, "/"); rooted || l.scheme != "ssh" {
		path = "/" + path
	}
	return parseURL(l.prefix + path)
}

// git-shell and hosted servers parse the command themselves, and know only the
// escapes that git makes.
var gitQuoter = strings.NewReplacer(`'`, `'\''`, `!`, `'\!'`)

func (l location) command(service string) string {
	return service + " '" + gitQuoter.Replace(l.path) + "'"
}
