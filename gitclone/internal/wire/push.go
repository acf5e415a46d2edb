package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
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

// An Answer is what became of a push.
type Answer struct {
	// Sent says whether the server may have acted. If so, an error means that
	// its report is missing.
	Sent bool
	// Refused holds the reason for each ref that was not moved.
	Refused map[string]string
	// Message is what the server and its hooks printed.
	Message string
}

// Push shows plan the server's refs, and sends what it returns, unless that has no commands.
func (s *Server) Push(ctx context.Context, plan func(*Refs) (Push, error)) (a Answer, err error) {
	c, err := s.begin(ctx, ReceivePack, false) // version 2 has no pushes
	if err != nil {
		return a, err
	}
	p, err := plan(c.refs)
	var text string
	var banded bool
	if err == nil && len(p.Commands) > 0 {
		text, banded, err = c.encodePush(p)
	}
	if text == "" {
		_ = c.end(nil) // the error is not the server's
		return a, err
	}
	a.Sent = true
	report, err := c.receive(body{head: text, pack: p.Pack}, banded, p.Progress)
	if c.has("report-status") {
		var malformed error
		if a.Refused, malformed = readReport(report, p.Commands); malformed == nil {
			err = nil
		} else if err == nil {
			err = malformed
		}
	}
	err = c.end(err)
	for name, reason := range a.Refused {
		a.Refused[name] = c.said.clean(reason)
	}
	a.Message = c.said.String() // only now has all of stderr arrived
	c.log.DebugContext(ctx, "gitclone: push sent", "refs", len(p.Commands), "refused", len(a.Refused), "answered", err == nil)
	return a, err
}

func (g greeting) encodePush(p Push) (text string, banded bool, err error) {
	asked := slices.Concat(g.first("report-status"), g.first("side-band-64k"))
	if p.Progress == nil {
		asked = append(asked, g.first("quiet")...)
	}
	deletes := slices.ContainsFunc(p.Commands, func(c Command) bool { return c.New.IsZero() })
	for _, need := range []struct {
		wanted           bool
		capability, what string
	}{{p.Atomic, "atomic", "atomic pushes"}, {len(p.Options) > 0, "push-options", "push options"}, {deletes, "delete-refs", "deletions"}} {
		if !need.wanted {
			continue
		} else if !g.has(need.capability) {
			return "", false, fault.Because(errors.ErrUnsupported, "the server does not take %s", need.what)
		}
		if need.capability != "delete-refs" { // which is only announced
			asked = append(asked, need.capability)
		}
	}
	var r request
	r.each("shallow", p.Shallows)
	for i, c := range p.Commands {
		line := c.Old.String() + " " + c.New.String() + " " + c.Name
		if i == 0 {
			line += "\x00 " + strings.Join(asked, " ")
		}
		fmt.Fprintf(&r, "%04x%s", len(line)+4, line)
	}
	if r.WriteString(flush); len(p.Options) > 0 {
		for _, option := range p.Options {
			fmt.Fprintf(&r, "%04x%s", len(option)+4, option)
		}
		r.WriteString(flush)
	}
	return r.String(), g.has("side-band-64k"), nil
}

// receive sends a push and reads all of the reply, since hooks may go on talking after the report.
func (c *session) receive(push body, banded bool, progress io.Writer) ([]byte, error) {
	if err := c.send(push, true); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(c.payload(banded, progress), maxList))
}

func readReport(report []byte, commands []Command) (refused map[string]string, err error) {
	in, unpack, statuses := newLines(bytes.NewReader(report)), "", map[string]string{}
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
			if statuses[name] = reason; strings.TrimSpace(reason) == "" {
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
