package secgroups

import (
	"context"
	"net/http"
	"strings"
)

// quotaError adds the numbers to Neutron's refusal, which names only the resource.
func (s *session) quotaError(ctx context.Context, refused error, p *plan) error {
	e := &QuotaError{Resource: "security_group", Limit: -1, Used: -1, Needed: len(p.creates)}
	if len(p.creates) == 0 || strings.Contains(refusal(refused).Message, "security_group_rule") {
		e.Resource, e.Needed = "security_group_rule", len(p.creates)*len(startingRules)
		for _, adds := range p.adds {
			e.Needed += len(adds)
		}
	}
	type usage struct{ Limit, Used, Reserved int }
	// A cloud may keep these from members; the error is worth having without them.
	details, _ := fetch[map[string]usage](ctx, s, request{
		method: http.MethodGet, path: itemPath("quotas", s.project) + "/details",
	}, "quota")
	if u, ok := details[e.Resource]; ok {
		e.Limit, e.Used = u.Limit, u.Used+u.Reserved
	}
	return e
}
