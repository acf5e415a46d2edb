package transfer

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"regexp"
	"time"

	"github.com/pkg/sftp"

	"github.com/latchkey/latchkey/sshx"
)

// cleanupGrace is how long a cancelled call may spend removing temporary files.
const cleanupGrace = 500 * time.Millisecond

var openSSH = regexp.MustCompile(`^SSH-[\d.]+-(OpenSSH|dropbear)`)

func openSFTP(ctx context.Context, c *sshx.Client, o Options) (*sftpHost, error) {
	stdin, requests := io.Pipe()
	replies, stdout := io.Pipe()
	session, cancel := context.WithCancel(context.WithoutCancel(ctx))
	abort := func() {
		cancel()
		stdin.Close()
		stdout.Close()
	}
	h := &sftpHost{options: o, openSSH: openSSH.MatchString(c.Negotiated().ServerVersion)}
	h.budget.Store(math.MaxInt64)
	budgeted := writerFunc(func(p []byte) (int, error) {
		if h.budget.Add(-int64(len(p))) < 0 {
			return 0, errTooMany
		}
		return stdout.Write(p)
	})
	ended := make(chan error, 1)
	go func() {
		ended <- c.Run(session, sshx.Command{Line: "sftp", Subsystem: true, Stdin: stdin, Stdout: budgeted})
		abort()
	}()

	stop := context.AfterFunc(ctx, abort)
	client, err := sftp.NewClientPipe(replies, &privateCreates{WriteCloser: requests})
	stop()
	if err != nil {
		abort()
		<-ended
		return nil, err
	}
	stop = context.AfterFunc(ctx, func() {
		if h.temporaries.Load() == 0 {
			abort()
		} else {
			time.AfterFunc(cleanupGrace, abort)
		}
	})
	h.Client, h.end = client, func() error {
		stop()
		abort()
		client.Close()
		if err := <-ended; errors.Is(err, sshx.ErrConnectionLost) || errors.Is(err, net.ErrClosed) || errors.Is(err, errTooMany) {
			return err
		}
		return nil
	}
	return h, nil
}

// privateCreates adds mode 0600 to each request that creates a file. pkg/sftp
// cannot send one, and a chmod comes too late: whoever opened the file in the
// meantime keeps the right to read it.
type privateCreates struct {
	io.WriteCloser
	left int // bytes still to come of the current packet
}

func (w *privateCreates) Write(p []byte) (int, error) {
	if w.left > 0 {
		w.left -= len(p)
		return w.WriteCloser.Write(p)
	}
	const typeOpen, flagCreate, attrPermissions = 3, 0x08, 0x04
	order := binary.BigEndian
	if len(p) < 5 {
		return 0, errors.New("pkg/sftp split a packet's header")
	}
	w.left = 4 + int(order.Uint32(p)) - len(p)
	if p[4] != typeOpen {
		return w.WriteCloser.Write(p)
	}
	// An open request ends with its flags and an empty set of attributes.
	if w.left != 0 || order.Uint32(p[len(p)-4:]) != 0 {
		return 0, errors.New("pkg/sftp sent an open request of an unknown shape")
	}
	if order.Uint32(p[len(p)-8:])&flagCreate == 0 {
		return w.WriteCloser.Write(p)
	}
	packet := append(order.AppendUint32(nil, uint32(len(p))), p[4:len(p)-4]...)
	packet = order.AppendUint32(order.AppendUint32(packet, attrPermissions), 0o600)
	_, err := w.WriteCloser.Write(packet)
	return len(p), err
}
