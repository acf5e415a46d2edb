package machineconfig_test

import (
	"math/rand/v2"
	"reflect"
	"strings"
)

// A generator makes Ignition configs as plain JSON values. It takes the fields
// from Ignition's own types, so it also reaches any that our schema lacks.
type generator struct {
	*rand.Rand
	slips   float64         // how often a value is slightly wrong
	density float64         // how often an optional field is given
	fields  map[string]bool // those in the config so far
}

type choices struct{ good, odd []any }

func of(good ...any) choices            { return choices{good: good} }
func (c choices) or(odd ...any) choices { return choices{c.good, odd} }

func long(n int) string { return strings.Repeat("a", n) }

const (
	emptySHA512 = "sha512-cf83e1357eefb8bdf1542850d66d8007d620e4050b5715dc83f4a921d36ce9ce47d0d13c5d85f2b0ff8318d2877eec2f63b931bd47417a81a538327af927da3e"
	someGUID    = "0FC63DAF-8483-4772-8E79-3D69D8477DE4"
)

var (
	urls    = of("http://a.example", "https://b.example/x", "HTTPS://c.example").or("", "proxy.example:3128", "ftp://a", "http://a b", "http://%zz", "/a", "http:", "socks5://a")
	devices = of("/dev/sda", "/dev/sdb", "/dev/sdc", "/dev/sdd").or("", "sda", "/dev//sda", "/dev/sda/", "/")
	sizes   = of(0, 2048, 4096, 8192, 100_352).or(1, 2047, 2049, 4095, -1, -2048)

	oddSources = []any{
		"", "data:", "data:,a b", "data:,100%", "data:,é", "data:,a#b", "data:;base64,YQ", "data:;base64,YQ==\n", "data:;base64,YR==", "DATA:,a",
		"data:text/,a", "data:X-a/b,a", "data:texts/x,a", "data:a/b,a", "data:;a=b;c=\"d,e\",a", "data:;a=%zz,a", `data:;a="\q",a`, `data:;a="\"",a`, "data:;a=,a",
		"data:;a=\"é\",a", "data:;a={#},a", "data:;a=\"#%\",a", "data:;base64;a=b,YQ==", "data:;base64=x,a", "data:;a=\"x;base64\",a", "data:;BASE64,YQ==",
		"hello", "/etc/a", "file:///a", "oem:///a", "tftp://a/b", "gs://a/b", "s3://a/b", "s3://a/b?versionId=", "s3://a/b?versionId=1", "http://a b", "HTTP://a",
		"arn:aws:s3:::bucket/key", "arn:aws:s3:::bucket", "arn:aws:ec2:::a/b", "arn:aws:s3", "arn:aws:s3:r:1:accesspoint/a", "arn:aws:s3:r:1:accesspoint/a/object/b",
		"arn:aws:s3:::a/b?versionId=", "arn://a/b",
	}
	unitLines = []string{
		"[Unit]", "[Service]", " [Install] ", "A=b", " A = b", "A=b \\", "A=b \\ ", "", " ", "# a", "; a", "# a \\", "# a \\ ", "A", "[Unit] x", "[Unit", "a]", "x [y]", "x # [",
		"A=[b]", "=", "A\r=b", "A=b\r", "A=b \\\r", "\\", "[]", "[a] # b", "\u00a0", "A=" + long(2040), "A=" + long(5000),
	}
)

