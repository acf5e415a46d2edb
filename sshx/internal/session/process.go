package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
)

const copyBuffer = 32 << 10

// An ExitError is a command that ended with a status other than 0.
type ExitError struct {
	Status int    // -1 if a signal ended it
	Signal string // such as KILL
	Stderr string // its end, with the values of the variables masked
	// Cause is not nil if the line never ran, and says why.
	Cause error
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Status) }

func (e *ExitError) Unwrap() error { return e.Cause }

// A Process is a command on its channel. ssh.Session cannot be left early: its
// Wait needs the server to answer, and it ends stdin as if all were well when
// the reader fails.
//
// Three goroutines serve it. run talks to the server until the channel closes, feed
// sends the input, and watch decides the result and stops the command if need be.
type Process struct {
	ctx     context.Context
	runner  *Runner
	cmd     Command
	plan    plan
	slot    slot
	prompt  *sudoPrompt // nil unless sudo may ask for a password
	startup *startup    // nil unless the plan is supervised
	streams *streams
	input   input

	accepted atomic.Bool // the server has taken the command
	exit     atomic.Pointer[ExitError]

	requested   chan struct{} // closed when the server has answered the request to start it
	sudoSettled chan struct{} // closed when sudo has started the supervisor, or will not
	started     chan struct{} // closed when the line runs
	ended       chan struct{} // closed when the channel has closed, and result is set
	failed      chan error    // the first failure of the caller's streams or of sudo, or errHungUp
	stopped     chan struct{} // closed when nothing more has to be sent to stop it
	done        chan struct{} // closed when err is set
	result      error
	err         error

	header   sync.Once
	killSudo func() // runs once

	mu           sync.Mutex
	stopping     bool
	headerSent   bool
	passwordSent bool
	sudoKilled   bool
}

func newProcess(ctx context.Context, r *Runner, cmd Command, plan plan, slot slot, prompt *sudoPrompt) *Process {
	p := &Process{
		ctx: ctx, runner: r, cmd: cmd, plan: plan, slot: slot, prompt: prompt,
		input:       slot.Channel,
		requested:   make(chan struct{}),
		sudoSettled: make(chan struct{}),
		started:     make(chan struct{}),
		ended:       make(chan struct{}),
		failed:      make(chan error, 1),
		stopped:     make(chan struct{}),
		done:        make(chan struct{}),
	}
	p.streams = newStreams(cmd, p.fail)
	p.killSudo = sync.OnceFunc(p.sendKillToSudo)
	if plan.supervised {
		p.startup = newStartup(plan.spec.Nonce)
	}
	if plan.spec.TTY {
		p.input = &ttyInput{channel: slot.Channel}
	}

	return p
}

// start returns once the line runs, or has failed to.
func (p *Process) start() error {
	go func() {
		p.result = p.run()
		close(p.ended)
	}()

	go p.watch()

	select {
	case <-p.started:
		return nil
	case <-p.done:
	}

	// A short command may end as soon as it has started, and then Wait gives the result.
	supervisorRan := p.startup != nil && isClosed(p.startup.ready)
	if isClosed(p.started) || supervisorRan {
		return nil
	}

	return p.err
}

// StdinPipe returns the input of a command that was given no Stdin.
func (p *Process) StdinPipe() io.WriteCloser { return p.streams.takeStdin() }

// StdoutPipe returns the output of a command that was given no Stdout.
func (p *Process) StdoutPipe() io.Reader { return p.streams.takeStdout() }

// Wait waits for the end of the command and its output. It ends the pipes that nobody took.
func (p *Process) Wait() error {
	p.streams.endUntakenPipes()
	<-p.done
	return p.err
}

// Close closes the channel without a signal.
func (p *Process) Close() {
	p.fail(errHungUp)
	<-p.done
}

// Traffic returns how many bytes of input and output have passed.
func (p *Process) Traffic() (sent, received int64) {
	return p.streams.sent.Load(), p.streams.received.Load()
}

func (p *Process) fail(err error) {
	select {
	case p.failed <- err:
	default:
	}
}

// run returns when the channel has closed and all output has been passed on.
func (p *Process) run() error {
	defer p.slot.Close()

	link := p.runner.link

	// The exit status can overtake the last output. So only the end of the output, or of
	// the channel, on a connection that is whole shows that nothing is missing.
	var channelClosed, outputEnded bool
	stdout, stderr := p.outputWriters()
	untrack := link.TrackCommand()

	var reading sync.WaitGroup
	reading.Go(func() {
		p.readRequests()
		channelClosed = !link.Cut()
		untrack()
	})
	reading.Go(func() {
		drain(stdout, p.slot)
		outputEnded = !link.Cut()
		if outputEnded {
			p.streams.endStdout()
		}
	})
	reading.Go(func() { drain(stderr, p.slot.Stderr()) })

	err := p.request()
	close(p.requested)
	if err == nil {
		p.accepted.Store(true)
		if p.startup == nil {
			close(p.started)
		}
		go p.feed()
	} else {
		p.slot.Close()
	}

	reading.Wait()

	return p.outcome(err, channelClosed || outputEnded)
}

