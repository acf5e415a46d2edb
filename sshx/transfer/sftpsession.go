package transfer

import (
	"context"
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
	client, err := sftp.NewClientPipe(replies, &requestWriter{WriteCloser: requests}, sftp.MaxPacket(packetSize))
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
