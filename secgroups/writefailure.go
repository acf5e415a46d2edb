package secgroups

// A nextStep is what Ensure does after a write has failed.
type nextStep int

const (
	giveUp           nextStep = iota
	planAgain                 // another writer has changed the groups
	seeIfItHappened           // there was no sure answer
	seeIfStillNeeded          // at its quota, Neutron refuses even a rule that exists
)

// afterFailedWrite takes Neutron's name for the cause, whether the write may
// have happened, and whether it names a remote group by an ID from the caller.
func afterFailedWrite(cause string, unsure, namesRemoteID bool) nextStep {
	switch {
	case unsure:
		return seeIfItHappened
	case cause == "OverQuota":
		return seeIfStillNeeded
	case cause == "SecurityGroupRuleExists":
		return planAgain
	case cause == "SecurityGroupNotFound" && !namesRemoteID:
		// A group that we read has gone. An ID from the caller would stay wrong.
		return planAgain
	}
	return giveUp
}
