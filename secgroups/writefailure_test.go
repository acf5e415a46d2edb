package secgroups

import "testing"

func TestAfterFailedWrite(t *testing.T) {
	for _, c := range []struct {
		cause                 string
		unsure, namesRemoteID bool
		want                  nextStep
	}{
		{"", true, false, seeIfItHappened},
		{"OverQuota", true, true, seeIfItHappened},
		{"OverQuota", false, false, seeIfStillNeeded},
		{"SecurityGroupRuleExists", false, true, planAgain},
		{"SecurityGroupNotFound", false, false, planAgain},
		{"SecurityGroupNotFound", false, true, giveUp},
		{"PolicyNotAuthorized", false, false, giveUp},
		{"", false, false, giveUp},
	} {
		if got := afterFailedWrite(c.cause, c.unsure, c.namesRemoteID); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
