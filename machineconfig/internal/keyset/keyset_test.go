package keyset_test

import (
	"slices"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/machineconfig/internal/keyset"
	"github.com/latchkey/latchkey/machineconfig/internal/manifest"
	"github.com/latchkey/latchkey/machineconfig/internal/problem"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

func TestLocksOut(t *testing.T) {
	line := func(name, options string) keyset.Key {
		return keyset.Key{Text: options + cases.Key(name), Fingerprint: name, User: keyset.CoreUser}
	}
	good := line("a", "")
	other := line("b", "")
	expired := line("c", `expiry-time="20200101" `)
	forced := line("a", `command="x" `)
	inFile := keyset.Key{Fingerprint: "d", User: keyset.CoreUser, Path: "/home/core/.ssh/authorized_keys"}

	type keys = []keyset.Key
	for name, c := range map[string]struct {
		before, after keys
		want          bool
	}{
		"never had a key":               {nil, nil, false},
		"one key for another":           {keys{good}, keys{other}, false},
		"the last key":                  {keys{good}, nil, true},
		"an expired key stays":          {keys{good, expired}, keys{expired}, true},
		"an expired key goes":           {keys{expired}, nil, false},
		"the key gets a command":        {keys{good}, keys{forced}, true},
		"a forced command stays":        {keys{forced}, keys{forced}, false},
		"only a key in a file stays":    {keys{good, inFile}, keys{inFile}, true},
		"the only key, in a file, goes": {keys{inFile}, nil, true},
	} {
		if keyset.LocksOut(c.before, c.after) != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}

func TestEditsReturnTheSameManifestIfNothingChanges(t *testing.T) {
	lines := []string{cases.Key("a")}
	m, _ := keyset.Add(manifest.New("x", nil, nil, nil), lines)
	absent, _ := keyset.ParseRevocation("keys", []string{cases.Key("b")}, nil)

	added, _ := keyset.Add(m, lines)
	replaced, _ := keyset.Replace(m, lines)
	if added != m || replaced != m || keyset.Revoke(m, absent) != m || !slices.Equal(keyset.UsableLines(m), lines) {
		t.Errorf("an edit changed %s", tree.JSON(m))
	}
}

func TestABadLineIsRevocableOnlyWhileItIsHeld(t *testing.T) {
	const bad = "ssh rsa ABC"
	holder, _ := keyset.Add(manifest.New("x", nil, nil, nil), []string{bad})
	args := []string{bad + "\r\n" + cases.Key("a")}

	if _, problems := keyset.ParseRevocation("Remove", args, manifest.Set{holder}); problems != nil {
		t.Errorf("while it is held: %v", problems)
	}
	if _, problems := keyset.ParseRevocation("Remove", args, nil); !problems.Has(problem.BadKey) || problems[0].Field != "Remove[0]" {
		t.Errorf("once it is gone: %v", problems)
	}
	if got := keyset.StillRevocable(args, nil); !slices.Equal(got, []string{cases.Key("a")}) {
		t.Errorf("still revocable: %q", got)
	}
}
