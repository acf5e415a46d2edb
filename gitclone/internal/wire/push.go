package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/internal/errs"
)

// A Command moves a ref from Old, and only from there. A zero hash is no ref.
type Command struct {
	Name     string
	Old, New plumbing.Hash
}

// A Push is what to send.
type Push struct {
	Commands []Command
	// Pack is nil if every command deletes.
	Pack *io.SectionReader
	// Shallows are the commits in the pack that come without their parents.
	Shallows []plumbing.Hash
	Atomic   bool
	Options  []string
	Progress io.Writer
}

// A PushReport is what became of a push.
type PushReport struct {
	// Sent reports whether the server may have acted. If so, an error means that
	// its report is missing.
	Sent bool
	// Refused holds the reason for each ref that was not moved.
	Refused map[string]string
	// Message is what the server and its hooks printed.
	Message string
}

// Push shows plan the server's refs, and sends what it returns, unless that has no commands.
func (s *Server) Push(ctx context.Context, plan func(*Refs) (Push, error)) (PushReport, error) {
	c, err := s.begin(ctx, ReceivePack, false) // version 2 has no pushes
	if err != nil {
		return PushReport{}, err
	}

	c.refs.NoThin = c.has("no-thin")
	p, err := plan(c.refs)
	if err != nil || len(p.Commands) == 0 {
		_ = c.end(nil) // the error is not the server's
		return PushReport{}, err
	}

	commands, err := c.encodePush(p)
	if err != nil {
		_ = c.end(nil)
		return PushReport{}, err
	}

	refused, err := c.push(commands, p)
	err = c.end(err)
	for name, reason := range refused {
		refused[name] = c.messages.sanitize(reason)
	}

	c.log.DebugContext(ctx, "gitclone: push sent", "refs", len(p.Commands), "refused", len(refused), "answered", err == nil)

	// Only after end has all of stderr arrived.
	return PushReport{Sent: true, Refused: refused, Message: c.messages.String()}, err
}

// push returns the reason for each ref that the server refused.
func (c *session) push(commands string, p Push) (map[string]string, error) {
	reply, readErr := c.receive(body{head: commands, pack: p.Pack}, c.has("side-band-64k"), p.Progress)
	if !c.has("report-status") {
		return nil, readErr
	}

	// A complete report counts, even if the connection broke after it.
	refused, err := readReport(reply, p.Commands)
	if err != nil {
		return nil, cmp.Or(readErr, err)
	}

	return refused, nil
}

func (ad advertisement) encodePush(p Push) (string, error) {
	capabilities, err := ad.pushCapabilities(p)
	if err != nil {
		return "", err
	}

	var r request
	r.each("shallow", p.Shallows)
	for i, c := range p.Commands {
		line := c.Old.String() + " " + c.New.String() + " " + c.Name
		if i == 0 {
			line += "\x00 " + strings.Join(capabilities, " ")
		}
		r.packet(line)
	}

	r.WriteString(flush)

	if len(p.Options) > 0 {
		for _, option := range p.Options {
			r.packet(option)
		}
		r.WriteString(flush)
	}

	return r.String(), nil
}

// pushCapabilities returns the capabilities to ask for, or an error if one that p needs is missing.
func (ad advertisement) pushCapabilities(p Push) ([]string, error) {
	deletes := slices.ContainsFunc(p.Commands, func(c Command) bool { return c.New.IsZero() })

	switch {
	case p.Atomic && !ad.has("atomic"):
		return nil, errs.Newf(errors.ErrUnsupported, "the server does not take atomic pushes")
	case len(p.Options) > 0 && !ad.has("push-options"):
		return nil, errs.Newf(errors.ErrUnsupported, "the server does not take push options")
	case deletes && !ad.has("delete-refs"):
		return nil, errs.Newf(errors.ErrUnsupported, "the server does not take deletions")
	}

	capabilities := slices.Concat(ad.first("report-status"), ad.first("side-band-64k"))
	if p.Progress == nil {
		capabilities = append(capabilities, ad.first("quiet")...)
	}
	if p.Atomic {
		capabilities = append(capabilities, "atomic")
	}
	if len(p.Options) > 0 {
		capabilities = append(capabilities, "push-options")
	}

	return capabilities, nil
}

// receive sends a push and reads all of the reply, since hooks may go on talking after the report.
func (c *session) receive(push body, sideband bool, progress io.Writer) ([]byte, error) {
	if err := c.send(push, true); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(c.payload(sideband, progress), maxList))
}

func readReport(report []byte, commands []Command) (refused map[string]string, err error) {
	in := newPktReader(bytes.NewReader(report))
	unpack := ""
	statuses := map[string]string{}
	for {
		line, end, err := in.text()
		if err != nil {
			return nil, fmt.Errorf("the server's report on the push: %w", err)
		} else if end {
			break
		}

		word, rest, _ := strings.Cut(line, " ")
		switch name, reason, _ := strings.Cut(rest, " "); word {
		case "unpack":
			unpack = rest
		case "ok":
			statuses[name] = ""
		case "ng":
			statuses[name] = reason
			if strings.TrimSpace(reason) == "" {
				statuses[name] = "no reason given"
			}
		}
	}

	refused = map[string]string{}
	for _, c := range commands {
		switch reason, listed := statuses[c.Name]; {
		case unpack != "ok" && unpack != "":
			refused[c.Name] = unpack
		case !listed:
			return nil, fmt.Errorf("the server's report leaves out %s: %w", c.Name, io.ErrUnexpectedEOF)
		case reason != "":
			refused[c.Name] = reason
		}
	}

	return refused, nil
}
