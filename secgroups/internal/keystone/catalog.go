package keystone

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Service is an entry of the catalog.
type Service struct {
	Type, Name string
	Endpoints  []Endpoint
}

// An Endpoint is one address of a service.
type Endpoint struct {
	Interface, Region, URL string
	RegionID               string `json:"region_id"`
}

// A Choice says which Neutron to use.
type Choice struct {
	// URL takes the catalog's place. It may hold %(project_id)s and %(user_id)s.
	URL        string
	Region     string   // empty if the cloud has only one
	Interfaces []string // in order of preference
	// ServiceType is empty for "network". ServiceName is empty for any.
	ServiceType, ServiceName string
}

// Interface returns the catalog's name for an interface, or false if there is none.
func Interface(name string) (string, bool) {
	name = strings.TrimSuffix(name, "URL")
	return name, name == "public" || name == "internal" || name == "admin"
}

// Pick returns the address that c stands for, and its region.
func (c Choice) Pick(t Token) (address, region string, err error) {
	if c.URL != "" {
		return strings.NewReplacer("%(project_id)s", t.Project.ID, "%(user_id)s", t.User.ID).Replace(c.URL), c.Region, nil
	}

	for _, wanted := range c.Interfaces {
		var urls, regions []string
		for _, s := range t.Catalog {
			otherName := c.ServiceName != "" && s.Name != "" && s.Name != c.ServiceName
			if s.Type != cmp.Or(c.ServiceType, "network") || otherName {
				continue
			}
			for _, e := range s.Endpoints {
				if e.URL != "" && e.Interface == wanted && slices.Contains([]string{"", e.Region, e.RegionID}, c.Region) {
					urls = append(urls, e.URL)
					regions = append(regions, cmp.Or(e.RegionID, e.Region))
				}
			}
		}

		// The catalog's order is arbitrary, and each region has groups of its own.
		if all := slices.Compact(slices.Sorted(slices.Values(regions))); c.Region == "" && len(all) > 1 {
			return "", "", fmt.Errorf("no region is named, and the cloud has several; choose one of %q", all)
		}
		if urls != nil {
			return urls[0], regions[0], nil
		}
	}

	return "", "", fmt.Errorf("the catalog has no %s %s endpoint in region %q; check the region, and that the login names a project",
		strings.Join(c.Interfaces, " or "), strings.TrimSpace(cmp.Or(c.ServiceType, "network")+" "+c.ServiceName), c.Region)
}
