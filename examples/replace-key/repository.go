package main

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/mail"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/machineconfig"
)

func (j *job) repositoryPlace() *place {
	return &place{
		name:  "repository",
		plan:  func(ctx context.Context) ([]string, error) { return j.rotateRepository(ctx, true) },
		apply: func(ctx context.Context) ([]string, error) { return j.rotateRepository(ctx, false) },
	}
}

func (j *job) rotateRepository(ctx context.Context, dryRun bool) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()

	author, err := mail.ParseAddress(j.author)
	if err != nil || author.Name == "" {
		return nil, fmt.Errorf(`-author must be like "Name <email>", not %q`, j.author)
	}

	remote, err := j.openRepository(ctx)
	if err != nil {
		return nil, err
	}
	defer remote.Close()

	// Edit would create a mistyped branch, and leave the key on the one that was meant.
	if _, err := remote.Head(ctx, j.branch); err != nil {
		return nil, err
	}

	var lines []string
	result, err := remote.Edit(ctx, j.branch, nil, func(now gitclone.Snapshot) (gitclone.Change, error) {
		changed, err := machineconfig.RotateKeysInFiles(contents(now), machineconfig.RotateOptions{Add: j.add, Remove: j.remove})

		lines = nil
		for _, path := range slices.Sorted(maps.Keys(changed)) {
			lines = append(lines, fmt.Sprintf("~ %q", path))
		}
		if dryRun || len(changed) == 0 {
			return gitclone.Change{}, err
		}

		signature := object.Signature{Name: author.Name, Email: author.Address}
		return gitclone.Change{Message: "Replace an SSH key", Author: signature, Write: changed}, nil
	})
	if err != nil {
		return nil, err
	}

	if !dryRun {
		lines = append(lines, fmt.Sprintf("no file of commit %.10s holds a removed key", result.Commit))
	}

	return lines, nil
}

// contents leaves out symbolic links, whose targets are read under their own paths.
func contents(snapshot gitclone.Snapshot) map[string][]byte {
	files := map[string][]byte{}
	for path, file := range snapshot.Files {
		if file.Mode&fs.ModeSymlink == 0 {
			files[path] = file.Content
		}
	}

	return files
}

func (j *job) openRepository(ctx context.Context) (*gitclone.Remote, error) {
	var c gitclone.Config
	if password := os.Getenv("GIT_PASSWORD"); password != "" {
		c.HTTP.User = os.Getenv("GIT_USERNAME")
		c.HTTP.Password = func() (string, error) { return password, nil }
	}

	if host, ok := sshHost(j.repository); ok {
		var err error
		c.SSH, err = j.login(ctx, host)
		if err != nil {
			return nil, err
		}
	}

	return gitclone.Open(j.repository, c)
}

// sshHost returns the [USER@]HOST[:PORT] of ssh://USER@HOST:PORT/PATH or USER@HOST:PATH.
func sshHost(repository string) (string, bool) {
	if !strings.Contains(repository, "://") {
		host, _, ok := strings.Cut(repository, ":")
		return host, ok
	}

	u, err := url.Parse(repository)
	if err != nil || u.Scheme != "ssh" {
		return "", false
	}
	if u.User == nil {
		return u.Host, true
	}

	return u.User.Username() + "@" + u.Host, true
}
