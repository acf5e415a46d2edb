package fileshell

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/latchkey/latchkey/sshx/internal/launch"
)

// exitTimeout ends the wait for a shell that lingers after the script.
const exitTimeout = 5 * time.Second

// ErrNotReached is the result of a request behind the one that failed. Nothing was done for it.
var ErrNotReached = errors.New("it was not reached")

// A Process is a running [Script].
type Process interface {
	StdinPipe() io.WriteCloser
	StdoutPipe() io.Reader
	Wait() error
	Close() error
}

// A Client sends requests without waiting for the replies to earlier ones, so that
// a call costs few round trips. It is safe for concurrent use.
type Client struct {
	marker  string
	process Process
	stdin   io.WriteCloser
	running context.Context // its cause says why the script ended

	sending sync.Mutex      // keeps waiting in the order of the requests
	loaded  map[string]bool // the code that was sent

	mu         sync.Mutex
	waiting    []*Call
	failedPath string // of the request that failed
	failure    error
}

// A Call is a request that was handed to the [Client].
type Call struct {
	client *Client
	path   string
	data   io.Writer
	reply  chan Reply
	sent   bool
}

// NewClient talks to a script that got marker in its [Env].
func NewClient(process Process, marker string) *Client {
	running, end := context.WithCancelCause(context.Background())
	c := &Client{marker: marker, process: process, stdin: process.StdinPipe(), running: running, loaded: map[string]bool{}}

	stdout := process.StdoutPipe()
	go func() { end(c.read(stdout)) }()
	return c
}

// read returns why the script ended.
func (c *Client) read(stdout io.Reader) error {
	_, err := io.Copy(&splitter{marker: c.marker, onData: c.receive, onReply: c.replied}, stdout)
	if err != nil {
		c.process.Close()
		return err
	}

	if err := c.process.Wait(); err != nil {
		return err
	}

	return errors.New("the host's shell ended too early")
}

// receive drops data that no request waits for.
func (c *Client) receive(data []byte) error {
	c.mu.Lock()
	var call *Call
	if len(c.waiting) > 0 && c.failure == nil {
		call = c.waiting[0]
	}

	c.mu.Unlock()
	if call == nil || call.data == nil {
		return nil
	}

	_, err := call.data.Write(data)
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failedPath = call.path
		c.failure = err
	}

	return err
}

func (c *Client) replied(reply Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if len(c.waiting) == 0 || c.failure != nil {
		return
	}

	call := c.waiting[0]
	c.waiting = c.waiting[1:]
	if !reply.endsScript() {
		call.reply <- reply
		return
	}

	c.failedPath = call.path
	c.failure = reply
	go c.awaitExit()
}

// Send sends a request with the data that follows it. The answer's data goes to w, which may be nil.
func (c *Client) Send(r Request, data []byte, w io.Writer) *Call {
	c.sending.Lock()
	defer c.sending.Unlock()

	code := r.Op.code()
	if !c.loaded[code] {
		c.loaded[code] = true
		c.send(Request{Op: Load, Path: r.Path}, []byte(launch.Minify(code, " ")+"\n"), nil)
	}

	return c.send(r, data, w)
}

func (c *Client) send(r Request, data []byte, w io.Writer) *Call {
	call := &Call{client: c, path: r.Path, data: w, reply: make(chan Reply, 1)}
	c.mu.Lock()
	c.waiting = append(c.waiting, call)
	c.mu.Unlock()

	// Writing fails only once the script is ending, which Wait then reports.
	n, err := io.WriteString(c.stdin, r.Line(c.marker))
	call.sent = n > 0
	if err == nil && len(data) > 0 {
		_, _ = c.stdin.Write(data)
	}

	return call
}

// Wait returns the reply. A request that the script refused gives its [Reply] as the error.
func (call *Call) Wait() (Reply, error) {
	select {
	case reply := <-call.reply:
		return reply, nil
	case <-call.client.running.Done():
	}

	select {
	case reply := <-call.reply:
		return reply, nil
	default:
		return Reply{}, call.client.Err(call.path)
	}
}

// MayHaveRun reports, of a call whose Wait failed, whether the host may have done it all the same.
func (call *Call) MayHaveRun() bool {
	call.client.mu.Lock()
	defer call.client.mu.Unlock()
	return call.sent && call.client.failure == nil
}

// Running returns a context that ends with the script.
func (c *Client) Running() context.Context { return c.running }

// Err says why the script, which has ended, did not finish with path.
func (c *Client) Err(path string) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	switch {
	case c.failure == nil:
		return context.Cause(c.running)
	case c.failedPath == path:
		return c.failure
	}

	return ErrNotReached
}

// Close ends the script. If that wrote anything, Close waits for it to remove its temporary files.
func (c *Client) Close() {
	c.sending.Lock()
	wrote := c.loaded[writeScript]
	c.sending.Unlock()

	if !wrote {
		c.process.Close()
	}

	c.awaitExit()
}

func (c *Client) awaitExit() {
	c.stdin.Close()
	timer := time.AfterFunc(exitTimeout, func() { c.process.Close() })
	defer timer.Stop()
	<-c.running.Done()
}
