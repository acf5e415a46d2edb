package neutrontest

import (
	"maps"
	"net/http"
)

const (
	groupQuota = "security_group"
	ruleQuota  = "security_group_rule"
)

type usage struct {
	Limit    int `json:"limit"`
	Used     int `json:"used"`
	Reserved int `json:"reserved"`
}

// limits returns the project's quotas, which start at Neutron's defaults.
func (s *Server) limits(project string) map[string]int {
	if s.quotas[project] == nil {
		s.quotas[project] = map[string]int{groupQuota: 10, ruleQuota: 100}
	}
	return s.quotas[project]
}

func (s *Server) usage(project string) map[string]usage {
	groups, rules := usage{Limit: s.limits(project)[groupQuota]}, usage{Limit: s.limits(project)[ruleQuota]}
	for _, g := range s.groups {
		if g.ProjectID == project {
			groups.Used++
			rules.Used += len(g.Rules)
		}
	}
	return map[string]usage{groupQuota: groups, ruleQuota: rules}
}

func (s *Server) overQuota(project, resource string, more int) *reply {
	if u := s.usage(project)[resource]; u.Limit >= 0 && u.Used+more > u.Limit {
		return refuse(http.StatusConflict, "OverQuota", "Quota exceeded for resources: ['%s'].", resource)
	}
	return nil
}

// SetQuota limits the groups and the rules of ProjectID; -1 lifts a limit.
func (s *Server) SetQuota(groups, rules int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quotas[ProjectID] = map[string]int{groupQuota: groups, ruleQuota: rules}
}

func (s *Server) setQuota(r *http.Request) *reply {
	quotas, _, refusal := readItems[map[string]int](r, "quota")
	if refusal != nil {
		return refusal
	}
	maps.Copy(s.limits(r.PathValue("id")), quotas[0])
	return wrapped(http.StatusOK, "quota", s.limits(r.PathValue("id")))
}

func (s *Server) showQuota(r *http.Request) *reply {
	return wrapped(http.StatusOK, "quota", s.usage(r.PathValue("id")))
}
