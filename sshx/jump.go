package sshx

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/latchkey/latchkey/internal/logs"
)

// stalledLogin is the age at which a login that a caller has given up on is no
// longer joined. Callers that overlap would otherwise keep a hung one for good.
const stalledLogin = 10 * time.Second

// Jump returns a Config.DialContext through the bastion at addr. It logs in at
// first use, shares that login among all tunnels, logs in again if it is lost,
// and logs out when the last tunnel closes. Use one result for all the hosts
// behind the bastion. To chain bastions, put one Jump in the Config of the next.
//
// If the login to the bastion fails, [Dial] returns the bastion's [*DialError].
func Jump(addr string, c Config) DialFunc {
	j := &jump{addr: addr, config: c}
	return j.dial
}

type jump struct {
	addr   string
	config Config

	mu      sync.Mutex
	current *bastionLogin
}

// A bastionLogin is one attempt to log in, and the connection that came of it.
type bastionLogin struct {
	began  time.Time
	cancel context.CancelFunc
	done   chan struct{}

	// The rest is written under jump.mu.
	users   int
	client  *Client
	err     error
	retryAt time.Time // for Wait, after a failure
}

func (j *jump) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	bastion, _, err := j.config.prepare(j.addr)
	if err != nil {
		return nil, because(errPermanent, "bastion: %w", err)
	}
	for again := false; ; again = true {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		l := j.join(ctx)
		select {
		case <-l.done:
		case <-ctx.Done():
			j.giveUp(l)
			if err = ended(ctx); errors.Is(err, context.DeadlineExceeded) {
				err = fmt.Errorf("the login was not over in time (%w); check that the bastion is up and that its firewall or security group admits this source", err)
			}
			return nil, &DialError{Addr: bastion.String(), User: j.config.User, Stage: StageConnect, Err: err, towards: addr}
		}
		if l.err != nil {
			j.leave(l)
			return nil, onTheWay(l.err, addr)
		}
		if h := holdIn(ctx); h != nil {
			h.keep(j, l)
		}
		conn, err := l.client.link.Tunnel(ctx, network, addr, func() { j.leave(l) })
		if err == nil {
			return conn, nil
		}
		lost := errors.Is(err, ErrConnectionLost)
		if lost {
			j.retire(l)
		}
		if j.leave(l); !lost || again {
			return nil, exported(err)
		}
	}
}

// onTheWay copies the error, since every caller that shared the login gets it.
func onTheWay(err error, target string) error {
	failed, ok := errors.AsType[*DialError](err)
	if !ok {
		return err
	}
	own := *failed
	own.towards = target
	return &own
}

// join makes the caller a user of the current login, or of a new one.
func (j *jump) join(ctx context.Context) *bastionLogin {
	j.mu.Lock()
	defer j.mu.Unlock()
	l := j.current
	switch {
	case l == nil:
	case l.client != nil && l.client.link.Err() != nil:
		logs.Or(j.config.Logger).InfoContext(ctx, "sshx: logging in to the bastion again", "addr", l.client.link.Addr(), "cause", l.client.link.Err())
	// Many waiters must not cost the bastion more refused logins than one would.
	case l.err == nil, holdIn(ctx) != nil && time.Now().Before(l.retryAt):
		l.users++
		return l
	}
	// The login belongs to all its users, and not to the first one's context.
	shared, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(ctx), holdKey{}, nil))
	l = &bastionLogin{began: time.Now(), cancel: cancel, done: make(chan struct{}), users: 1}
	j.current = l
	go j.logIn(shared, l)
	return l
}

func (j *jump) logIn(ctx context.Context, l *bastionLogin) {
	defer close(l.done)
	client, err := Dial(ctx, j.addr, j.config)
	j.mu.Lock()
	l.client, l.err = client, err
	if failed, ok := errors.AsType[*DialError](err); ok && failed.Stage != StageConnect && heals(err) {
		l.retryAt = time.Now().Add(leastDelay(err, 0))
	}
	unused := l.users == 0
	j.mu.Unlock()
	if unused && client != nil {
		client.Close()
	}
}

func (j *jump) giveUp(l *bastionLogin) {
	if !l.finished() && time.Since(l.began) > stalledLogin {
		j.retire(l)
	}
	j.leave(l)
}

// retire leaves a login to those who have it.
func (j *jump) retire(l *bastionLogin) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.current == l {
		j.current = nil
	}
}

func (j *jump) leave(l *bastionLogin) {
	j.mu.Lock()
	l.users--
	last, client := l.users == 0, l.client
	if last && j.current == l && l.err == nil {
		j.current = nil
	}
	j.mu.Unlock()
	if last {
		l.cancel()
	}
	if last && client != nil {
		client.Close()
	}
}

// A hold keeps bastions logged in between the connections of one call, so that
// [Wait] and [Scan] do not ask for a bastion's password at each attempt.
type hold struct {
	mu     sync.Mutex
	logins map[*jump]*bastionLogin // nil once released
}

type holdKey struct{}

func holdBastions(ctx context.Context) (_ context.Context, release func()) {
	h := &hold{logins: map[*jump]*bastionLogin{}}
	return context.WithValue(ctx, holdKey{}, h), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for j, l := range h.logins {
			j.leave(l)
		}
		h.logins = nil
	}
}

func holdIn(ctx context.Context) *hold {
	h, _ := ctx.Value(holdKey{}).(*hold)
	return h
}

func (h *hold) keep(j *jump, l *bastionLogin) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.logins == nil {
		return
	}
	j.mu.Lock()
	l.users++
	j.mu.Unlock()
	if old := h.logins[j]; old != nil {
		j.leave(old)
	}
	h.logins[j] = l
}

func (l *bastionLogin) finished() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}
