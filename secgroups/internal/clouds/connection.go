package clouds

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/secgroups/internal/keystone"
)

func (c *config) endpoint() keystone.Choice {
	choice := keystone.Choice{
		URL:         c.setting("network_endpoint_override", "network_endpoint"),
		Region:      c.setting("network_region_name", "region_name"),
		ServiceType: c.setting("network_service_type"),
		ServiceName: c.setting("network_service_name"),
	}
	if choice.URL != "" {
		return choice
	}

	for _, name := range []string{"network_endpoint_type", "network_interface", "endpoint_type", "interface"} {
		for _, v := range append([]value{{kind: plain, text: c.top[name].text}}, c.top[name].list...) {
			if v.text == "" {
				continue
			}

			known, ok := keystone.Interface(c.expand(name, v))
			if !ok {
				c.fail("%s must be public, internal or admin", name)
			}
			if wanted, _ := keystone.Interface(c.variable("interface")); name == "endpoint_type" && wanted != "" && wanted != known {
				c.fail("OS_INTERFACE is %.40q, but the openstack command obeys the entry's endpoint_type; rename that to interface", wanted)
			}

			choice.Interfaces = append(choice.Interfaces, known)
		}
		if choice.Interfaces != nil {
			return choice
		}
	}

	// The command does not know OS_ENDPOINT_TYPE, and fails on a cloud without a public endpoint.
	choice.Interfaces = []string{"public"}
	if fallback, ok := keystone.Interface(c.variable("endpoint_type")); ok && fallback != "public" {
		choice.Interfaces = append(choice.Interfaces, fallback)
	}

	return choice
}

// tls takes whether the login itself goes over TLS.
func (c *config) tls(secure bool) (t TLS) {
	verify := c.top["verify"]
	insecure := c.top["insecure"]
	t.Insecure = verify.kind == boolean && !verify.isTrue() ||
		insecure.kind == boolean && insecure.isTrue() || strings.EqualFold(insecure.text, "true")
	if c.Cloud == "" {
		// The command has only a flag for this, and fails where it is needed.
		t.Insecure, _ = strconv.ParseBool(c.variable("insecure"))
	}

	bundle := cmp.Or(c.env["REQUESTS_CA_BUNDLE"], c.env["CURL_CA_BUNDLE"])
	switch ca := c.setting("cacert"); {
	case t.Insecure:
	case ca != "":
		t.CA = c.read("cacert", ca)
	case verify.kind == plain && verify.text != "":
		// Any text, even "false", is the path of a bundle to the command.
		if wanted, err := strconv.ParseBool(verify.text); err != nil {
			t.CA = c.read("verify", c.setting("verify"))
		} else if secure && !wanted {
			c.fail("verify is text, which the openstack command takes for a file's name; write false without quotes")
		}
	case bundle != "" && secure:
		t.CA = c.read("REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE", bundle)
	}

	if cert := c.setting("cert"); cert != "" {
		t.Certificate = c.read("cert", cert)
		t.Key = c.read("key", cmp.Or(c.setting("key"), cert))
	}

	return t
}

func (c *config) read(setting, path string) []byte {
	if strings.Contains(path, "-----BEGIN") {
		c.fail("%s holds PEM text; give the path of a file", setting)
		return nil
	}

	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(c.Home, rest)
	}

	data, err := c.ReadFile(path)
	switch {
	case err != nil:
		c.fail("reading the file in %s: %w", setting, err)
	case len(data) > MaxFileBytes:
		c.fail("the file in %s is past the limit of 1 MiB", setting)
	case len(data) == 0:
		c.fail("the file in %s is empty", setting)
	}

	return text.Decode(data)
}
