package sshconfig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/keyfile"
	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
)

const maxKey = 1 << 20

// signers returns the identities in the order of ssh: certificates, the named
// keys that the agent holds, the agent's other keys, and then the key files.
func (l *Loader) signers(ctx context.Context, s settings) ([]ssh.Signer, error) {
	if s.one("pubkeyauthentication") == "false" || s.one("pubkeyauthentication") == "no" {
		return nil, nil
	}
	keyPaths, keyErr := s.paths("identityfile")
	certPaths, certErr := s.paths("certificatefile")
	if err := errors.Join(keyErr, certErr); err != nil {
		return nil, err
	}
	if len(certPaths) == 0 {
		for _, path := range keyPaths {
			certPaths = append(certPaths, path+"-cert.pub")
		}
	}
	inAgent, err := sshx.AgentSigners(ctx, s.agentSocket(), "")
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		logs.Or(l.options.Logger).DebugContext(ctx, "sshconfig: no keys from an agent", "cause", err)
	}

	var named, files []ssh.Signer
	for _, path := range keyPaths {
		f := l.keyFile(path)
		if held := holding(inAgent, f.public); len(held) > 0 {
			named = append(named, held...)
		} else if signer := f.signer(); signer != nil {
			files = append(files, signer)
		}
	}
	var certified []ssh.Signer
	for _, path := range certPaths {
		if signer := certify(path, slices.Concat(inAgent, files)); signer != nil {
			certified = append(certified, signer)
		}
	}
	if s.is("identitiesonly") {
		inAgent = nil
	}
	return slices.Concat(certified, named, inAgent, files), nil
}

func (s settings) paths(name string) (paths []string, _ error) {
	for _, value := range s.values[name] {
		path, err := s.expand(value, true)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if value != "none" {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func (s settings) agentSocket() string {
	switch socket := s.one("identityagent"); {
	case socket == "none":
		return ""
	case socket == "" || socket == "SSH_AUTH_SOCK":
		return os.Getenv("SSH_AUTH_SOCK")
	case socket[0] == '$':
		return os.Getenv(strings.Trim(socket, "${}"))
	default:
		return socket
	}
}

// holding returns the signers for key, with a certificate or without.
func holding(signers []ssh.Signer, key ssh.PublicKey) []ssh.Signer {
	plain := func(key ssh.PublicKey) string {
		if cert, ok := key.(*ssh.Certificate); ok {
			key = cert.Key
		}
		return string(key.Marshal())
	}
	return slices.DeleteFunc(slices.Clone(signers), func(s ssh.Signer) bool {
		return key == nil || s.PublicKey() == nil || plain(s.PublicKey()) != plain(key)
	})
}

// certify returns nil if there is no file at path.
func certify(path string, keys []ssh.Signer) ssh.Signer {
	data, err := readFile(path, maxKey)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	held := holding(keys, publicKey(data))
	if err == nil && len(held) == 0 {
		err = errors.New("it is no certificate for a key that is at hand")
	}
	var signer *sshx.Signer
	if err == nil {
		signer, err = sshx.Pin(held[0])
	}
	if err == nil {
		signer, err = signer.WithCertificate(data)
	}
	if err != nil {
		return unusable{fmt.Errorf("%s: %w", path, err)}
	}
	return signer
}

func publicKey(line []byte) ssh.PublicKey {
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text.Decode(line)) // nil will do
	return key
}

// A keyFile is one IdentityFile. As a signer it is opened at its first signature.
type keyFile struct {
	public ssh.PublicKey // nil if only the passphrase can tell
	absent bool
	locked bool
	open   func() (*sshx.Signer, error)
}

func (l *Loader) keyFile(path string) *keyFile {
	l.mu.Lock()
	known := l.keys[path]
	l.mu.Unlock()
	if known != nil {
		return known
	}
	data, err := readFile(path, maxKey)
	f := &keyFile{absent: errors.Is(err, fs.ErrNotExist)}
	var signer *sshx.Signer
	if err == nil {
		signer, err = sshx.ParseSigner(data, nil)
	}
	f.locked = errors.Is(err, sshx.ErrPassphrase)
	if err == nil {
		f.public = signer.PublicKey()
	} else {
		f.public = publicHalf(path, data)
	}
	ask := l.options.Passphrase
	f.open = sync.OnceValues(func() (*sshx.Signer, error) {
		if f.locked && ask != nil {
			var passphrase []byte
			if passphrase, err = ask(path); err == nil {
				signer, err = sshx.ParseSigner(data, passphrase)
			} else {
				err = fmt.Errorf("%w: %w", sshx.ErrPassphrase, err)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return signer, nil
	})
	return remember(&l.mu, &l.keys, path, f)
}

// publicHalf also serves an IdentityFile that is only there to pick an agent's key.
func publicHalf(path string, data []byte) ssh.PublicKey {
	if block, err := keyfile.Private(data); err == nil && block.Type == "OPENSSH PRIVATE KEY" {
		var head struct {
			Cipher, KDF, Options string
			Keys                 uint32
			Public               []byte
			Rest                 []byte `ssh:"rest"`
		}
		if _, body, _ := strings.Cut(string(block.Bytes), "\x00"); ssh.Unmarshal([]byte(body), &head) == nil {
			if key, err := ssh.ParsePublicKey(head.Public); err == nil {
				return key
			}
		}
	}
	if key := publicKey(data); key != nil {
		return key
	}
	beside, _ := readFile(path+".pub", maxKey)
	return publicKey(beside)
}

// signer returns nil for a file that is missing.
func (f *keyFile) signer() ssh.Signer {
	switch {
	case f.absent:
		return nil
	case f.locked && f.public != nil:
		return f
	}
	signer, err := f.open()
	if err != nil {
		return unusable{err}
	}
	return signer
}

func (f *keyFile) PublicKey() ssh.PublicKey { return f.public }

func (f *keyFile) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return f.SignWithAlgorithm(rand, data, "")
}

func (f *keyFile) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, err := f.open()
	if err != nil {
		return nil, err
	}
	return signer.SignWithAlgorithm(rand, data, algorithm)
}

// unusable stands for a file that cannot sign. sshx passes over it, as ssh does,
// and gives the reason if the login fails.
type unusable struct{ reason error }

func (u unusable) Unusable() error                                { return u.reason }
func (unusable) PublicKey() ssh.PublicKey                         { return nil }
func (u unusable) Sign(io.Reader, []byte) (*ssh.Signature, error) { return nil, u.reason }
