package transport

import (
	"sync"
	"time"
)

// HandshakeTimeout is how long a server or proxy gets if the context has no deadline.
const HandshakeTimeout = 30 * time.Second

// A PausableTimer calls a function once it has run for some time, not counting its pauses.
type PausableTimer struct {
	mu        sync.Mutex
	timer     *time.Timer
	deadline  time.Time     // while it runs
	remaining time.Duration // while it is paused
	stopped   bool
}

// NewPausableTimer starts a timer.
func NewPausableTimer(d time.Duration, expired func()) *PausableTimer {
	return &PausableTimer{timer: time.AfterFunc(d, expired), deadline: time.Now().Add(d)}
}

// Pause stops the clock until resume is called. Pauses must not overlap.
func (t *PausableTimer) Pause() (resume func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer.Stop()
	t.remaining = time.Until(t.deadline)
	return t.resume
}

func (t *PausableTimer) resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.deadline = time.Now().Add(t.remaining)
		t.timer.Reset(t.remaining)
	}
}

// Stop ends the timer permanently.
func (t *PausableTimer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.timer.Stop()
}
