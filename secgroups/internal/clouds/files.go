package clouds

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// folders lists where the command looks, in its order.
func (in input) folders() []string {
	under := func(parts ...string) string {
		if parts[0] == "" {
			return ""
		}
		return filepath.Join(append(parts, "openstack")...)
	}

	var user, site string
	switch in.GOOS {
	case "windows":
		user = under(in.env["LOCALAPPDATA"], "OpenStack")
		site = under(in.env["ProgramData"], "OpenStack")
	case "darwin":
		user = under(in.Home, "Library", "Application Support")
		site = under("/Library/Application Support")
	default:
		user = cmp.Or(under(in.env["XDG_CONFIG_HOME"]), under(in.Home, ".config"))
		// The command takes a list of several for the name of one folder, and finds nothing there.
		if dirs := cmp.Or(in.env["XDG_CONFIG_DIRS"], "/etc/xdg"); !strings.Contains(dirs, ":") {
			site = under(dirs)
		}
	}

	all := []string{".", user, under(cmp.Or(in.env["SNAP_REAL_HOME"], in.Home), ".config"), site, "/etc/openstack"}
	return slices.Compact(slices.DeleteFunc(all, func(folder string) bool { return folder == "" }))
}

// first reads the first file of that name that can be opened, and no other, even
// if it is empty. The path is empty if there is none.
func (in input) first(name, preferred string) (path string, content value, err error) {
	paths := []string{preferred}
	for _, folder := range in.folders() {
		for _, suffix := range []string{".yaml", ".yml", ".json"} {
			paths = append(paths, filepath.Join(folder, name+suffix))
		}
	}

	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == "" }) {
		data, err := in.ReadFile(path)
		switch {
		case path == in.File && errors.Is(err, ErrFolder):
			return "", value{}, fmt.Errorf("%s is a folder; give the path of the clouds.yaml in it", path)
		case path == in.File && err != nil:
			return "", value{}, fmt.Errorf("reading clouds.yaml: %w", err)
		case len(data) > MaxFileBytes:
			return "", value{}, fmt.Errorf("%s is past the limit of 1 MiB", path)
		case err == nil:
			content, err = parse(path, data)
			return path, content, err
		}
	}

	return "", value{}, nil
}

// entry returns the cloud's settings from all three files. A secure file at the
// given path comes before the usual ones.
func (in input) entry(secure string) (table, error) {
	path, main, err := in.first("clouds", in.givenFile())
	if err != nil {
		return nil, err
	}

	_, secrets, err := in.first("secure", cmp.Or(secure, in.env["OS_CLIENT_SECURE_FILE"]))
	if err != nil {
		return nil, err
	}

	known := main.table["clouds"].table
	own := known[in.Cloud]
	secret := secrets.table["clouds"].table[in.Cloud]
	switch {
	case own.kind == mapping || secret.kind == mapping:
	case path == "":
		places := slices.DeleteFunc(append([]string{in.givenFile()}, in.folders()...), func(p string) bool { return p == "" })
		return nil, fmt.Errorf("cloud %q was not found, as there is no clouds.yaml; tried %q", in.Cloud, places)
	case main.kind == null:
		return nil, fmt.Errorf("%s is empty", path)
	default:
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(known)), func(name string) bool { return known[name].kind != mapping })
		return nil, fmt.Errorf("cloud %q was not found in %s, which has %.40q", in.Cloud, path, names[:min(len(names), 20)])
	}

	entry, err := own.table.over(nil)
	if err == nil {
		entry, err = secret.table.over(entry)
	}
	if err != nil {
		return nil, err
	}

	profile, err := in.profile(entry)
	if err != nil {
		return nil, err
	}
	if _, named := entry["region_name"]; named {
		delete(profile, "regions")
	}

	return entry.over(profile)
}

// builtIn holds the vendors' profiles that come with the command, and whether
// each names the domain Default. Their addresses change between its releases,
// and a password must not go to an old one, so they are left to the entry.
var builtIn = map[string]bool{
	"auro": true, "fuga": true, "ovh": true, "ovh-us": true,
	"betacloud": false, "bluebox": false, "catalyst": false, "citycloud": false, "conoha": false, "dreamcompute": false,
	"elastx": false, "entercloudsuite": false, "ibmcloud": false, "internap": false, "limestonenetworks": false, "otc": false,
	"rackspace": false, "switchengines": false, "ultimum": false, "unitedstack": false, "vexxhost": false, "zetta": false,
}

// profile returns the settings that the entry's profile adds.
func (in input) profile(entry table) (table, error) {
	name := cmp.Or(entry["profile"].text, entry["cloud"].text)
	if name == "" {
		return nil, nil
	}

	_, public, err := in.first("clouds-public", "")
	if err != nil {
		return nil, err
	}
	if profile, ok := public.table["public-clouds"].table[name]; ok {
		return profile.table.over(nil)
	}
	if strings.Contains(name, "//") {
		return nil, errors.New("profile is a URL, and profiles are not downloaded; copy its settings into the entry or into clouds-public.yaml")
	}
	if cmp.Or(entry["auth"].table["auth_url"].text, entry["auth_url"].text, in.env["OS_AUTH_URL"]) == "" {
		return nil, fmt.Errorf("profile %q is in no clouds-public.yaml, and the openstack command's own profiles are not read; add auth_url to the entry", name)
	}

	profile := table{}
	namesDomain, known := builtIn[name]
	if known {
		profile["identity_api_version"] = str("3")
	}
	if namesDomain {
		profile["auth"] = value{kind: mapping, table: table{"user_domain_name": str("Default"), "project_domain_name": str("Default")}}
	}

	return profile, nil
}

// everyVariable is the cloud that the command calls envvars.
func (in input) everyVariable() table {
	entry := table{}
	for name, text := range in.env {
		if setting, ok := strings.CutPrefix(name, "OS_"); ok && text != "" {
			entry[strings.ToLower(setting)] = str(text)
		}
	}
	return entry
}
