package gitclone

import (
	"context"
	"errors"
	"fmt"

	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/sshx"
)

// Scan is [sshx.Scan] for the host of an SSH repository URL, over the route in
// c.DialContext. Nothing vouches for the keys: compare their fingerprints before
// you trust them.
func Scan(ctx context.Context, url string, c sshx.Config) (sshx.Host, error) {
	l, err := wire.ParseURL(url)
	if err != nil {
		return sshx.Host{}, fmt.Errorf("gitclone: %w", err)
	}
	if !l.SSH() {
		return sshx.Host{}, wrapError(l, errors.New("only an SSH URL has host keys"))
	}

	host, err := sshx.Scan(ctx, l.Addr(), c)
	return host, wrapError(l, err)
}
