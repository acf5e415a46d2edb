// Package session runs commands over a connection that is logged in.
//
// A [Runner] queues commands behind the server's limits, answers sudo's prompt without
// ever locking an account, and stops a [Process] whose caller gives up.
package session

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/latchkey/latchkey/sshx/internal/transport"
)

// Options describe the login on which a [Runner] works.
type Options struct {
	User         string
	SudoPassword func() (string, error) // may be nil
	Logger       *slog.Logger
}

// A Runner starts the commands of one connection. It is safe for concurrent use.
type Runner struct {
	link  *transport.Link
	host  host
	queue *queue
	sudo  *sudoGate

	requiresTTY atomic.Bool // sudo has refused to run without a terminal

	mu        sync.Mutex
	processes map[*Process]bool // those that may still have to be stopped
}

// NewRunner returns the Runner for link.
func NewRunner(link *transport.Link, o Options) *Runner {
	return &Runner{
		link: link,
		host: host{
			rootLogin:       o.User == "root",
			hasSudoPassword: o.SudoPassword != nil,
			dropbear:        strings.HasPrefix(link.ServerVersion(), "SSH-2.0-dropbear"),
		},
		queue:     newQueue(link, o.Logger),
		sudo:      newSudoGate(o.SudoPassword),
		processes: map[*Process]bool{},
	}
}

// Start starts a command, and returns once it runs. The command is stopped when ctx ends.
func (r *Runner) Start(ctx context.Context, cmd Command) (*Process, error) {
	withTTY := r.requiresTTY.Load()
	p, err := r.start(ctx, cmd, withTTY)
	if withTTY || !errors.Is(err, errRequiresTTY) {
		return p, err
	}

	// Nothing has run and no input was read, so the command can start again.
	r.requiresTTY.Store(true)
	return r.start(ctx, cmd, true)
}

func (r *Runner) start(ctx context.Context, cmd Command, withTTY bool) (*Process, error) {
	plan, err := newPlan(cmd, r.host, withTTY)
	if err != nil {
		return nil, err
	}

	var prompt *sudoPrompt
	if plan.mayPrompt() {
		prompt, err = r.sudo.enter(ctx)
		if err != nil {
			return nil, err
		}
	}

	slot, err := r.queue.open(ctx)
	if err != nil {
		prompt.leave()
		return nil, err
	}

	p := newProcess(ctx, r, cmd, plan, slot, prompt)
	r.mu.Lock()
	r.processes[p] = true
	r.mu.Unlock()

	if err := p.start(); err != nil {
		return nil, err
	}

	return p, nil
}

func (r *Runner) forget(p *Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.processes, p)
}

// SudoFailed reports whether the sudo password was refused or has expired, or its callback failed.
func (r *Runner) SudoFailed() bool {
	return r.sudo.rejection() != nil || r.sudo.callbackFailed.Load()
}

// Shutdown comes before the connection is closed. It lets cancelled commands be
// stopped, and kills any sudo that would otherwise be left at its prompt.
func (r *Runner) Shutdown() {
	r.mu.Lock()
	processes := slices.Collect(maps.Keys(r.processes))
	r.mu.Unlock()

	var all sync.WaitGroup
	for _, p := range processes {
		all.Go(p.shutdown)
	}

	all.Wait()
}
