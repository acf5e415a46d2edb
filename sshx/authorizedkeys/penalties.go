package authorizedkeys

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/sshx"
)

// OpenSSH's PerSourcePenalties add 5 seconds for each connection that fails to log in, and
// shut the client out once it owes 15. The debt shrinks as time passes.
const (
	penalty = 6 * time.Second
	// maxDebt leaves room for this connection, and for one of someone else's.
	maxDebt = 6 * time.Second
)

// penalties spans calls, as the server's own account does.
var penalties = ledger{hosts: map[string]*debt{}}

// A ledger estimates what this process owes each host.
type ledger struct {
	mu    sync.Mutex
	hosts map[string]*debt
}

type debt struct {
	paidAt time.Time
}

// A turn is one connection, which is charged in advance so that parallel questions take turns.
type turn struct {
	ledger *ledger
	debt   *debt
}

// wait returns once a failed login to addr would not get this client shut out.
func (l *ledger) wait(ctx context.Context, addr string) (turn, error) {
	const recheck = 50 * time.Millisecond

	for {
		if t, ok := l.take(addr); ok {
			return t, nil
		}
		if err := backoff.Sleep(ctx, recheck); err != nil {
			return turn{}, fmt.Errorf("waiting so that %s does not shut this client out: %w", addr, err)
		}
	}
}

func (l *ledger) take(addr string) (turn, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()

	now := time.Now()
	maps.DeleteFunc(l.hosts, func(_ string, d *debt) bool { return !d.paidAt.After(now) })
	if l.hosts[addr] == nil {
		l.hosts[addr] = &debt{paidAt: now}
	}

	d := l.hosts[addr]
	if d.paidAt.Sub(now) > maxDebt {
		return turn{}, false
	}
	d.paidAt = d.paidAt.Add(penalty)

	return turn{ledger: l, debt: d}, true
}

// end refunds the charge unless the server will have made it too. failure is nil after a login.
func (t turn) end(failure *sshx.DialError) {
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()

	if failure == nil || !hasPenalties(failure.ServerVersion) {
		t.debt.paidAt = t.debt.paidAt.Add(-penalty)
	}
}

func hasPenalties(serverVersion string) bool {
	var major, minor int
	_, err := fmt.Sscanf(serverVersion, "SSH-2.0-OpenSSH_%d.%d", &major, &minor)

	return err == nil && 100*major+minor >= 908
}

var busyDelays = backoff.Policy{First: 100 * time.Millisecond, Max: 8 * time.Second}

const maxBusyTries = 10

// dial outlasts a server that turns connections away for a while.
func dial(ctx context.Context, addr string, c sshx.Config) (*sshx.Client, error) {
	for try := 1; ; try++ {
		client, err := sshx.Dial(ctx, addr, c)
		if !errors.Is(err, sshx.ErrServerBusy) || try == maxBusyTries {
			return client, err
		}
		if ctxErr := backoff.Sleep(ctx, busyDelays.Delay(try)); ctxErr != nil {
			return nil, errors.Join(err, ctxErr)
		}
	}
}
