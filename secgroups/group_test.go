package secgroups_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/secgroups"
)

func TestGroupValidate(t *testing.T) {
	if err := sshGroup.Validate(); err != nil {
		t.Error(err)
	}
	for cause, g := range map[string]secgroups.Group{
		"a name or an ID":           {},
		"ends with a space":         {Name: "g "},
		"the description is longer": {Name: "g", Description: strings.Repeat("x", 256)},
		"a tag is empty":            {Name: "g", Tags: []string{""}},
		"rule 1":                    {Name: "g", Rules: []secgroups.Rule{{Protocol: "tcp"}}},
	} {
		if err := g.Validate(); !errors.Is(err, secgroups.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want ErrInvalid about %q", err, cause)
		}
	}
}
