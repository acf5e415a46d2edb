// Package flux implements Flux's repository.Client on gitclone.
//
// Call [NewClient] where a controller calls gogit.NewClient. Every byte on the
// network goes through gitclone, and go-git works only on the clone's folder.
package flux

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/repository"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone"
)

type client struct {
	path         string
	config       gitclone.Config
	singleBranch bool
	useAgent     bool

	remote *gitclone.Remote
	repo   *gogit.Repository // nil before Init or Clone
	cloned repository.CloneConfig
}

// An Option adjusts a client.
type Option func(*client)

// WithConfig lets adjust change the Config that was made of the AuthOptions. It is
// the place for a bastion, a proxy, a logger or an HTTP transport.
func WithConfig(adjust func(*gitclone.Config)) Option {
	return func(c *client) { adjust(&c.config) }
}

// WithSingleBranch is as in Flux, and true by default. With false, SwitchBranch
// continues a branch that the server has, and fetches only that one.
func WithSingleBranch(single bool) Option {
	return func(c *client) { c.singleBranch = single }
}

// WithFallbackToDefaultKnownHosts is as in Flux. If the AuthOptions have no Identity, the
// client logs in with ssh-agent's keys.
func WithFallbackToDefaultKnownHosts() Option {
	return func(c *client) { c.useAgent = true }
}

// NewClient returns a client whose clone is in the folder at path. A nil auth is anonymous.
// The client serves one goroutine. It keeps its
// connection until Close, or until it has been idle for 15 seconds.
func NewClient(path string, auth *git.AuthOptions, options ...Option) (repository.Client, error) {
	path, err := git.SecurePath(path)
	if err != nil {
		return nil, fmt.Errorf("flux: the clone's path: %w", err)
	}

	config, err := configFor(auth)
	if err != nil {
		return nil, fmt.Errorf("flux: AuthOptions: %w", err)
	}

	c := &client{path: path, config: config, singleBranch: true}
	for _, option := range options {
		option(c)
	}

	useProxyVariables(&c.config)

	return c, nil
}

func (c *client) Path() string { return c.path }

func (c *client) Close() {
	if c.remote != nil {
		c.remote.Close()
	}
}

// open makes url the origin. It does not connect yet.
func (c *client) open(ctx context.Context, url string) error {
	config, err := c.configForURL(ctx, url)
	if err != nil {
		return err
	}

	remote, err := gitclone.Open(url, config)
	if err != nil {
		return err
	}

	c.Close()
	c.remote = remote

	return nil
}

func (c *client) Init(ctx context.Context, url, branch string) error {
	if c.repo != nil {
		return nil
	}
	if err := c.open(ctx, url); err != nil {
		return err
	}
	return c.init(branch)
}

func (c *client) init(branch string) error {
	tracking := &config.Branch{Name: branch, Remote: git.DefaultRemote, Merge: plumbing.NewBranchReferenceName(branch)}
	if err := tracking.Validate(); err != nil {
		return fmt.Errorf("flux: the branch %q: %w", branch, err)
	}

	options := &gogit.PlainInitOptions{InitOptions: gogit.InitOptions{DefaultBranch: tracking.Merge}}
	if _, err := gogit.PlainInitWithOptions(c.path, options); err != nil {
		return err
	}

	repo, err := gitclone.OpenClone(c.path)
	if err != nil {
		return err
	}
	if _, err := repo.CreateRemote(&config.RemoteConfig{Name: git.DefaultRemote, URLs: []string{c.remote.String()}}); err != nil {
		return err
	}
	if err := repo.CreateBranch(tracking); err != nil {
		return err
	}

	c.repo = repo
	c.cloned = repository.CloneConfig{}
	return nil
}

func (c *client) Head() (string, error) {
	if c.repo == nil {
		return "", git.ErrNoGitRepository
	}

	head, err := c.repo.Head()
	if err != nil {
		return "", err
	}

	return head.Hash().String(), nil
}

func (c *client) Push(ctx context.Context, cfg repository.PushConfig) error {
	if c.repo == nil {
		return git.ErrNoGitRepository
	}

	o := gitclone.PushOptions{RefSpecs: cfg.Refspecs, Force: cfg.Force}
	for _, key := range slices.Sorted(maps.Keys(cfg.Options)) {
		o.Options = append(o.Options, key+"="+cfg.Options[key])
	}

	report, err := c.remote.Push(ctx, c.repo, o)
	if err == nil && len(report.Updates) == 0 {
		err = gogit.NoErrAlreadyUpToDate
	}
	if err != nil {
		return fmt.Errorf("failed to push to remote: %w", c.translate(err))
	}

	return nil
}
