package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/sshx"
)

var someHash = strings.Repeat("1", 40)

// pkt frames each line, but for flushes and delimiters.
func pkt(lines ...string) (out []byte) {
	for _, line := range lines {
		if line != flush && line != delimiter {
			out = fmt.Appendf(out, "%04x", len(line)+4)
		}
		out = append(out, line...)
	}
	return out
}

func TestWhatTheServersWordsMean(t *testing.T) {
	for serverErr, want := range map[ServerMessageError]error{
		{Message: "GitLab: The repository is temporarily read-only. Please try again later."}:        nil,
		{StatusCode: 403, Message: "The repository is temporarily read-only."}:                       nil,
		{Message: "ERROR: The key you are authenticating with has been marked as read only."}:        sshx.ErrAuth,
		{Message: "ERROR: The 'org' organization has enabled or enforced SAML SSO. To access this…"}: sshx.ErrAuth,
		{Message: "want " + someHash + " not valid"}:                                                 fault.ErrRefNotFound,
		{Message: "upload-pack: not our ref " + someHash}:                                            fault.ErrRefNotFound,
		{StatusCode: 403, Message: "API rate limit exceeded"}:                                        nil,
		{StatusCode: 403, RetryAfter: time.Minute}:                                                   nil,
		{StatusCode: 403}: sshx.ErrAuth,
		{StatusCode: 404}: fault.ErrRepositoryNotFound,
		{StatusCode: 500, Message: "permission denied"}: nil,
	} {
		if got := serverErr.kind(); !errors.Is(got, want) {
			t.Errorf("%v: %v, want %v", &serverErr, got, want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Unix(1700000000, 0).UTC()
	at := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for _, tc := range []struct {
		header []string
		want   time.Duration
	}{
		{nil, 0},
		{[]string{"Retry-After", "soon"}, 0},
		{[]string{"Retry-After", "120"}, 2 * time.Minute},
		{[]string{"Retry-After", at(time.Hour), "Date", at(59 * time.Minute)}, time.Minute},
		{[]string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "1700000030"}, 30 * time.Second},
		{[]string{"X-RateLimit-Remaining", "9", "X-RateLimit-Reset", "1700000030"}, 0},
	} {
		header := http.Header{}
		for i := 0; i < len(tc.header); i += 2 {
			header.Set(tc.header[i], tc.header[i+1])
		}
		if got := retryAfter(header, now); got != tc.want {
			t.Errorf("%q: %v, want %v", tc.header, got, tc.want)
		}
	}
}

func TestARequestHoldsOnlyWhatTheServerOffers(t *testing.T) {
	one := []plumbing.Hash{plumbing.NewHash(someHash)}
	f := Fetch{Wants: one, Haves: one, Shallows: one, Depth: 1, Filter: NoBlobs, Thin: true, Tags: true}
	for offered, want := range map[string][]byte{
		"":                                 pkt("want H\n", flush, "done\n"),
		"multi_ack side-band shallow":      pkt("want H multi_ack side-band shallow\n", "shallow H\n", "deepen 1\n", flush, "have H\n", "done\n"),
		"version 2,fetch":                  pkt("command=fetch\n", delimiter, "ofs-delta\n", "thin-pack\n", "include-tag\n", "no-progress\n", "want H\n", "done\n", flush),
		"version 2,fetch=filter wait-some": pkt("command=fetch\n", delimiter, "ofs-delta\n", "thin-pack\n", "include-tag\n", "no-progress\n", "want H\n", "filter blob:none\n", "done\n", flush),
	} {
		g := advertisement{capabilities: strings.Fields(offered)}
		if g.version2 = strings.HasPrefix(offered, "version 2"); g.version2 {
			g.capabilities = strings.Split(offered, ",")
		}
		text, _ := g.encodeFetch(f)
		if got := words([]byte(text)); got != strings.ReplaceAll(words(want), "H", someHash) {
			t.Errorf("%q is asked:\n%s", offered, text)
		}
	}
}

// words returns the lines of a request, with | between them.
func words(request []byte) (all string) {
	in := newPktReader(bytes.NewReader(request))
	for line, _, err := in.text(); err == nil; line, _, err = in.text() {
		all += line + "|"
	}
	return all
}

// canned is a stream that gives one reply, whatever it is sent.
type canned struct{ io.Reader }

func (canned) send(body, bool) (bool, error) { return false, nil }
func (canned) finish() error                 { return nil }

func TestRepliesOfVersion2ThatAreRefused(t *testing.T) {
	_, sha256 := readAdvertisement(newPktReader(bytes.NewReader(pkt("version 2\n", "object-format=sha256\n", flush))))
	_, badRef := readRefs(newPktReader(bytes.NewReader(pkt("unborn HEAD symref-target:refs/heads/a", "nonsense", flush))))
	_, cut := readRefs(newPktReader(bytes.NewReader(pkt(someHash + " HEAD"))))
	c := &session{advertisement: advertisement{version2: true}, stream: canned{bytes.NewReader(pkt("acknowledgments\n", "NAK\n", flush))}}
	c.in = newPktReader(c)
	_, noPack := c.fetch(Fetch{}, nil)
	_, other := readFetchReply(newPktReader(bytes.NewReader(pkt("packfile-uris\n"))), true)
	_, partial := readReport(pkt("unpack ok\n", "ok refs/a\n", flush), []Command{{Name: "refs/a"}, {Name: "refs/b"}})
	for want, err := range map[string]error{"SHA-256": sha256, "nonsense": badRef, "ended early": cut, "no pack": noPack, "in place of a pack": other, "leaves out refs/b": partial} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add(pkt(someHash+" HEAD\x00symref=HEAD:refs/heads/a", someHash+" refs/heads/a", someHash+" refs/tags/v^{}", flush,
		"shallow "+someHash, flush, "ACK "+someHash+" common", "NAK", "\x02hello\r", "\x01PACK", flush))
	f.Add(pkt("# service=git-upload-pack\n", flush, "version 2\n", "fetch=shallow filter\n", flush,
		someHash+" HEAD symref-target:refs/heads/a\n", someHash+" refs/tags/v peeled:"+someHash, flush,
		"shallow-info\n", "unshallow "+someHash, delimiter, "packfile\n", "\x02\x1b[2J", "\x01PACK", "\x03failed", flush))
	f.Add(pkt("unpack ok\n", "ng refs/a why\n", flush))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = readReport(data, []Command{{Name: "refs/a"}})
		in := newPktReader(bytes.NewReader(data))
		g, err := readAdvertisement(in)
		if err == nil && g.version2 {
			g.refs, err = readRefs(in)
		}
		if err != nil {
			return
		}
		for _, name := range append(g.refs.Under(""), g.refs.Default()) {
			if name != "" && (!strings.HasPrefix(name, "refs/") || path.Clean(name) != name) {
				t.Errorf("the ref %q was let through", name)
			}
		}
		if _, err := readFetchReply(in, g.version2); err == nil {
			messages := &messageLog{}
			_, _ = io.Copy(io.Discard, &sidebandReader{lines: in, messages: messages, progress: io.Discard})
			if strings.ContainsAny(messages.String(), "\x1b\r") {
				t.Errorf("the server's words keep a control character: %q", messages)
			}
		}
	})
}
