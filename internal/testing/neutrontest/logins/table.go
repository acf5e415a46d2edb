package logins

import "strings"

// A Case is a Setup and what comes of it.
type Case struct {
	Setup
	// Want is what the recorder sees of our login.
	Want string
	// Refusal is what our error names, if we refuse.
	Refusal string
	// CommandFails is true if we log in and the openstack command does not.
	CommandFails bool
	// CommandSends is what openstack 6.0 sends, where newer versions send Want.
	CommandSends string
}

const (
	who       = "username: u, password: pw-1"
	domains   = "user_domain_name: UD, project_domain_name: PD"
	auth      = "auth_url: $URL/v3, " + who + ", project_name: p, " + domains
	whole     = "region_name: R1, auth: {" + auth + "}"
	noDomains = "region_name: R1, auth: {auth_url: $URL/v3, " + who + ", project_name: p"
	openrc    = "OS_AUTH_URL=$URL/v3 OS_REGION_NAME=R1 OS_USERNAME=u OS_PASSWORD=pw-1 OS_PROJECT_NAME=p "
	wholeRC   = openrc + "OS_USER_DOMAIN_NAME=UD OS_PROJECT_DOMAIN_NAME=PD "
	appRC     = "OS_APPLICATION_CREDENTIAL_ID=a OS_APPLICATION_CREDENTIAL_SECRET=pw-2 "

	user     = "password(user(domain(name=UD) name=u password=pw-1))"
	login    = user + " project(domain(name=PD) name=p)"
	appLogin = "application_credential(id=a secret=pw-2)"
	toR1     = " -> /neutron/R1/public"
	usual    = login + toR1
)

func file(entry string) string { return "clouds:\n  c: {" + entry + "}\n" }

// entry puts the cloud c into the working folder. Further files come as name and content.
func entry(settings, env string, more ...string) Setup {
	return files(env, append(more, "work/clouds.yaml", file(settings))...)
}

func files(env string, namesAndContents ...string) Setup {
	s := Setup{Files: map[string]string{}, Env: "OS_CLOUD=c " + env}
	for i := 0; i < len(namesAndContents); i += 2 {
		s.Files[namesAndContents[i]] = namesAndContents[i+1]
	}
	return s
}

func swap(s string, oldAndNew ...string) string { return strings.NewReplacer(oldAndNew...).Replace(s) }

var (
	other    = file(swap(whole, "project_name: p", "project_name: other"))
	noSecret = swap(whole, ", password: pw-1", "")
	secret   = file("auth: {password: pw-1}")
	overTLS  = swap(whole, "$URL", "$TLS")
)

