package secgroups

import (
	"context"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// quotaError adds the numbers to Neutron's refusal, which names only the resource.
func (s *session) quotaError(ctx context.Context, refused error, p *plan) error {
	e := &QuotaError{Resource: "security_group", Needed: len(p.creates)}
	if len(p.creates) == 0 || strings.Contains(neutron.Refused(refused).Message, "security_group_rule") {
		e.Resource = "security_group_rule"
		e.Needed = len(p.creates) * len(startingRules)
		for _, adds := range p.adds {
			e.Needed += len(adds)
		}
	}

	e.Limit, e.Used = s.Quota(ctx, e.Resource)
	return e
}
