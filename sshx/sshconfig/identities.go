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

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/auth"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

const maxKey = 1 << 20

// signers returns the identities in the order of ssh: certificates, the named
// keys that the agent holds, the agent's other keys, and then the key files.
func (l *Loader) signers(ctx context.Context, s settings) ([]ssh.Signer, error) {
	if s.isOff("pubkeyauthentication") {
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
	}
	if err != nil {
		logs.Or(l.options.Logger).DebugContext(ctx, "sshconfig: no keys from an agent", "cause", err)
	}

	var named, files []ssh.Signer
	for _, path := range keyPaths {
		f := l.keyFile(path)
		if held := signersFor(inAgent, f.public); len(held) > 0 {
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

	if s.isOn("identitiesonly") {
		inAgent = nil
	}

	return slices.Concat(certified, named, inAgent, files), nil
}

func (s settings) paths(name string) (paths []string, _ error) {
	for _, value := range s.values[name] {
		path, err := s.expandPath(value)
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
	socket := s.one("identityagent")
	switch {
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

// signersFor returns the signers for key, with a certificate or without.
func signersFor(signers []ssh.Signer, key ssh.PublicKey) []ssh.Signer {
	var matching []ssh.Signer
	for _, s := range signers {
		if key != nil && s.PublicKey() != nil && policy.SameKey(s.PublicKey(), key) {
			matching = append(matching, s)
		}
	}
	return matching
}

// certify returns nil if there is no file at path.
func certify(path string, keys []ssh.Signer) ssh.Signer {
	data, err := readFile(path, maxKey)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}

	held := signersFor(keys, publicKey(data))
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
		return auth.Unusable{Reason: fmt.Errorf("%s: %w", path, err)}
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
	return remember(&l.mu, &l.keys, path, readKeyFile(path, l.options.Passphrase))
}

func readKeyFile(path string, askPassphrase func(keyFile string) ([]byte, error)) *keyFile {
	var signer *sshx.Signer
	data, err := readFile(path, maxKey)
	if err == nil {
		signer, err = sshx.ParseSigner(data, nil)
	}
	if err == nil {
		return &keyFile{public: signer.PublicKey(), open: func() (*sshx.Signer, error) { return signer, nil }}
	}

	f := &keyFile{public: publicHalf(path, data), absent: errors.Is(err, fs.ErrNotExist), locked: errors.Is(err, sshx.ErrPassphrase)}
	f.open = sync.OnceValues(func() (*sshx.Signer, error) {
		if !f.locked || askPassphrase == nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return unlock(path, data, askPassphrase)
	})
	return f
}

func unlock(path string, data []byte, askPassphrase func(keyFile string) ([]byte, error)) (*sshx.Signer, error) {
	passphrase, err := askPassphrase(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", path, sshx.ErrPassphrase, err)
	}

	signer, err := sshx.ParseSigner(data, passphrase)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	return signer, nil
}

// publicHalf also serves an IdentityFile that is only there to pick an agent's key.
func publicHalf(path string, data []byte) ssh.PublicKey {
	if key := auth.PublicKeyOfPrivate(data); key != nil {
		return key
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
		return auth.Unusable{Reason: err}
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
