package sshx

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/logs"
)

// If a caller gives up on a login that has been pending for stalledLogin, later callers
// start a new one. Callers that overlap would otherwise keep a hung one permanently.
const stalledLogin = 10 * time.Second

// Jump returns a Config.DialContext through the bastion at addr. It logs in at
// first use, shares that login among all tunnels, logs in again if it is lost,
// and logs out when the last tunnel closes. One caller's cancellation does not fail
// the others.
//
// Use one result for all the hosts behind the bastion, which keeps you below its
// MaxStartups. To chain bastions, put one Jump in the Config of the next.
//
// If the login to the bastion fails, [Dial] returns the bastion's [*DialError].
func Jump(addr string, c Config) DialFunc {
	j := &jump{addr: addr, config: c}
	return j.dial
}

// A jump shares one login to a bastion. Whoever waits for that login or has a
// tunnel on it is one of its users, and the last user to leave logs out.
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
	done   chan struct{} // closed once client or err is set

	// The rest is written under jump.mu.
	users   int
	client  *Client
	err     error
	retryAt time.Time // until then, a caller of [Wait] gets err and makes no new attempt
}

func (j *jump) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	bastion, err := j.config.newHop(j.addr)
	if err != nil {
		return nil, errs.Newf(errPermanent, "bastion: %w", err)
	}

	// A shared connection may have died unnoticed, which one new login fixes.
	conn, lost, err := j.openTunnel(ctx, bastion, network, addr)
	if lost {
		conn, _, err = j.openTunnel(ctx, bastion, network, addr)
	}

	return conn, err
}

// openTunnel also reports whether it failed because the login that it used was lost.
func (j *jump) openTunnel(ctx context.Context, bastion *hop, network, addr string) (_ net.Conn, lost bool, _ error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}

	login := j.join(ctx)
	select {
	case <-login.done:
	case <-ctx.Done():
		j.giveUp(login)
		return nil, false, gaveUpOnBastion(ctx, bastion, addr)
	}

	if login.err != nil {
		j.leave(login)
		return nil, false, asBastionError(login.err, addr)
	}

	if keeper := keeperIn(ctx); keeper != nil {
		keeper.keep(j, login)
	}

	conn, err := login.client.link.Tunnel(ctx, network, addr, func() { j.leave(login) })
	if err == nil {
		return conn, false, nil
	}

	lost = errors.Is(err, ErrConnectionLost)
	if lost {
		j.retire(login)
	}

	j.leave(login)
	return nil, lost, exported(err)
}

func gaveUpOnBastion(ctx context.Context, bastion *hop, target string) error {
	err := contextError(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the login was not over in time (%w); check that the bastion is up and that its firewall or security group admits this source", err)
	}
	return &DialError{Addr: bastion.addr.String(), User: bastion.config.User, Stage: StageConnect, Err: err, bastionFor: target}
}

// asBastionError copies the error, since every caller that shared the login gets it.
func asBastionError(err error, target string) error {
	shared, ok := errors.AsType[*DialError](err)
	if !ok {
		return err
	}

	own := *shared
	own.bastionFor = target
	return &own
}

// join makes the caller a user of the current login, or of a new one.
func (j *jump) join(ctx context.Context) *bastionLogin {
	j.mu.Lock()
	defer j.mu.Unlock()

	if j.current != nil && j.canShare(ctx, j.current) {
		j.current.users++
		return j.current
	}

	// The login belongs to all its users, and not to the first one's context.
	shared, cancel := context.WithCancel(withoutKeeper(context.WithoutCancel(ctx)))
	j.current = &bastionLogin{began: time.Now(), cancel: cancel, done: make(chan struct{}), users: 1}
	go j.logIn(shared, j.current)
	return j.current
}

func (j *jump) canShare(ctx context.Context, login *bastionLogin) bool {
	if login.client != nil && login.client.link.Err() != nil {
		link := login.client.link
		logs.Or(j.config.Logger).InfoContext(ctx, "sshx: logging in to the bastion again", "addr", link.Addr(), "cause", link.Err())
		return false
	}

	if login.err == nil {
		return true
	}

	// Many waiters must not cost the bastion more refused logins than one would.
	// Only callers that retry, which are Wait and Scan, put a keeper into ctx.
	callerRetries := keeperIn(ctx) != nil
	return callerRetries && time.Now().Before(login.retryAt)
}

func (j *jump) logIn(ctx context.Context, login *bastionLogin) {
	defer close(login.done)

	client, err := Dial(ctx, j.addr, j.config)

	j.mu.Lock()
	login.client = client
	login.err = err
	if err != nil && isTemporary(err) {
		login.retryAt = time.Now().Add(penalty(err))
	}

	unused := login.users == 0
	j.mu.Unlock()

	if unused && client != nil {
		client.Close()
	}
}

// giveUp is leave for a caller whose context ended during the login.
func (j *jump) giveUp(login *bastionLogin) {
	select {
	case <-login.done:
	default:
		if time.Since(login.began) > stalledLogin {
			j.retire(login)
		}
	}
	j.leave(login)
}

// retire lets nobody else join a login. Its users keep it.
func (j *jump) retire(login *bastionLogin) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.current == login {
		j.current = nil
	}
}

func (j *jump) leave(login *bastionLogin) {
	j.mu.Lock()
	login.users--
	wasLast := login.users == 0
	client := login.client
	// A failed login stays current, for its retryAt.
	if wasLast && j.current == login && login.err == nil {
		j.current = nil
	}

	j.mu.Unlock()

	if !wasLast {
		return
	}

	login.cancel()
	if client != nil {
		client.Close()
	}
}

// A loginKeeper stays a user of bastion logins between the connections of one call, so
// that [Wait] and [Scan] do not ask for a bastion's password at each attempt. It travels
// in the context, because Config.DialContext may be any function around a Jump.
type loginKeeper struct {
	mu     sync.Mutex
	logins map[*jump]*bastionLogin // nil once released
}

type keeperKey struct{}

func keepBastionLogins(ctx context.Context) (_ context.Context, release func()) {
	keeper := &loginKeeper{logins: map[*jump]*bastionLogin{}}
	return context.WithValue(ctx, keeperKey{}, keeper), keeper.release
}

func withoutKeeper(ctx context.Context) context.Context {
	return context.WithValue(ctx, keeperKey{}, nil)
}

func keeperIn(ctx context.Context) *loginKeeper {
	keeper, _ := ctx.Value(keeperKey{}).(*loginKeeper)
	return keeper
}

func (k *loginKeeper) keep(j *jump, login *bastionLogin) {
	k.mu.Lock()
	defer k.mu.Unlock()

	if k.logins == nil {
		return
	}

	j.mu.Lock()
	login.users++
	j.mu.Unlock()

	if previous := k.logins[j]; previous != nil {
		j.leave(previous)
	}

	k.logins[j] = login
}

func (k *loginKeeper) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for j, login := range k.logins {
		j.leave(login)
	}
	k.logins = nil
}
