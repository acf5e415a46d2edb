package wire

import "testing"

// Each URL gives user@address and the command's argument, or else is refused.
var urls = map[string]string{
	"ssh://git@Host/r.git":                       "git@host:22 '/r.git'",
	"git+ssh://host:2222/~me/r":                  "@host:2222 '~me/r'",
	"ssh://host:/r":                              "@host:22 '/r'",
	"ssh://me%40corp@[::1]:2222/r":               "me@corp@[::1]:2222 '/r'",
	"ssh://[fe80::1%25eth0]/r":                   "@[fe80::1%eth0]:22 '/r'",
	"ssh://host/a%20b c/100%/x?y#z":              "@host:22 '/a b c/100%/x?y#z'",
	"host:r":                                     "@host:22 'r'",
	"git@host:2222/r":                            "git@host:22 '2222/r'",
	"me@corp@host:/srv/r":                        "me@corp@host:22 '/srv/r'",
	"git@[::1]:r":                                "git@[::1]:22 'r'",
	"[git@host:2222]:r":                          "git@host:2222 'r'",
	"git@ssh.dev.azure.com:v3/org/My%20Proj/r":   "git@ssh.dev.azure.com:22 'v3/org/My%20Proj/r'",
	"ssh://git@ssh.dev.azure.com/v3/o/My%20P/r":  "git@ssh.dev.azure.com:22 '/v3/o/My P/r'",
	`git@host:it's "a" \b!$(c)`:                  `git@host:22 'it'\''s "a" \b'\!'$(c)'`,
	"https://org@dev.azure.com/org/P%20Q/_git/r": "@dev.azure.com:443 ''",
	"HTTP://[::1]:8080/r":                        "@[::1]:8080 ''",

	"": "", "/srv/r": "", "./a:b": "", `C:\r`: "", "file:///r": "", "git://host/r": "", "ext::sh -c x": "", "host:": "", "ssh://host": "",
	"ssh://host:org/r": "", "ssh://host:0/r": "", "ssh://-oProxyCommand=x/r": "", "host:--upload-pack=x": "", "ssh://host/a%0Ab": "", "host:a\nb": "",
	"https:///r": "", "https:/host/r": "", "git clone git@host:r": "",
}

func TestParseURL(t *testing.T) {
	for raw, want := range urls {
		got := ""
		l, err := ParseURL(raw)
		if err == nil {
			got = l.user + "@" + l.Addr() + l.command("")
		}
		if got != want {
			t.Errorf("%q gives %q (%v), want %q", raw, got, err, want)
		}
	}
	for _, tc := range [][3]string{
		{"git@host:org/r.git", "../s.git", "git@host:org/s.git"},
		{"git@host:r", "../s", "git@host:s"},
		{"ssh://host:2/org/r/", "../../o/s/", "ssh://host:2/o/s"},
		{"https://me:pw@host/r", "./s", "https://host/r/s"},
	} {
		parent, _ := ParseURL(tc[0])
		if got, err := parent.Resolve(tc[1]); err != nil || got.String() != tc[2] {
			t.Errorf("%s + %s = %s (%v), want %s", tc[0], tc[1], got, err, tc[2])
		}
	}
}

func FuzzURL(f *testing.F) {
	for raw := range urls {
		f.Add(raw, "../x")
	}
	f.Add("https://me@host:8443/a@b/r", "x")
	f.Fuzz(func(t *testing.T, raw, relative string) {
		l, err := ParseURL(raw)
		if err != nil {
			return
		}
		stored, err := ParseURL(l.String())
		if err != nil || stored.Origin() != l.Origin() || stored.path != l.path || stored.userinfo != nil {
			t.Errorf("%q is stored as %q, which gives %+v, %v", raw, l, stored, err)
		}
		if sub, err := l.Resolve("../" + relative); err == nil && sub.Origin() != l.Origin() {
			t.Errorf("%q leads from %q to another host: %q", relative, raw, sub)
		}
	})
}