// Table holds the cases by name.
var Table = map[string]Case{
	"clouds.yml in the home folder": {Setup: files("", ".config/openstack/clouds.yml", file(whole)), Want: usual},
	"the working folder first":      {Setup: entry(whole, "", ".config/openstack/clouds.yaml", other), Want: usual},
	"XDG_CONFIG_HOME, and then the home folder": {Setup: files("XDG_CONFIG_HOME=$HOME/xdg",
		"xdg/openstack/clouds.yaml", file(noSecret), ".config/openstack/clouds.yaml", other, ".config/openstack/secure.yaml", secret), Want: usual},
	"XDG_CONFIG_DIRS and a snap's home": {Setup: files("XDG_CONFIG_DIRS=$HOME/site SNAP_REAL_HOME=$HOME/real",
		"site/openstack/clouds.yaml", file(noSecret), "real/.config/openstack/secure.yml", secret), Want: usual},
	"clouds.json": {Setup: files("", "work/clouds.json", `{"clouds": {"c": {"regions": ["R1"], "verify": true, "cacert": null, "auth": {"auth_url": "$URL\/v3",
		"username": "u", "password": "pw-1", "project_id": 7, "user_domain_name": "UD"}}}}`), Want: user + " project(id=7)" + toR1},
	"files named by variables": {Setup: files("OS_CLIENT_CONFIG_FILE=$HOME/a OS_CLIENT_SECURE_FILE=$HOME/b",
		"a", file(noSecret), "b", secret, "work/clouds.yaml", other), Want: usual},
	"a named file that is missing":      {Setup: entry(whole, "OS_CLIENT_CONFIG_FILE=$HOME/none"), Want: usual},
	"secure.yaml beside a named file":   {Setup: files("OS_CLIENT_CONFIG_FILE=$HOME/a", "a", file(noSecret), "secure.yaml", secret), Want: usual, CommandFails: true},
	"an empty secure.yaml hides others": {Setup: entry(whole, "", "work/secure.yaml", "", ".config/openstack/secure.yaml", other), Want: usual},
	"other entries are odd": {Setup: files("", "work/clouds.yaml", "cache: {expiration_time: 5}\nbase: &base {"+auth+"}\nclouds:\n  a: 1\n  b:\n  d: {auth: [], verify: maybe, regions: 7}\n"+
		"  c: {region_name: R2, region_name: R1, auth: {<<: *base, project_name: q}}\n"), Want: swap(usual, "name=p", "name=q")},
	"the cloud envvars": {Setup: Setup{Env: wholeRC + "OS_CLOUD=envvars OS_NETWORK_INTERFACE=admin"}, Want: login + " -> /neutron/R1/admin"},

	"a profile from clouds-public.yaml": {Setup: entry("profile: v, auth: {"+who+", project_name: p}", "", "work/clouds-public.yaml",
		"public-clouds: {v: {regions: [R2, R1], auth: {auth_url: '$URL/{region_name}/v3', username: x, "+domains+"}}}"), Want: "/R2 " + login + " -> /neutron/R2/public"},
	"an unknown profile, an empty public file": {Setup: entry(whole+", profile: somevendor", "", "work/clouds-public.yaml", ""), Want: usual},
	"a built-in profile":                       {Setup: entry(noDomains+"}, profile: ovh", ""), Want: swap(usual, "UD", "Default", "PD", "Default")},
	"a profile that holds the address":         {Setup: entry("profile: somevendor, auth: {"+who+"}", ""), Refusal: "profile"},
	"a profile to download":                    {Setup: entry(whole+", profile: $URL", ""), Refusal: "profile"},

	"another cloud's openrc":                {Setup: entry(whole, "OS_AUTH_URL=$URL/other/v3 OS_USERNAME=u OS_PASSWORD=wrong"), Refusal: "OS_AUTH_URL"},
	"the same cloud's openrc":               {Setup: entry(whole, swap(wholeRC, "/v3", "")), Want: usual},
	"a file's secret, a variable's server":  {Setup: entry(swap(whole, "auth_url: $URL/v3, ", ""), "OS_AUTH_URL=$URL/v3"), Refusal: "add auth_url"},
	"variables fill gaps":                   {Setup: entry("region_name: R1, auth: {project_name: p, "+domains+"}", "OS_AUTH_URL=$URL/v3 OS_USERNAME=u OS_PASSWORD=pw-1"), Want: usual},
	"another user":                          {Setup: entry(whole, "OS_USERNAME=v"), Refusal: "OS_USERNAME"},
	"a user's ID against a name":            {Setup: entry(whole, "OS_USER_ID=7"), Refusal: "OS_USER_ID"},
	"a credential against a user":           {Setup: entry(whole, appRC+"OS_AUTH_TYPE=v3applicationcredential"), Refusal: "OS_APPLICATION_CREDENTIAL_ID"},
	"a user against a credential":           {Setup: entry("auth: {auth_url: $URL, application_credential_id: a, application_credential_secret: pw-2}", "OS_USERNAME=u OS_PASSWORD=pw-1"), Refusal: "OS_USERNAME"},
	"another token":                         {Setup: entry("auth_type: token, auth: {auth_url: $URL, token: pw-4}", "OS_TOKEN=pw-5"), Refusal: "OS_TOKEN"},
	"another project":                       {Setup: entry(whole, "OS_PROJECT_NAME=staging"), Refusal: "OS_PROJECT_NAME"},
	"a project's ID against a name":         {Setup: entry(whole, "OS_TENANT_ID=7"), Refusal: "OS_TENANT_ID"},
	"a project's ID and its name":           {Setup: entry(whole, "OS_PROJECT_ID=7 OS_PROJECT_NAME=p"), Want: user + " project(id=7)" + toR1},
	"the ID of a project with another name": {Setup: entry(swap(whole, "project_name: p", "project_name: q"), "OS_PROJECT_ID=7 OS_PROJECT_NAME=q"), Want: user + " project(id=7)", Refusal: "OS_PROJECT_ID"},
	"a project against a trust":             {Setup: entry(swap(whole, "project_name: p", "trust_id: t"), "OS_PROJECT_ID=7"), Refusal: "OS_PROJECT_ID"},
	"another domain":                        {Setup: entry(whole, "OS_USER_DOMAIN_NAME=X"), Refusal: "OS_USER_DOMAIN_NAME"},
	"a domain against the one for both":     {Setup: entry(noDomains+", domain_name: D}", "OS_PROJECT_DOMAIN_ID=x"), Refusal: "OS_PROJECT_DOMAIN_ID"},
	"a refused password gets no second try": {Setup: entry(whole, "OS_PASSWORD=wrong"), Want: swap(login, "pw-1", "wrong"), Refusal: "were refused"},
	"another Neutron":                       {Setup: entry(whole, "OS_NETWORK_ENDPOINT_OVERRIDE=$URL/neutron/x"), Refusal: "OS_NETWORK_ENDPOINT_OVERRIDE"},
	"an openrc's own Neutron":               {Setup: Setup{Env: wholeRC + "OS_NETWORK_ENDPOINT_OVERRIDE=$URL/neutron/x"}, Want: login + " -> /neutron/x", CommandSends: usual},
	"settings beside auth":                  {Setup: entry(noDomains+"}, "+domains+", project_name: q, user-name: v", ""), Want: swap(usual, "name=u", "name=v")},
	"older names": {Setup: entry("region-name: R2, endpoint_type: internalURL, auth: {auth-url: $URL, "+who+", tenant_name: p, domain_name: D}", ""),
		Want: swap(login, "UD", "D", "PD", "D") + " -> /neutron/R2/internal"},
	"a name that YAML takes for a number": {Setup: entry(swap(whole, "project_name: p", "project_name: 4.10"), ""), Refusal: "project_name"},

	"a password beside a stale credential": {Setup: Setup{Env: wholeRC + appRC + "OS_AUTH_TYPE=password"}, Want: usual},
	"the same without auth_type":           {Setup: Setup{Env: wholeRC + appRC}, Want: usual},
	"a stale credential, and no password":  {Setup: Setup{Env: swap(wholeRC, "OS_PASSWORD=pw-1", "") + appRC + "OS_AUTH_TYPE=password"}, Refusal: "OS_PASSWORD"},
	"a credential beside a stale password": {Setup: Setup{Env: swap(openrc, "OS_PROJECT_NAME=p", "OS_USER_DOMAIN_NAME=UD") + appRC + "OS_AUTH_TYPE=v3applicationcredential"}, Want: appLogin + toR1},
	"a credential by name": {Setup: entry("region_name: R1, auth_type: v3applicationcredential, auth: {auth_url: $URL, user_id: 7, application_credential_name: n, application_credential_secret: pw-2}", ""),
		Want: "application_credential(name=n secret=pw-2 user(id=7))" + toR1},
	"a credential without auth_type": {Setup: Setup{Env: "OS_AUTH_URL=$URL OS_REGION_NAME=R1 " + appRC}, Want: appLogin + toR1, CommandFails: true},
	"a credential and a project": {Setup: Setup{Env: "OS_AUTH_URL=$URL OS_PROJECT_ID=7 OS_AUTH_TYPE=v3applicationcredential " + appRC},
		Want: appLogin + " project(id=7)", Refusal: "remove the project"},
	"a token and a project": {Setup: Setup{Env: "OS_AUTH_URL=$URL OS_REGION_NAME=R1 OS_AUTH_TYPE=v3token OS_TOKEN=pw-4 OS_PROJECT_ID=7 OS_PASSWORD=pw-1"}, Want: "token(id=pw-4) project(id=7)" + toR1},
	"a token alone":         {Setup: Setup{Env: "OS_AUTH_URL=$URL OS_REGION_NAME=R1 OS_AUTH_TYPE=token OS_TOKEN=pw-4"}, Want: "token(id=pw-4)" + toR1},
	"a token that would change projects": {Setup: Setup{Env: "OS_AUTH_URL=$URL OS_AUTH_TYPE=token OS_TOKEN=of-another-project"},
		Want: "token(id=of-another-project)", Refusal: "OS_PROJECT_ID"},
	"a trust":             {Setup: entry(swap(whole, "project_name: p", "trust_id: t"), ""), Want: user + " OS-TRUST:trust(id=t)" + toR1},
	"a domain's scope":    {Setup: entry(swap(whole, "project_name: p", "domain_id: d"), ""), Want: user + " domain(id=d)" + toR1},
	"the system's scope":  {Setup: entry(swap(whole, "project_name: p", "system_scope: all"), ""), Want: user + " system(all=true)" + toR1},
	"single sign-on":      {Setup: Setup{Env: wholeRC + "OS_AUTH_TYPE=v3oidcpassword"}, Refusal: "v3oidcpassword"},
	"the same, untyped":   {Setup: entry(swap(whole, who, who+", identity_provider: i"), ""), Refusal: "identity_provider"},
	"the same, as a plug": {Setup: entry(whole+", auth_plugin: v3oidcpassword", ""), Refusal: "auth_plugin"},
	"another Keystone":    {Setup: Setup{Env: wholeRC + "OS_SERVICE_PROVIDER=s"}, Refusal: "OS_SERVICE_PROVIDER"},
	"an admin token":      {Setup: Setup{Env: wholeRC + "OS_TOKEN=pw-4 OS_ENDPOINT=$URL"}, Refusal: "OS_ENDPOINT"},
	"Keystone v2.0":       {Setup: entry(swap(whole, "/v3", "/v2.0"), ""), Refusal: "auth_url"},
	"identity version 2":  {Setup: entry(swap(whole, "/v3", "")+", identity_api_version: 2", ""), Refusal: "identity_api_version"},

	"no domains, version 3":                {Setup: entry(noDomains+"}, identity_api_version: 3, default_domain: unread", ""), Want: swap(usual, "name=UD", "id=default", "name=PD", "id=default")},
	"OS_DEFAULT_DOMAIN":                    {Setup: Setup{Env: openrc + "OS_IDENTITY_API_VERSION=3 OS_DEFAULT_DOMAIN=d OS_USER_DOMAIN_NAME=UD"}, Want: swap(usual, "name=PD", "id=d")},
	"default_domain_name":                  {Setup: entry(noDomains+", default_domain_name: D}", ""), Want: swap(usual, "UD", "D", "PD", "D")},
	"the user's domain serves the project": {Setup: entry(noDomains+", user_domain_name: UD}", ""), Want: swap(usual, "PD", "UD"), CommandFails: true},
	"unless the command takes another":     {Setup: entry(noDomains+", user_domain_name: UD}, identity_api_version: 3", ""), Refusal: "project_domain_name"},
	"the same in an openrc":                {Setup: Setup{Env: openrc + "OS_IDENTITY_API_VERSION=3 OS_USER_DOMAIN_NAME=UD"}, Refusal: "OS_PROJECT_DOMAIN_NAME"},
	"the user's domain is Default":         {Setup: entry(noDomains+", user_domain_name: Default}, identity_api_version: 3", ""), Want: swap(usual, "UD", "Default", "name=PD", "id=default")},
	"a default ID hides the project's":     {Setup: entry(whole, "OS_DEFAULT_DOMAIN_ID=d"), Refusal: "project_domain_id"},

	"Horizon's regions": {Setup: entry("regions: [R2, R1], auth: {"+auth+"}", ""), Want: login + " -> /neutron/R2/public"},
	"a region's values": {Setup: entry("regions: [R1, {name: R2, values: {interface: admin, auth: {project_name: q}}}], auth: {"+auth+"}", "OS_REGION_NAME=R2"),
		Want: swap(login, "name=p", "name=q") + " -> /neutron/R2/admin"},
	"a region that is not listed":   {Setup: entry(whole, "OS_REGION_NAME=R2"), Want: login + " -> /neutron/R2/public", CommandFails: true},
	"regions against region_name":   {Setup: entry(whole+", regions: [R2, R1]", ""), Refusal: "region_name"},
	"no region among several":       {Setup: entry("auth: {"+auth+"}", ""), Want: login, Refusal: "no region is named"},
	"OS_INTERFACE":                  {Setup: entry(whole+", interface: admin", "OS_INTERFACE=internal OS_ENDPOINT_TYPE=adminURL"), Want: login + " -> /neutron/R1/internal"},
	"endpoint_type against it":      {Setup: entry(whole+", endpoint_type: admin", "OS_INTERFACE=internal"), Refusal: "endpoint_type"},
	"settings for Neutron alone":    {Setup: entry(whole+", network_region_name: R2, network_interface: admin, compute_interface: internal", "OS_INTERFACE=public"), Want: login + " -> /neutron/R2/admin"},
	"a service's name":              {Setup: entry(whole+", network_service_name: second", ""), Want: login + " -> /neutron/second"},
	"an endpoint override":          {Setup: entry(whole+", network_endpoint_override: '$URL/neutron/{region_name}/{auth[project_name]}/%(project_id)s'", ""), Want: login + " -> /neutron/R1/p/the-project"},
	"a variable that means nothing": {Setup: Setup{Env: wholeRC + "OS_ENDPOINT_TYPE=internalURL"}, Want: usual},
	"a placeholder with no value":   {Setup: entry(whole+", network_endpoint: '$URL/{nothing}'", ""), Refusal: "{nothing}"},
	"a version inside the address":  {Setup: entry(swap(whole, "/v3", "/dev2/identity/v3/"), ""), Want: "/dev2/identity " + usual},

	"cacert, and a certificate with its key": {Setup: entry(overTLS+", cacert: ~/ca.pem, cert: ~/client.pem", ""), Want: login + " with a certificate" + toR1},
	"verify names a bundle":                  {Setup: entry(overTLS+", verify: $HOME/ca.pem", ""), Want: usual},
	"REQUESTS_CA_BUNDLE":                     {Setup: entry(overTLS, "REQUESTS_CA_BUNDLE=$HOME/ca.pem"), Want: usual},
	"verify: no":                             {Setup: entry(overTLS+", verify: no", ""), Want: usual},
	"insecure in quotes":                     {Setup: entry(overTLS+", insecure: 'True', cacert: missing", ""), Want: usual},
	"verify in quotes":                       {Setup: entry(overTLS+", verify: 'false'", ""), Refusal: "verify"},
	"OS_INSECURE":                            {Setup: Setup{Env: swap(wholeRC, "$URL", "$TLS") + "OS_INSECURE=true"}, Want: usual, CommandFails: true},
}
