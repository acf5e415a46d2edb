package neutrontest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

type group struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	ProjectID   string   `json:"project_id"`
	Description string   `json:"description"`
	Stateful    *bool    `json:"stateful"`
	Tags        []string `json:"tags"`
	Rules       []*rule  `json:"security_group_rules"`
}

func groupNotFound(id string) *reply {
	return refuse(http.StatusNotFound, "SecurityGroupNotFound", "Security group %s does not exist", id)
}

func (s *Server) addGroup(g *group) {
	g.ID, g.Tags, g.Rules = newID(), []string{}, nil
	g.Stateful = cmp.Or(g.Stateful, new(!s.options.StatelessByDefault))
	for _, family := range []string{"IPv4", "IPv6"} {
		g.Rules = append(g.Rules, &rule{ID: newID(), GroupID: g.ID, ProjectID: g.ProjectID, Direction: "egress", EtherType: family})
		if g.Name == "default" {
			g.Rules = append(g.Rules, &rule{
				ID: newID(), GroupID: g.ID, ProjectID: g.ProjectID, Direction: "ingress", EtherType: family, RemoteGroupID: &g.ID,
			})
		}
	}
	s.groups[g.ID] = g
}

// defaultGroup returns the project's default group, which appears on first use.
func (s *Server) defaultGroup(project string) *group {
	for _, g := range s.groups {
		if g.ProjectID == project && g.Name == "default" {
			return g
		}
	}
	g := &group{Name: "default", ProjectID: project, Description: "Default security group"}
	s.addGroup(g)
	return g
}

func (s *Server) listGroups(r *http.Request) *reply {
	s.defaultGroup(cmp.Or(r.URL.Query().Get("project_id"), ProjectID))
	return page(s, r, "security_groups", s.groups, func(g *group) map[string][]string {
		return map[string][]string{"name": {g.Name}, "project_id": {g.ProjectID}}
	})
}

func (s *Server) createGroups(r *http.Request) *reply {
	groups, bulk, refusal := readItems[*group](r, "security_group")
	if refusal != nil {
		return refusal
	}
	for _, g := range groups {
		g.ProjectID = cmp.Or(g.ProjectID, ProjectID)
		if strings.EqualFold(g.Name, "default") {
			return refuse(http.StatusConflict, "SecurityGroupDefaultAlreadyExists", "Default security group already exists.")
		}
		if g.Stateful != nil && s.options.NoStatefulField {
			return badRequest("Unrecognized attribute(s) 'stateful'")
		}
		if g.ID != "" || g.Tags != nil || g.Rules != nil {
			return badRequest("Attribute not allowed in POST")
		}
	}
	project := groups[0].ProjectID
	s.defaultGroup(project)
	if refusal := cmp.Or(s.overQuota(project, groupQuota, len(groups)), s.overQuota(project, ruleQuota, 2*len(groups))); refusal != nil {
		return refusal
	}
	for _, g := range groups {
		s.addGroup(g)
	}
	return created("security_group", groups, bulk)
}

func (s *Server) updateGroup(r *http.Request) *reply {
	g := s.groups[r.PathValue("id")]
	if g == nil {
		return groupNotFound(r.PathValue("id"))
	}
	updates, _, refusal := readItems[struct {
		Name, Description *string
		Stateful          *bool
	}](r, "security_group")
	if refusal != nil {
		return refusal
	}
	u := updates[0]
	if u.Stateful != nil && *u.Stateful != *g.Stateful {
		if refusal := s.inUse(g); refusal != nil {
			return refusal
		}
		g.Stateful = u.Stateful
	}
	g.Name, g.Description = *cmp.Or(u.Name, &g.Name), *cmp.Or(u.Description, &g.Description)
	return wrapped(http.StatusOK, "security_group", g)
}

func (s *Server) setTags(r *http.Request) *reply {
	g := s.groups[r.PathValue("id")]
	if g == nil {
		return groupNotFound(r.PathValue("id"))
	}
	var body struct{ Tags []string }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return badRequest("%v", err)
	}
	g.Tags = body.Tags
	return wrapped(http.StatusOK, "tags", g.Tags)
}

func (s *Server) inUse(g *group) *reply {
	for _, p := range s.ports {
		if slices.Contains(p.Groups, g.ID) {
			return refuse(http.StatusConflict, "SecurityGroupInUse", "Security Group %s in use.", g.ID)
		}
	}
	return nil
}

func (s *Server) deleteGroup(r *http.Request) *reply {
	g := s.groups[r.PathValue("id")]
	if g == nil {
		return groupNotFound(r.PathValue("id"))
	}
	if refusal := s.inUse(g); refusal != nil {
		return refusal
	}
	delete(s.groups, g.ID)
	for _, other := range s.groups {
		other.Rules = slices.DeleteFunc(other.Rules, func(r *rule) bool { return value(r.RemoteGroupID) == g.ID })
	}
	return &reply{status: http.StatusNoContent}
}

type addressGroup struct {
	ID        string   `json:"id"`
	Addresses []string `json:"addresses"`
}

func (s *Server) createAddressGroup(r *http.Request) *reply {
	groups, _, refusal := readItems[*addressGroup](r, "address_group")
	if refusal != nil {
		return refusal
	}
	groups[0].ID = newID()
	s.addressGroups[groups[0].ID] = groups[0]
	return created("address_group", groups, false)
}

func (s *Server) showAddressGroup(r *http.Request) *reply {
	if g := s.addressGroups[r.PathValue("id")]; g != nil {
		return wrapped(http.StatusOK, "address_group", g)
	}
	return addressGroupNotFound(r.PathValue("id"))
}

func addressGroupNotFound(id string) *reply {
	return refuse(http.StatusNotFound, "AddressGroupNotFound", "Address group %s could not be found.", id)
}
