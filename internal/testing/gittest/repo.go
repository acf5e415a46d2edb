package gittest

import (
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"
)

// A Repo is a repository as its server sees it. Its methods panic if the
// repository is damaged, and are safe beside running commands.
type Repo struct {
	mu     sync.Mutex
	open   func() storage.Storer
	hook   func(ref string) error
	pushes int
	packs  int
	lfs    sync.Map // contents by their hashes
	// Of the last push:
	options  []string
	received int
}

// A File is a file, a link or, with filemode.Submodule, a commit's hash.
type File struct {
	Content string
	Mode    filemode.FileMode // zero means filemode.Regular
}

func newRepo() *Repo {
	store := memory.NewStorage()
	check(store.SetReference(plumbing.NewSymbolicReference(plumbing.HEAD, plumbing.Main)))
	return OpenRepo(func() storage.Storer { return store })
}

// OpenRepo gives the same view of a repository that another server serves.
func OpenRepo(open func() storage.Storer) *Repo { return &Repo{open: open} }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// With runs f with the repository to itself.
func (r *Repo) With(f func(storage.Storer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f(r.open())
}

// SetHook sets a pre-receive hook, whose error refuses the push with those words.
func (r *Repo) SetHook(hook func(ref string) error) { r.With(func(storage.Storer) { r.hook = hook }) }

// Pushes counts the pushes that reached the repository, refused ones too.
func (r *Repo) Pushes() (n int) {
	r.With(func(storage.Storer) { n = r.pushes })
	return n
}

// Packs counts the packs that the repository has sent.
func (r *Repo) Packs() (n int) {
	r.With(func(storage.Storer) { n = r.packs })
	return n
}

// LastPush returns the options of the last push, and the number of objects in it.
func (r *Repo) LastPush() (options []string, objects int) {
	r.With(func(storage.Storer) { options, objects = r.options, r.received })
	return options, objects
}

// Ref returns what a full ref points at, or zero.
func (r *Repo) Ref(name plumbing.ReferenceName) (hash plumbing.Hash) {
	r.With(func(s storage.Storer) { hash = tip(s, name) })
	return hash
}

func tip(s storage.Storer, name plumbing.ReferenceName) plumbing.Hash {
	if ref, err := s.Reference(name); err == nil {
		return ref.Hash()
	}
	return plumbing.ZeroHash
}

// Tip returns a branch's commit, or zero.
func (r *Repo) Tip(branch string) (hash plumbing.Hash) {
	r.With(func(s storage.Storer) { hash = tip(s, plumbing.NewBranchReferenceName(branch)) })
	return hash
}

// Log returns a branch's commits along first parents, newest first.
func (r *Repo) Log(branch string) (log []*object.Commit) {
	r.With(func(s storage.Storer) {
		for next := []plumbing.Hash{tip(s, plumbing.NewBranchReferenceName(branch))}; len(next) > 0 && !next[0].IsZero(); {
			commit := must(object.GetCommit(s, next[0]))
			log, next = append(log, commit), commit.ParentHashes
		}
	})
	return log
}

// Files returns the files of a branch by path; none if it does not exist.
func (r *Repo) Files(branch string) (files map[string]File) {
	r.With(func(s storage.Storer) { files = filesOf(s, tip(s, plumbing.NewBranchReferenceName(branch))) })
	return files
}

func filesOf(s storage.Storer, commit plumbing.Hash) map[string]File {
	files := map[string]File{}
	var walk func(prefix string, tree plumbing.Hash)
	walk = func(prefix string, tree plumbing.Hash) {
		for _, e := range must(object.GetTree(s, tree)).Entries {
			switch e.Mode {
			case filemode.Dir:
				walk(prefix+e.Name+"/", e.Hash)
			case filemode.Submodule:
				files[prefix+e.Name] = File{e.Hash.String(), e.Mode}
			default:
				files[prefix+e.Name] = File{must(object.NewFile("", e.Mode, must(object.GetBlob(s, e.Hash))).Contents()), e.Mode}
			}
		}
	}
	if !commit.IsZero() {
		walk("", must(object.GetCommit(s, commit)).TreeHash)
	}
	return files
}

// Write commits one plain file to a branch, as another user would.
func (r *Repo) Write(branch, path, content string) plumbing.Hash {
	return r.Commit(branch, map[string]File{path: {Content: content}})
}

var someone = object.Signature{Name: "Test", Email: "test@example.com", When: time.Unix(1700000000, 0).UTC()}

// Commit adds files to a branch, which it starts from nothing if need be.
func (r *Repo) Commit(branch string, files map[string]File) (hash plumbing.Hash) {
	r.With(func(s storage.Storer) {
		name := plumbing.NewBranchReferenceName(branch)
		parent := tip(s, name)
		all := filesOf(s, parent)
		maps.Copy(all, files)
		commit := &object.Commit{Author: someone, Message: "Change " + branch + "\n", TreeHash: storeTree(s, all)}
		if !parent.IsZero() {
			commit.ParentHashes = []plumbing.Hash{parent}
			commit.Author.When = must(object.GetCommit(s, parent)).Author.When.Add(time.Minute)
		}
		commit.Committer = commit.Author
		hash = Store(s, commit.Encode)
		check(s.SetReference(plumbing.NewHashReference(name, hash)))
	})
	return hash
}

// SetRef points a full ref at hash, or removes it for zero.
func (r *Repo) SetRef(name plumbing.ReferenceName, hash plumbing.Hash) {
	r.With(func(s storage.Storer) { check(setRef(s, name, hash)) })
}

func setRef(s storage.Storer, name plumbing.ReferenceName, hash plumbing.Hash) error {
	if hash.IsZero() {
		return s.RemoveReference(name)
	}
	return s.SetReference(plumbing.NewHashReference(name, hash))
}

// Tag makes an annotated tag, and returns the tag object's hash.
func (r *Repo) Tag(name string, commit plumbing.Hash) (hash plumbing.Hash) {
	r.With(func(s storage.Storer) {
		tag := &object.Tag{Name: name, Tagger: someone, Message: name + "\n", Target: commit, TargetType: plumbing.CommitObject}
		hash = Store(s, tag.Encode)
		check(setRef(s, plumbing.NewTagReferenceName(name), hash))
	})
	return hash
}

// Store adds the object that encode writes.
func Store(s storage.Storer, encode func(plumbing.EncodedObject) error) plumbing.Hash {
	o := &plumbing.MemoryObject{}
	check(encode(o))
	return must(s.SetEncodedObject(o))
}

func storeTree(s storage.Storer, files map[string]File) plumbing.Hash {
	tree, folders := &object.Tree{}, map[string]map[string]File{}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		file := files[path]
		if folder, rest, nested := strings.Cut(path, "/"); nested {
			if folders[folder] == nil {
				folders[folder] = map[string]File{}
			}
			folders[folder][rest] = file
			continue
		}
		entry := object.TreeEntry{Name: path, Mode: max(file.Mode, filemode.Regular), Hash: plumbing.NewHash(file.Content)}
		if file.Mode != filemode.Submodule {
			entry.Hash = Store(s, func(o plumbing.EncodedObject) error {
				o.SetType(plumbing.BlobObject)
				_, err := must(o.Writer()).Write([]byte(file.Content))
				return err
			})
		}
		tree.Entries = append(tree.Entries, entry)
	}
	for name, below := range folders {
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: storeTree(s, below)})
	}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	return Store(s, tree.Encode)
}
