package gitclone_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/gittest/cases"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
)

func TestPushSendsOnlyWhatTheServerLacks(t *testing.T) {
	t.Parallel()
	s, ctx := start(t, gittest.Options{}), bounded(t)
	first := s.repo.Tip("main")
	s.repo.Commit("main", map[string]gittest.File{"a/x": {Content: "x"}, "b/y": {Content: "y"}})
	remote := s.open(t)
	repo := must(remote.Clone(ctx, t.TempDir(), gitclone.CloneOptions{Depth: 1}))
	base := s.repo.Tip("main")
	s.repo.Write("main", "theirs", "so that the server lists no commit that the clone has")
	cases.CommitIn(repo, "a/new", "new")
	push := func(spec string, want int) {
		t.Helper()
		must(remote.Push(ctx, repo, gitclone.PushOptions{RefSpecs: []string{spec}, Options: []string{"ci.skip"}}))
		if options, objects := s.repo.LastPush(); objects != want || !slices.Equal(options, []string{"ci.skip"}) {
			t.Errorf("%s: %d objects with the options %q, want %d", spec, objects, options, want)
		}
	}
	push("main:review", 4) // a commit, two trees and a file
	push("main:copy", 0)

	// The server forgets the files that the clone came with.
	s.repo.With(func(store storage.Storer) {
		delete(store.(*memory.Storage).Objects, must(must(repo.CommitObject(base)).File("b/y")).Hash)
	})
	for _, name := range []plumbing.ReferenceName{plumbing.Main, "refs/heads/review", "refs/heads/copy"} {
		s.repo.SetRef(name, first)
	}
	push("main:again", 11)

	for words, o := range map[string]gitclone.PushOptions{
		"push option":      {Options: []string{"a\nb"}},
		"not being pushed": {Leases: map[string]plumbing.Hash{"other": {}}},
		"from lacks":       {RefSpecs: []string{someHash + ":refs/heads/x"}},
	} {
		wantError(t, second(remote.Push(ctx, repo, o)), nil, words)
	}
	wantError(t, second(remote.Push(ctx, nil, gitclone.PushOptions{})), nil, "is nil")
	plain := start(t, gittest.Options{Without: []string{"atomic"}})
	wantError(t, second(plain.open(t).Push(ctx, repo, gitclone.PushOptions{Atomic: true, Force: true})), errors.ErrUnsupported, "atomic")
}

func TestALostAnswerToPush(t *testing.T) {
	t.Parallel()
	type push struct {
		*sshtest.Session
		overtake, cancel func()
	}
	cutBefore := func(p push, first func()) {
		p.Stdin = io.TeeReader(p.Stdin, writerFunc(func([]byte) (int, error) { first(); p.HangUp(); return 0, io.ErrClosedPipe }))
	}
	for name, tc := range map[string]struct {
		first  func(push)
		want   error
		landed bool
	}{
		"before it was stored":      {func(p push) { cutBefore(p, func() {}) }, nil, true},
		"while another writer won":  {func(p push) { cutBefore(p, p.overtake) }, gitclone.ErrConflict, false},
		"after it was built upon":   {func(p push) { p.Stdout = cutAt(p.Stdout, "unpack", func() { p.overtake(); p.HangUp() }) }, nil, true},
		"cancelled once it's there": {func(p push) { p.Stdout = cutAt(p.Stdout, "unpack", func() { p.cancel(); <-p.Context.Done() }) }, gitclone.ErrUnconfirmed, true},
	} {
		ctx, cancel := context.WithCancel(bounded(t))
		s := interceptFirstPush(t, func(s server, session *sshtest.Session, serve func() int) int {
			tc.first(push{session, func() { s.repo.Write("main", "theirs", "theirs") }, cancel})
			return serve()
		})
		remote := s.open(t)
		repo := must(remote.CloneInMemory(ctx, gitclone.CloneOptions{}))
		cases.CommitIn(repo, "mine", "mine")
		report, err := remote.Push(ctx, repo, gitclone.PushOptions{})
		cancel()
		if _, landed := s.repo.Files("main")["mine"]; !errors.Is(err, tc.want) || landed != tc.landed || len(report.Updates)+len(report.Failed) != 1 || !errors.Is(report.Failed[plumbing.Main], tc.want) {
			t.Errorf("%s: landed: %t; %+v, %v", name, landed, report, err)
		}
	}
}

func TestAGatewaysAnswerIsNoVerdict(t *testing.T) {
	t.Parallel()
	for _, status := range []int{500, 524, 408} {
		for _, pushing := range []bool{false, true} {
			s := start(t, gittest.Options{})
			remote := behindAGateway(t, s, status, false)
			var reported plumbing.Hash
			if pushing {
				repo := must(remote.CloneInMemory(bounded(t), gitclone.CloneOptions{}))
				cases.CommitIn(repo, "mine", "mine")
				reported = must(remote.Push(bounded(t), repo, gitclone.PushOptions{})).Updates[0].New
			} else {
				reported = must(remote.Commit(bounded(t), write("mine", "mine"))).Commit
			}
			if log := s.repo.Log("main"); len(log) != 2 || log[0].Hash != reported {
				t.Errorf("HTTP %d: %d commits, and %s was reported", status, len(log), reported)
			}
		}
	}
}

func TestALostAnswerToSetRef(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*sshtest.Session){
		"before it was stored": func(s *sshtest.Session) {
			s.Stdin = io.TeeReader(s.Stdin, writerFunc(func([]byte) (int, error) { s.HangUp(); return 0, io.ErrClosedPipe }))
		},
		"after it was stored": func(s *sshtest.Session) { s.Stdout = cutAt(s.Stdout, "unpack", s.HangUp) },
	} {
		s := interceptFirstPush(t, func(_ server, session *sshtest.Session, serve func() int) int {
			lose(session)
			return serve()
		})
		result, err := s.open(t).SetRef(bounded(t), gitclone.RefChange{Name: "v1", Message: "Release", Tagger: write("", "").Author})
		if err != nil || !result.Changed || result.Commit != s.repo.Tip("main") || s.repo.Ref("refs/tags/v1").IsZero() {
			t.Errorf("%s: %+v, %v", name, result, err)
		}
	}
}
