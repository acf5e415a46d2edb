package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/latchkey/latchkey/gitclone"
)

const commitMessage = "Bootstrap the cluster"

func (j *job) hieradataPath() string {
	return cmp.Or(j.Eyaml.GitPath, "hieradata")
}

func (j *job) manifestPath() string {
	return cmp.Or(j.MachineConfig.GitPath, "manifest")
}

func (j *job) paths() []string {
	var paths []string
	if j.Eyaml != nil {
		paths = append(paths, j.hieradataPath())
	}
	if j.MachineConfig != nil {
		paths = append(paths, j.manifestPath())
	}

	return paths
}

// readRepository reads what publish will edit. Unlike Read, an edit that changes
// nothing sees what a missing branch will start with.
func (j *job) readRepository(ctx context.Context) (string, error) {
	config := gitclone.Config{SSH: j.ssh, Logger: j.log}
	endpoint, err := transport.NewEndpoint(j.Git.URL)
	if err == nil && endpoint.Protocol == "ssh" && j.SSH != nil {
		config.SSH, err = j.newRouter().config(ctx, hop{Address: endpoint.Host, User: endpoint.User})
		if err != nil {
			return "", err
		}
	}

	j.remote, err = gitclone.Open(j.Git.URL, config)
	if err != nil {
		return "", err
	}

	_, err = j.remote.Edit(ctx, j.Git.Branch, j.paths(), func(now gitclone.Snapshot) (gitclone.Change, error) {
		j.planned = now
		return gitclone.Change{}, nil
	})

	return "", err
}

// planFiles works out the files to commit, and refuses to undo another writer's change.
func (j *job) planFiles(ctx context.Context) ([]string, error) {
	j.files = map[string][]byte{}
	var lines []string

	if j.Eyaml != nil {
		path := j.hieradataPath()
		current := j.planned.Files[path].Content
		replaced, err := j.replacedSecret(current)
		if err != nil {
			return nil, err
		}

		if replaced != "" {
			if err := j.refuseToUndo(ctx, path, "~ the value of "+j.Eyaml.SecretName); err != nil {
				return nil, err
			}
		}

		var changed bool
		j.files[path], changed, err = j.encrypt(current)
		if err != nil {
			return nil, err
		}
		if changed {
			lines = append(lines, fmt.Sprintf("~ %s: set %s", path, j.Eyaml.SecretName))
		}
	}

	if j.MachineConfig != nil {
		path := j.manifestPath()
		content, differences, err := j.manifest(j.planned.Files[path].Content)
		if err != nil {
			return nil, err
		}

		if differences != nil {
			if err := j.refuseToUndo(ctx, path, differences...); err != nil {
				return nil, err
			}
		}

		j.files[path] = content
		for _, difference := range differences {
			lines = append(lines, fmt.Sprintf("%c %s:%s", difference[0], path, difference[1:]))
		}
	}

	if j.remote == nil || lines == nil {
		return lines, nil
	}

	return lines, j.tryCommit(ctx)
}

// refuseToUndo fails if the last commit that changed or deleted the file was not the bootstrap's.
func (j *job) refuseToUndo(ctx context.Context, path string, differences ...string) error {
	if j.replace || j.planned.Commit.IsZero() {
		return nil
	}

	commits, err := j.remote.Log(ctx, j.planned.Commit.String(), gitclone.LogOptions{Paths: []string{path}, Max: 1})
	if err != nil || len(commits) == 0 {
		return err
	}

	last := commits[0]
	if last.Author.Email == j.Git.AuthorEmail && strings.TrimSpace(last.Message) == commitMessage {
		return nil
	}

	return fmt.Errorf("%q changed %s in commit %.10s, and this run would make these changes to it:\n  %s\nBring your own files up to date, or run again with -replace",
		last.Author.Name, path, last.Hash, strings.Join(differences, "\n  "))
}

// tryCommit has gitclone check the commit. Failing to sign it stops it just before the push.
func (j *job) tryCommit(ctx context.Context) error {
	errChecked := errors.New("the commit was only checked")
	change := j.change()
	change.Branch = j.Git.Branch
	change.Sign = func(io.Reader) ([]byte, error) { return nil, errChecked }

	if _, err := j.remote.Commit(ctx, change); !errors.Is(err, errChecked) {
		return err
	}

	return nil
}

func (j *job) change() gitclone.Change {
	author := object.Signature{Name: j.Git.AuthorName, Email: j.Git.AuthorEmail}

	return gitclone.Change{Message: commitMessage, Author: author, Write: j.files}
}

func (j *job) publish(ctx context.Context) (string, error) {
	result, err := j.remote.Edit(ctx, j.Git.Branch, j.paths(), j.edit)
	if err != nil {
		return "", err
	}

	dir, err := os.MkdirTemp("", "bootstrap-clone")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)

	if _, err := j.remote.Clone(ctx, dir, gitclone.CloneOptions{Ref: result.Commit.String(), Depth: 1}); err != nil {
		return "", err
	}

	for name, want := range j.files {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(got, want) {
			return "", fmt.Errorf("the clone does not hold %s as it was committed", name)
		}
	}

	return fmt.Sprintf("%s %s %.10s, and a clone holds the same files", j.Git.Branch, j.did(result.Changed, "moved to", "stays at"), result.Commit), nil
}

// edit keeps what others have committed since the plan, or stops if it cannot.
func (j *job) edit(now gitclone.Snapshot) (gitclone.Change, error) {
	const changedMeanwhile = "someone has changed %s since the plan; run again to see the difference"

	if j.MachineConfig != nil {
		path := j.manifestPath()
		current := now.Files[path].Content
		if !bytes.Equal(current, j.planned.Files[path].Content) && !bytes.Equal(current, j.files[path]) {
			return gitclone.Change{}, fmt.Errorf(changedMeanwhile, path)
		}
	}

	if j.Eyaml != nil {
		path := j.hieradataPath()
		current := now.Files[path].Content
		planned, plannedErr := j.replacedSecret(j.planned.Files[path].Content)
		replaced, err := j.replacedSecret(current)
		if err := errors.Join(plannedErr, err); err != nil {
			return gitclone.Change{}, err
		}
		if replaced != "" && replaced != planned {
			return gitclone.Change{}, fmt.Errorf(changedMeanwhile, j.Eyaml.SecretName)
		}

		j.files[path], _, err = j.encrypt(current)
		if err != nil {
			return gitclone.Change{}, err
		}
	}

	return j.change(), nil
}
