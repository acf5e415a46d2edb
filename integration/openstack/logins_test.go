// Package openstack_test runs the openstack command beside package secgroups, on
// the same files and variables.
package openstack_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest/logins"
	"github.com/latchkey/latchkey/secgroups"
)

var generated = flag.Int("generated", 20, "how many generated setups to compare")

// command returns what the recorder saw of the openstack command, and its output if it failed.
func command(t *testing.T, r *logins.Recorder) (sent, failure string) {
	out, err := exec.CommandContext(t.Context(), "openstack", "security", "group", "list").CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return r.Take(), fmt.Sprintf("%v: %s", err, out)
	} else if err != nil {
		t.Fatal(err)
	}
	return r.Take(), ""
}

func TestTable(t *testing.T) {
	r := logins.NewRecorder(t)
	for name, c := range logins.Table {
		if c.Refusal != "" {
			continue // there is no login of ours to compare
		}
		t.Run(name, func(t *testing.T) {
			r.Install(t, c.Setup)
			r.Check(t, c)
			if sent, failure := command(t, r); (failure != "") != c.CommandFails || failure == "" && sent != cmp.Or(c.CommandSends, c.Want) {
				t.Errorf("openstack sent %q,\nwant %q\n%s", sent, c.Want, failure)
			}
		})
	}
}

// generate scatters settings over the places that can hold them. A value names
// its place, so that the request shows which one counted.
func generate(random *rand.Rand) logins.Setup {
	settings := map[string][]string{}
	used := map[string]string{}
	put := func(name string, chance float64, values ...string) {
		places := []string{"env", "top", "auth", "secure", "region", "profile"}
		if name == "auth_url" {
			places = places[1:]
		}
		if values != nil {
			places = []string{"env", "top", "region", "profile"}
		}
		for ; random.Float64() < chance; chance /= 2 {
			place := places[random.IntN(len(places))]
			if _, given := used[name]; given && place == "env" || used[name] == "env" {
				continue // a variable against the entry is refused, and the table has those cases
			}
			used[name] = place
			value := name + "-" + place
			if name == "auth_url" {
				value = "$URL/" + place + "/v3"
			} else if values != nil {
				value = values[random.IntN(len(values))]
			}
			if place == "env" {
				settings[place] = append(settings[place], "OS_"+strings.ToUpper(name)+"="+value)
			} else {
				settings[place] = append(settings[place], name+": "+value)
			}
		}
	}
	for _, name := range []string{"auth_url", "username", "password", "project_name", "user_domain_name"} {
		put(name, 1)
	}
	put("project_domain_name", 0.7)
	for _, name := range []string{"user_id", "project_id", "tenant_name", "tenant_id", "user_domain_id", "project_domain_id", "domain_name", "domain_id", "default_domain_name"} {
		put(name, 0.15)
	}
	put("auth_type", 0.3, "password", "v3password")
	put("identity_api_version", 0.5, "3")
	put("interface", 0.5, "admin", "internal", "public")
	put("endpoint_type", 0.1, "adminURL", "internal")
	put("network_interface", 0.2, "admin", "internal")
	put("network_region_name", 0.1, "R1", "R2")
	put("network_endpoint_override", 0.1, "$URL/neutron/override")

	at := func(place string, more ...string) string {
		return "{" + strings.Join(append(more, settings[place]...), ", ") + "}"
	}
	regions := "regions: [{name: R2, values: " + at("region") + "}, R1]"
	return logins.Setup{
		Env: "OS_CLOUD=c " + []string{"", "", "OS_REGION_NAME=R2 "}[random.IntN(3)] + strings.Join(settings["env"], " "),
		Files: map[string]string{
			"work/clouds.yaml":        "clouds: {c: " + at("top", "profile: v", regions, "auth: "+at("auth")) + "}",
			"work/secure.yaml":        "clouds: {c: {auth: " + at("secure") + "}}",
			"work/clouds-public.yaml": "public-clouds: {v: " + at("profile") + "}",
		},
	}
}

var ambiguous = regexp.MustCompile(`; set project_domain_|endpoint_type; rename|OS_\w+ does not agree|OS_\w+ would choose|not sent to OS_AUTH_URL`)

func TestGenerated(t *testing.T) {
	r, random := logins.NewRecorder(t), rand.New(rand.NewPCG(1, 2))
	counts := map[string]int{}
	for i := range *generated {
		setup := generate(random)
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			r.Install(t, setup)
			ours, err := r.Ours(t)
			switch theirs, failure := command(t, r); {
			case failure != "":
				counts["the command fails"]++
			case err == nil && ours == theirs:
				counts["the same"]++
			case errors.Is(err, secgroups.ErrInvalid) && ours == "" && ambiguous.MatchString(err.Error()):
				counts["refused as ambiguous"]++
			default:
				t.Errorf("%v\nwe sent        %q (%v)\nopenstack sent %q", setup, ours, err, theirs)
			}
		})
	}
	if t.Log(counts); counts["the same"] < *generated/2 {
		t.Error("too few setups led to a login")
	}
}
