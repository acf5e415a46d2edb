package gitclone

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/latchkey/latchkey/sshx"
)

const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"

	maxRefList = 64 << 20
)

// A link reaches one host. It serves one stream at a time.
type link interface {
	open(ctx context.Context, l location, service string, said *transcript) (stream, error)
	// connected says whether open would use a connection that may have gone stale.
	connected() bool
	close()
}

// A stream gives a service's list of refs, and after send its one reply.
type stream interface {
	io.Reader
	send(request io.Reader) error
	// finish releases the stream, and says how the service ended.
	finish() error
}

// A session is one conversation in version 0 of Git's protocol, which every
// server speaks. go-git's own sessions cannot be used: they filter capabilities
// through a global list and take an empty reply for success.
type session struct {
	ctx    context.Context
	stream stream
	in     *bufio.Reader
	said   *transcript
	refs   *packp.AdvRefs
}

func begin(ctx context.Context, k link, l location, service string) (*session, error) {
	s := &session{ctx: ctx, said: &transcript{}}
	var err error
	if s.stream, err = k.open(ctx, l, service, s.said); err != nil {
		return nil, err
	}
	s.in = bufio.NewReaderSize(s.stream, 64<<10)
	if s.refs, err = readRefs(s.in); err != nil {
		return nil, s.end(err)
	}
	return s, nil
}

// end finishes the session, and explains err by what the server said and did.
func (s *session) end(err error) error {
	exit := s.stream.finish()
	if err == nil {
		return nil
	}
	line, refused := errors.AsType[*pktline.ErrorLine](err)
	if refused {
		fmt.Fprintf(s.said, "\n%s", line.Text)
	}
	_, failed := errors.AsType[*sshx.ExitError](exit)
	_, explained := errors.AsType[*ServerError](err)
	words := s.said.String()
	switch {
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case explained || errors.Is(err, errLimit) || errors.Is(err, ErrRefNotFound):
		return err
	case words != "" && (refused || failed || s.refs == nil):
		return serverSays(words)
	case exit != nil && !errors.Is(exit, context.Canceled):
		err = fmt.Errorf("%w (%w)", exit, err)
	}
	if clean := s.said.clean(err.Error()); clean != err.Error() {
		err = errors.New(clean) // go-git's decoders quote what they read
	}
	if words != "" {
		return fmt.Errorf("%w; %w", err, &ServerError{Message: words})
	}
	return err
}

// capped fails where io.LimitReader would pretend that the input ended.
type capped struct {
	io.Reader
	left int64
	err  error
}

func (c *capped) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if c.left -= int64(n); c.left < 0 {
		return 0, c.err
	}
	return n, err
}

func cappedRefs(r io.Reader) io.Reader {
	return &capped{r, maxRefList, because(errLimit, "the server's list of refs is larger than 64 MiB")}
}

// nextLine returns an empty line for a flush.
func nextLine(lines *pktline.Scanner) ([]byte, error) {
	if lines.Scan() {
		return lines.Bytes(), nil
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("the server's reply ended early: %w", io.ErrUnexpectedEOF)
}

var (
	sha256Line = regexp.MustCompile(`^[0-9a-f]{64} `)
)

func readRefs(in io.Reader) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	lines := pktline.NewScanner(cappedRefs(in))
	for first, banner := true, false; ; first = false {
		raw, err := nextLine(lines)
		if errors.Is(err, pktline.ErrInvalidPktLen) && first {
			return nil, errors.New("the server's reply is not Git's protocol; its login scripts may print something")
		} else if err != nil {
			return nil, err
		}
		line, capabilities, _ := strings.Cut(strings.TrimSuffix(string(raw), "\n"), "\x00")
		if err := refs.Capabilities.Decode([]byte(capabilities)); err != nil {
			return nil, fmt.Errorf("the server's capabilities: %w", err)
		}
		hex, name, _ := strings.Cut(line, " ")
		switch {
		case first && strings.HasPrefix(line, "# service="):
			banner = true
		case len(raw) == 0 && banner:
			banner = false
		case len(raw) == 0:
			return refs, nil
		case hex == "shallow" && plumbing.IsHash(name):
			refs.Shallows = append(refs.Shallows, plumbing.NewHash(name))
		case line == "version 1" || name == "capabilities^{}" && len(hex) == 40 || name == ".have":
		case plumbing.IsHash(hex) && name != "":
			banner = false
			addRef(refs, name, plumbing.NewHash(hex))
		case sha256Line.MatchString(line):
			return nil, because(errors.ErrUnsupported, "the repository uses SHA-256 object names, which go-git cannot read")
		default:
			return nil, fmt.Errorf("the server's list of refs has the line %.80q", line)
		}
	}
}

