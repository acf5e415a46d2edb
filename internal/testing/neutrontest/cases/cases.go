// Package cases is the one table of secgroups tests that runs against both real
// Neutron and the stand-in. Each case checks its promise from the server's side.
package cases

import (
	"slices"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
)

// A Cloud is an empty project for one case.
type Cloud struct {
	Network   *gophercloud.ServiceClient
	ProjectID string
	// Admin sets quotas and acts in other projects.
	Admin *gophercloud.ServiceClient
	// NetworkID returns a network with the subnet 10.9.0.0/24, if ports need one.
	NetworkID func(testing.TB) string
	// FloatingIP makes a floating IP in the project, of the port unless that is
	// empty, if that takes more than one request.
	FloatingIP func(tb testing.TB, portID string) string
	// Paged is true if lists are capped, so that reads cannot be counted.
	Paged bool
}

var table = map[string]func(*Env){
	"every kind of rule":           everyKindOfRule,
	"Neutron's identity":           neutronsIdentity,
	"request counts":               requestCounts,
	"plan foretells":               planForetells,
	"additive by default":          additiveByDefault,
	"prune comes last":             pruneComesLast,
	"egress has its own setting":   egressSetting,
	"by ID, stateless, tagged":     groupAttributes,
	"exact names":                  exactNames,
	"many names":                   manyNames,
	"other projects":               otherProjects,
	"delete":                       deleteGroups,
	"foreign referrer":             foreignReferrer,
	"rule quota":                   ruleQuota,
	"group quota":                  groupQuota,
	"conflict":                     conflict,
	"twin group":                   twinGroup,
	"attach and detach":            attachAndDetach,
	"attach refusals":              attachRefusals,
	"check":                        check,
	"check remote ends":            checkRemoteEnds,
	"check by address or port":     checkByAddress,
	"check address pairs":          checkAddressPairs,
	"shared with the project":      sharedWithTheProject,
	"refused beforehand":           refusedBeforehand,
	"check stateless":              checkStateless,
	"check unfiltered ports":       checkUnfilteredPorts,
	"check unknown":                checkUnknown,
	"stateless on a stateful port": statelessOnStatefulPort,
	"ineffective writes":           ineffectiveWrites,
	"undone meanwhile":             undoneMeanwhile,
	"remove listed rules and tags": removeListed,
	"must be new":                  mustBeNew,
	"cluster with a bastion":       clusterWithBastion,
	"cut at each request":          cutAtEachRequest,
	"hand-built client":            handBuiltClient,

	"report: whole port range is replaced each run": reportWholeRange,
	"report: ICMP type 0 is dropped":                reportTypeZero,
	"report: description gives a 409":               reportDescription,
	"report: bare address fails the second run":     reportBareAddress,
	"report: each retry makes another group":        reportRetry,
	"report: a port edit is lost":                   reportLostEdit,
	"report: 350 rules take minutes":                reportManyRules,
	"report: ICMP 0-255 is meant as all":            reportICMPRange,
	"report: no bastion, so no SSH":                 reportNoBastion,
}

// Run runs the named cases side by side, or all of them if none is named.
func Run(t *testing.T, newCloud func(*testing.T) Cloud, only ...string) {
	for _, name := range only {
		if table[name] == nil {
			t.Fatalf("there is no case %q", name)
		}
	}
	for name, run := range table {
		if len(only) == 0 || slices.Contains(only, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(NewEnv(t, newCloud))
			})
		}
	}
}
