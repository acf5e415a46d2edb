package gitclone

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/names"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
)

func TestPlanLoad(t *testing.T) {
	none, some, all := need{}, need{true, names.SelectionOf("a")}, need{contents: true}
	hosted, azure := wire.Capabilities{Filter: true, Version2: true}, wire.Capabilities{Filter: true, AnyWant: true}
	for i, tc := range []struct {
		need                           need
		can                            wire.Capabilities
		noBlobsByHash, cached, partial bool
		want                           loadPlan
	}{
		{need: some, can: wire.Capabilities{Version2: true}},
		{need: none, can: hosted, want: loadPlan{noBlobs: true}},
		{need: some, can: hosted, want: loadPlan{noBlobs: true, blobsByHash: true}},
		{need: all, can: hosted},
		{need: all, can: hosted, cached: true, partial: true, want: loadPlan{noBlobs: true, blobsByHash: true}},
		{need: some, can: hosted, noBlobsByHash: true},
		{need: none, can: azure, want: loadPlan{noBlobs: true}},
		{need: none, can: azure, cached: true},
		{need: some, can: azure, cached: true, partial: true, want: loadPlan{dropCache: true}},
	} {
		if got := planLoad(tc.need, tc.can, tc.noBlobsByHash, tc.cached, tc.partial); got != tc.want {
			t.Errorf("row %d: %+v, want %+v", i, got, tc.want)
		}
	}
}

// tips gives each ref a hash that starts with the digit before its name.
func tips(list string) map[string]plumbing.Hash {
	all := map[string]plumbing.Hash{}
	for entry := range strings.FieldsSeq(list) {
		all["refs/"+entry[1:]] = plumbing.Hash{entry[0] - '0'}
	}
	return all
}

func TestPlanFetch(t *testing.T) {
	refs := &wire.Refs{Tips: tips("1heads/a 2heads/wip 3tags/v"), Head: plumbing.Hash{1}}
	local := tips("9remotes/o/a 9remotes/o/gone 9remotes/o/wip-old 9tags/v 9heads/mine")
	for specs, want := range map[string]string{
		"refs/heads/*:refs/remotes/o/* ^refs/heads/wip*":   "1remotes/o/a 0remotes/o/gone",
		"gone:refs/remotes/o/gone wip:refs/remotes/o/wip":  "0remotes/o/gone 2remotes/o/wip",
		"refs/x/*:refs/remotes/o/* :refs/remotes/o/a":      "1remotes/o/a 0remotes/o/gone 0remotes/o/wip-old",
		"refs/tags/*:refs/tags/*":                          "3tags/v",
		"+refs/tags/*:refs/tags/*":                         "3tags/v",
		"a":                                                "and 1 unnamed",
		"refs/heads/*:refs/heads/*":                        "refused",
		plumbing.Hash{7}.String() + ":refs/remotes/pinned": "7remotes/pinned",
	} {
		var parsed []names.RefSpec
		for text := range strings.FieldsSeq(specs) {
			spec, _ := names.ParseRefSpec(text)
			parsed = append(parsed, spec)
		}
		plan, err := planFetch(refs, local, parsed, true)
		var got []string
		for _, u := range updatesFor(plan.targets, local) {
			got = append(got, fmt.Sprint(u.New[0], u.Name.String()[len("refs/"):]))
		}
		if err != nil {
			got = []string{"refused"}
		} else if len(plan.unnamed) > 0 {
			got = append(got, fmt.Sprint("and ", len(plan.unnamed), " unnamed"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: %q, want %q", specs, got, want)
		}
	}
}

func TestPlanPush(t *testing.T) {
	local := localRefs{tips: tips("1heads/a 2heads/both 3tags/both 4tags/v 5remotes/o/r")}
	local.tips["HEAD"] = plumbing.Hash{6} // detached
	server := tips("9heads/twice 9tags/twice 9tags/t")
	for specs, want := range map[string]string{
		"a +v:w":                        "1heads/a +4tags/w",
		"a:t :twice-not":                "0heads/twice-not 1tags/t",
		"refs/heads/* ^refs/heads/both": "1heads/a",
		"HEAD:refs/for/main o/r:t":      "6for/main 5tags/t",
		"":                              "on no branch",
		"both":                          "may mean refs/tags/both or refs/heads/both",
		"a:twice":                       "on the server",
		"o/r:new":                       "not clear what kind",
		"nope":                          "no branch or tag",
		"a:x v:refs/heads/x":            "different things",
		":":                             "names no ref",
		"a:b:c":                         "not a valid refspec",
	} {
		o := PushOptions{RefSpecs: strings.Fields(specs)}
		parsed, err := o.specs()
		var targets []refTarget
		if err == nil {
			targets, err = planPush(o, parsed, local, server)
		}
		var got []string
		for _, w := range targets {
			got = append(got, fmt.Sprint(map[bool]string{true: "+"}[w.force], w.hash[0], w.name[len("refs/"):]))
		}
		if strings.Join(got, " ") != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: %q (%v), want %q", specs, got, err, want)
		}
	}
}
