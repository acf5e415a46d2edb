// Package stall gives up on an HTTP server that has gone silent.
//
// Only time spent waiting for the server counts. A slow transfer may take as long
// as it needs, and so may a caller that is slow to supply or to read a body.
package stall

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// Limit is how long a server may send and accept nothing.
const Limit = 2 * time.Minute

// ErrSilent is the error of a request that was given up.
var ErrSilent = errors.New("the server sent nothing for 2 minutes; give the context a deadline to wait longer")

// A Watch cancels the context of one request when its server goes silent.
type Watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	timer   *time.Timer // nil if the caller's deadline decides
	waiters int         // calls that wait for the server, less those that wait for the caller
}

// Start returns the context for one request, and starts the clock. If ctx has a
// deadline, that alone decides. The caller must pass the outcome to [Watch.Fail]
// or [Watch.Body], or call [Watch.Stop].
func Start(ctx context.Context) (context.Context, *Watch) {
	w := &Watch{waiters: 1}
	w.ctx, w.cancel = context.WithCancelCause(ctx)

	if _, ok := ctx.Deadline(); !ok {
		w.timer = time.AfterFunc(Limit, func() { w.cancel(ErrSilent) })
	}

	return w.ctx, w
}

// Stop ends the watch and cancels its context.
func (w *Watch) Stop() {
	w.cancel(nil)
	w.add(0)
}

// Fail ends the watch of a request that failed. It returns [ErrSilent] if that
// was the cause, and otherwise err.
func (w *Watch) Fail(err error) error {
	defer w.Stop()

	return w.explain(err)
}

// Body watches the reads of a response's body. Closing it ends the watch.
func (w *Watch) Body(body io.ReadCloser) io.ReadCloser {
	w.add(-1)

	return &responseBody{body: body, watch: w}
}

// Do sends req with send, which is an http.Client's Do or a RoundTrip, under a watch.
func Do(send func(*http.Request) (*http.Response, error), req *http.Request) (*http.Response, error) {
	ctx, watch := Start(req.Context())
	req = req.WithContext(ctx)
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = &requestBody{ReadCloser: req.Body, watch: watch}
	}

	resp, err := send(req)
	if err != nil {
		return nil, watch.Fail(err)
	}
	resp.Body = watch.Body(resp.Body)

	return resp, nil
}

// add changes the number of waiters, and restarts the clock if any are left.
func (w *Watch) add(delta int) {
	w.mu.Lock()
	defer w.mu.Unlock()

	w.waiters += delta
	if w.timer == nil {
		return
	}

	if w.waiters > 0 && w.ctx.Err() == nil {
		w.timer.Reset(Limit)
	} else {
		w.timer.Stop()
	}
}

func (w *Watch) explain(err error) error {
	if err != nil && errors.Is(context.Cause(w.ctx), ErrSilent) {
		return ErrSilent
	}

	return err
}

// A requestBody is read whenever the server has accepted the part before.
type requestBody struct {
	io.ReadCloser
	watch *Watch
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.watch.add(-1)
	defer b.watch.add(+1)

	return b.ReadCloser.Read(p)
}

type responseBody struct {
	body  io.ReadCloser
	watch *Watch
}

func (b *responseBody) Read(p []byte) (int, error) {
	b.watch.add(+1)
	n, err := b.body.Read(p)
	b.watch.add(-1)

	return n, b.watch.explain(err)
}

func (b *responseBody) Close() error {
	defer b.watch.Stop()

	return b.body.Close()
}