// outputWriters returns where the channel's two streams go.
func (p *Process) outputWriters() (stdout, stderr io.Writer) {
	stdout = writerFunc(p.streams.writeStdout)
	stderr = writerFunc(p.streams.writeStderr)
	if p.startup != nil {
		stdout, stderr = p.startup.filter(stdout, stderr, p.cmd.Terminal)
	}

	if p.plan.spec.TTY {
		stdout = newTTYOutput(p.plan.spec.Nonce, stdout, stderr, func(status int) {
			p.exit.Store(&ExitError{Status: status})
			go p.input.CloseWrite() //nolint:errcheck // the host's reader of frames waits for this, unless it is gone
		})
	}

	return stdout, stderr
}

// drain reads to the end whatever becomes of the output, or the server would stall.
func drain(to io.Writer, from io.Reader) {
	buffer := make([]byte, copyBuffer)
	for {
		n, err := from.Read(buffer)
		// An error beside data is about the window that could not be sent.
		if n == 0 && err != nil {
			break
		}
		_, _ = to.Write(buffer[:n]) // the writers report their failures themselves
	}

	if frames, ok := to.(*ttyOutput); ok {
		frames.flush()
	}
}

// outcome turns the end of the channel into the command's result.
func (p *Process) outcome(requestErr error, outputWhole bool) error {
	link := p.runner.link
	exit := p.exit.Load()
	switch {
	case exit == nil && requestErr != nil:
		return requestErr
	case exit == nil:
		return link.Broken("the command ended without an exit status")
	case p.startup != nil && !isClosed(p.startup.ready):
		return p.startupFailure(*exit)
	case exit.Status != 0:
		return &ExitError{Status: exit.Status, Signal: exit.Signal, Stderr: p.stderrTail()}
	case !outputWhole:
		return link.Broken("the command succeeded, but its output may be cut short")
	}

	return nil
}

// request asks the server to start the command.
func (p *Process) request() error {
	if name, value, ok := strings.Cut(p.cmd.Setenv, "="); ok {
		// Asking for no answer saves a round trip. A failure shows in the next request.
		_, _ = p.slot.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{name, value}))
	}

	if p.hasTerminal() {
		what := "give a terminal"
		if p.plan.spec.TTY {
			what += ", which requiretty in sudoers demands"
		}
		if err := p.ask("pty-req", what, terminalRequest); err != nil {
			return err
		}
	}

	command := ssh.Marshal(struct{ Command string }{p.plan.command})
	if p.cmd.Subsystem {
		return p.ask("subsystem", "start the subsystem", command)
	}

	return p.ask("exec", "run commands", command)
}

func (p *Process) hasTerminal() bool {
	return p.cmd.Terminal || p.plan.spec.TTY
}

// terminalRequest asks for a terminal that does not echo.
var terminalRequest = ssh.Marshal(struct {
	Term                         string
	Columns, Rows, Width, Height uint32
	Modes                        string
}{Term: "dumb", Columns: 80, Rows: 24, Modes: string([]byte{ssh.ECHO, 0, 0, 0, 0, 0})})

func (p *Process) ask(name, what string, payload []byte) error {
	ok, err := p.slot.SendRequest(name, true, payload)
	if err != nil {
		return p.runner.link.Broken(err.Error())
	}
	if !ok {
		return errs.Newf(errors.ErrUnsupported, "the server refuses to %s", what)
	}

	return nil
}

// readRequests records the exit status, and returns when the channel closes.
func (p *Process) readRequests() {
	for request := range p.slot.Requests {
		exit := parseExit(request)
		// Over a framed terminal, the line's status comes in a frame, and a 0 here is the framing's.
		framingSucceeded := p.plan.spec.TTY && exit != nil && exit.Status == 0
		if exit != nil && !framingSucceeded {
			p.exit.CompareAndSwap(nil, exit)
		}
		_ = request.Reply(false, nil) // fails only on a closed channel
	}
}

func parseExit(request *ssh.Request) *ExitError {
	switch request.Type {
	case "exit-status":
		var payload struct{ Status uint32 }
		if ssh.Unmarshal(request.Payload, &payload) == nil {
			return &ExitError{Status: int(payload.Status)}
		}
	case "exit-signal":
		var payload struct {
			Name string
			Rest []byte `ssh:"rest"`
		}
		if ssh.Unmarshal(request.Payload, &payload) == nil {
			return &ExitError{Status: -1, Signal: text.Printable(payload.Name)}
		}
	}
	return nil
}

// feed gets the line started, and then sends its input.
func (p *Process) feed() {
	if p.startup != nil {
		if !p.launch() {
			return
		}
		close(p.started)
	}

	buffer := make([]byte, copyBuffer)
	for {
		n, readErr := p.streams.stdin.Read(buffer)
		if _, err := p.input.Write(buffer[:n]); err != nil {
			return // the command has ended, and its status tells how
		}

		p.streams.sent.Add(int64(n))

		if readErr == io.EOF {
			_ = p.input.CloseWrite()
			return
		}

		if readErr != nil {
			p.fail(fmt.Errorf("reading its input: %w", readErr))
			return
		}
	}
}

// stderrTail returns the end of stderr, or what came in place of the line's start.
func (p *Process) stderrTail() string {
	if p.startup != nil && !isClosed(p.startup.ready) {
		return p.startup.report().message
	}
	return p.streams.maskedStderr()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