// values holds what to give a field, by the end of its path.
var values = map[string]choices{
	"httpProxy": urls, "httpsProxy": urls, "url": urls, "device": devices, "devices": devices,
	"source":          of("data:,", "data:;base64,", "data:text/plain;charset=utf-8,", "https://a.example/1", "http://a.example/2").or(oddSources...),
	"contents.source": of("data:,", "data:;base64,", "data:text/plain;charset=utf-8,").or(oddSources...),
	"compression":     of("").or("gzip", "xz", "GZIP"),
	"hash":            of(emptySHA512).or("", "sha512", "sha512-00", "md5-00", "sha256-"+long(64), "sha256-"+long(128), "sha512-"+strings.Repeat("z", 128), "SHA512-"+long(128)),
	"path": of("/etc/a", "/etc/b", "/etc/c", "/var/d", "/opt/e", "/usr/local/f", "/etc/g", "/etc/h").or("", "/", "etc/a", "/etc/a/", "/etc//a", "/etc/b/../a", "/etc/a/x",
		"/etc/ab", "/etc/b/x/y", "/usr/bin/a", "/etc/systemd/system/a.service", "/etc/systemd/system/a.service.d/a.conf"),
	"target":     of("/etc/a", "/etc/b", "x").or("", "../a", "../b", "/etc/a/", "."),
	"mode":       of(0, 0o600, 0o644, 0o755).or(-1, 0o1777, 0o7777, 0o10000, 644),
	"filesystem": of("root").or("", "oem"),
	"user.name":  of("", "", "core").or("root"), "group.name": of("", "", "core").or("root"),
	"users.name":          of("core").or("", "bob"),
	"units.name":          of("a.service", "b.timer", "c@1.service", "d.mount").or("", "a", "a.Service", "a.network", ".service", "a b.service"),
	"networkd.units.name": of("a.network", "b.link", "c.netdev").or("", "a.service"),
	"dropins.name":        of("a.conf", "b.conf", "c.conf").or("", "a", "a/b.conf"),
	"filesystems.name":    of("root").or("", "data"),
	"name":                of("a", "b", "c", "d").or("", "a/b"),
	"value":               of("a").or(""),
	"format":              of("ext4", "xfs", "btrfs", "swap", "vfat").or("", "none", "ntfs"),
	"label":               of("a", "b", "c", "d").or("", "a:b", long(11), long(12), long(13), long(15), long(16), long(17), long(36), long(37), long(47), long(48), long(256), long(257)),
	"guid":                of(someGUID, "").or("a", someGUID+"0", someGUID+"\n"), "typeGuid": of(someGUID).or("a", ""),
	"number": of(1, 2, 3, 4).or(0, -1), "start": sizes, "size": sizes, "startMiB": sizes, "sizeMiB": sizes,
	"level": of("raid1", "mirror", "5", "raid6", "10", "raid4").or("", "raid0", "linear", "stripe", "0", "raid2", "RAID1"),
	"pin":   of("tpm2", "tang", "sss").or("", "yubikey"), "advertisement": of("{}", "1", "").or("{", "1e999"),
}

// needed are the fields that a valid entry usually has.
var needed = strings.Fields("path name device devices level format source url thumbprint target number filesystem contents pin custom.config")

func ends(path, end string) bool { return path == end || strings.HasSuffix(path, "."+end) }

func (g *generator) slip() bool { return g.Float64() < g.slips }

func (g *generator) value(t reflect.Type, path string) any {
	if g.Float64() < g.slips/10 {
		return pick[any](g.Rand, nil, "a", 1, 1.5, true, []any{}, []any{nil}, map[string]any{})
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.value(t.Elem(), path)
	case reflect.Struct:
		return g.object(t, path)
	case reflect.Slice:
		var items []any
		for range pick(g.Rand, 1, 1, 1, 2, 2, 3) {
			items = append(items, g.value(t.Elem(), path))
		}
		return items
	case reflect.Bool:
		return g.IntN(2) == 0
	}
	if ends(path, "contents") {
		return g.unit()
	}
	c, best := of("a", "b", "c", "d", "e").or(""), ""
	if t.Kind() == reflect.Int {
		c = of(0, 1, 1000).or(-1)
	}
	for end, more := range values {
		if ends(path, end) && len(end) > len(best) {
			c, best = more, end
		}
	}
	if g.slip() {
		return pick(g.Rand, c.odd...)
	}
	return pick(g.Rand, c.good...)
}

func (g *generator) unit() string {
	lines := []string{"[Unit]", "A=b", ""}
	if g.Float64() < 2*g.slips {
		lines = lines[:g.IntN(3)]
		for range 1 + g.IntN(4) {
			lines = append(lines, pick(g.Rand, unitLines...))
		}
	}
	return strings.Join(lines, "\n")
}

func jsonFields(t reflect.Type, each func(name string, t reflect.Type)) {
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			each(name, f.Type)
		}
	}
}

func (g *generator) object(t reflect.Type, path string) map[string]any {
	type field struct {
		name string
		t    reflect.Type
	}
	var all []field
	jsonFields(t, func(name string, t reflect.Type) { all = append(all, field{name, t}) })
	// One section at a time keeps enough configs valid.
	section := path == "" || path == "storage" || path == "ignition"
	out, chosen := map[string]any{}, g.IntN(len(all))
	for i, f := range all {
		at, chance := strings.TrimPrefix(path+"."+f.name, "."), g.density
		for _, end := range needed {
			if ends(at, end) {
				chance = 1 - g.slips/2
			}
		}
		if section {
			chance = 0.15
		}
		if g.Float64() < chance || section && i == chosen || at == "storage" && g.IntN(2) == 0 {
			out[f.name], g.fields[at] = g.value(f.t, at), true
		}
	}
	// Some fields are valid only together, or only apart.
	if out["httpHeaders"] != nil && !g.slip() {
		out["source"] = pick(g.Rand, urls.good...)
	}
	if out["custom"] != nil && !g.slip() {
		out = map[string]any{"custom": out["custom"]}
	}
	return out
}

// allFields lists the path of every field below t.
func allFields(t reflect.Type, path string) (paths []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct {
		jsonFields(t, func(name string, t reflect.Type) {
			at := strings.TrimPrefix(path+"."+name, ".")
			paths = append(append(paths, at), allFields(t, at)...)
		})
	}
	return paths
}
