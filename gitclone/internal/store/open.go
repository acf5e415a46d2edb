package store

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
	"github.com/go-git/go-git/v5/storage/memory"
)

// DiskStorage returns go-git's storer for a Git folder.
func DiskStorage(gitDir billy.Filesystem) *filesystem.Storage {
	return filesystem.NewStorage(gitDir, cache.NewObjectLRUDefault())
}

// OpenRepository opens a clone, a linked worktree or a bare repository for go-git.
func OpenRepository(dir string) (*git.Repository, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}

	gitDir, err := realPath(findGitDir(dir))
	if err != nil {
		return nil, err
	}
	if !exists(filepath.Join(gitDir, "HEAD")) {
		return nil, git.ErrRepositoryNotExists
	}

	commonDir := commonDirOf(gitDir)
	if err := (&disk{dir: commonDir}).checkFormat(); err != nil {
		return nil, err
	}

	files := osfs.New(gitDir)
	if commonDir != gitDir {
		files = dotgit.NewRepositoryFilesystem(files, osfs.New(commonDir))
	}

	var worktree billy.Filesystem
	if isBare := gitDir == dir; !isBare {
		worktree = DiskWorktree(dir)
	}

	// go-git's Open refuses extensions that do no harm, such as the one that git sparse-checkout
	// sets. So the handle is made for an empty storer, and is then given the real one.
	repo, err := git.Init(memory.NewStorage(), worktree)
	if err != nil {
		return nil, err
	}

	repo.Storer = DiskStorage(files)

	return repo, nil
}

// realPath resolves links, because go-git cannot work in a folder that is itself one.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}

	path, err = filepath.EvalSymlinks(path)
	if isAbsent(err) {
		return "", git.ErrRepositoryNotExists
	}

	return path, err
}

// findGitDir follows the .git file of a submodule or a linked worktree.
func findGitDir(dir string) string {
	dotGit := filepath.Join(dir, git.GitDirName)
	if !exists(dotGit) {
		return dir
	}

	content, _ := os.ReadFile(dotGit) // it is usually a folder
	if target, isFile := strings.CutPrefix(string(content), "gitdir:"); isFile {
		return resolvePath(dir, strings.TrimSpace(target))
	}

	return dotGit
}

// commonDirOf returns the Git folder that a linked worktree shares, or else gitDir.
func commonDirOf(gitDir string) string {
	common, err := os.ReadFile(filepath.Join(gitDir, "commondir"))
	if err != nil {
		return gitDir
	}

	return resolvePath(gitDir, strings.TrimSpace(string(common)))
}
