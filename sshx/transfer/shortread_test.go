package transfer

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/pkg/sftp"
)

// stingyFile answers each read with 5,000 bytes at most, as files in /sys do.
type stingyFile struct{ *strings.Reader }

func (f stingyFile) Fileread(*sftp.Request) (io.ReaderAt, error) { return f, nil }

func (f stingyFile) ReadAt(p []byte, offset int64) (int, error) {
	return f.Reader.ReadAt(p[:min(len(p), 5000)], offset)
}

func TestShortReadsLoseNothing(t *testing.T) {
	content := strings.Repeat("0123456", 30_000)
	handlers := sftp.InMemHandler()
	handlers.FileGet = stingyFile{strings.NewReader(content)}
	near, far := net.Pipe()
	go sftp.NewRequestServer(far, handlers).Serve() //nolint:errcheck // it ends with the pipe
	client, err := sftp.NewClientPipe(near, near)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	file, err := client.OpenFile("/f", os.O_WRONLY|os.O_CREATE) // this gives the file its size
	if err == nil {
		_, err = io.WriteString(file, content)
	}
	var got bytes.Buffer
	if err == nil {
		_, err = (&sftpHost{Client: client}).get(t.Context(), "/f", &got)
	}
	if err != nil || got.String() != content {
		t.Errorf("got %d of %d bytes, %v", got.Len(), len(content), err)
	}
}