// addRef passes over a name that git would refuse, since names become file names.
func addRef(refs *packp.AdvRefs, name string, hash plumbing.Hash) {
	name, peeled := strings.CutSuffix(name, "^{}")
	switch {
	case hash.IsZero():
	case name == "HEAD" && !peeled:
		refs.Head = &hash
	case !strings.HasPrefix(name, "refs/") || plumbing.ReferenceName(name).Validate() != nil:
	case peeled:
		refs.Peeled[name] = hash
	default:
		refs.References[name] = hash
	}
}

// ask adds to list the first of choices that the server has.
func (s *session) ask(list *capability.List, choices ...capability.Capability) {
	for _, c := range choices {
		if s.refs.Capabilities.Supports(c) {
			_ = list.Set(c) // fails only for capabilities that take a value
			return
		}
	}
}

func (s *session) send(request io.Reader) error {
	s.in.Reset(s.stream) // over HTTP it may hold the end of the list of refs
	return s.stream.send(request)
}

// upload sends a whole request in one go, and reads up to the start of the pack.
func (s *session) upload(request *packp.UploadPackRequest) (update packp.ShallowUpdate, err error) {
	var body bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&body), request.UploadHaves.Encode(&body, false)); err != nil {
		return update, err
	}
	body.WriteString("0009done\n")
	if err := s.send(&body); err != nil {
		return update, err
	}
	return readAcknowledgements(s.in)
}

// readAcknowledgements takes the replies of every ACK mode, multi_ack included.
func readAcknowledgements(in *bufio.Reader) (update packp.ShallowUpdate, err error) {
	lines := pktline.NewScanner(cappedRefs(in))
	for {
		// A flush is shorter than this, but a pack has to follow it.
		if ahead, err := in.Peek(5); err == nil && (string(ahead[:4]) == "PACK" || ahead[4] <= byte(sideband.ErrorMessage)) {
			return update, nil
		}
		line, err := nextLine(lines)
		if err != nil {
			return update, err
		}
		switch word, rest, _ := strings.Cut(strings.TrimSpace(string(line)), " "); {
		case word == "shallow" && plumbing.IsHash(rest):
			update.Shallows = append(update.Shallows, plumbing.NewHash(rest))
		case word == "unshallow" && plumbing.IsHash(rest):
			update.Unshallows = append(update.Unshallows, plumbing.NewHash(rest))
		case word != "" && word != "ACK" && word != "NAK":
			return update, fmt.Errorf("the server sent %.80q in place of a pack", line)
		}
	}
}

// payload strips the side band, if one was asked for, and keeps its messages.
func (s *session) payload(asked *capability.List, progress io.Writer) io.Reader {
	if !asked.Supports(capability.Sideband64k) && !asked.Supports(capability.Sideband) {
		return s.in
	}
	return &bands{lines: pktline.NewScanner(s.in), said: s.said, progress: progress}
}

// bands differs from go-git's demultiplexer in that it stays ended, tells a cut
// from an end, and returns the server's last words as such.
type bands struct {
	lines    *pktline.Scanner
	said     *transcript
	progress io.Writer
	pending  []byte
	err      error
}

func (b *bands) Read(p []byte) (int, error) {
	for len(b.pending) == 0 && b.err == nil {
		var line []byte
		switch line, b.err = nextLine(b.lines); {
		case b.err != nil:
		case len(line) == 0:
			b.err = io.EOF
		case line[0] == byte(sideband.PackData):
			b.pending = line[1:]
		case line[0] == byte(sideband.ProgressMessage):
			_, _ = b.said.Write(line[1:])
			if b.progress != nil {
				_, _ = b.progress.Write(line[1:]) // a broken display is no reason to stop
			}
		default:
			b.err = &pktline.ErrorLine{Text: string(line[1:])}
		}
	}
	if len(b.pending) == 0 {
		return 0, b.err
	}
	n := copy(p, b.pending)
	b.pending = b.pending[n:]
	return n, nil
}

// receive sends a push, and returns the server's report if it was asked for one.
func (s *session) receive(request *packp.ReferenceUpdateRequest) (*packp.ReportStatus, error) {
	var commands bytes.Buffer
	head := *request
	head.Packfile = nil
	if err := head.Encode(&commands); err != nil {
		return nil, err
	}
	body := io.Reader(&commands)
	if request.Packfile != nil {
		body = io.MultiReader(body, request.Packfile)
	}
	if err := s.send(body); err != nil {
		return nil, err
	}
	// Hooks may go on talking after the report.
	reply, err := io.ReadAll(cappedRefs(s.payload(request.Capabilities, request.Progress)))
	if !request.Capabilities.Supports(capability.ReportStatus) {
		return nil, err
	}
	report := packp.NewReportStatus()
	if malformed := report.Decode(bytes.NewReader(reply)); malformed != nil {
		return nil, errors.Join(err, fmt.Errorf("the server's report on the push: %w", malformed))
	}
	return report, nil
}
