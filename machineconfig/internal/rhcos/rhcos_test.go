package rhcos_test

import (
	"strings"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/rhcos"
)

func TestUnwritable(t *testing.T) {
	var l rhcos.Layout
	l.Add(rhcos.Mount, rhcos.MountPoint(`my\x2ddata-a.mount`))
	l.Add(rhcos.Mount, rhcos.MountPoint("data.service"))
	for p, want := range map[string]string{
		"/etc/a": "", "/usr/local/a": "", "/usr/../etc/a": "", "/tmp/a": "", "/my-data/a/b": "",
		"/usr/localx": "read-only", "/lib64/a": "read-only", "/ostree/a": "read-only", "/etc/../usr/a": "read-only",
		"/my-data/b": "root directory", "/data/a": "root directory", "/etcetera": "root directory",
		"/var": "is a directory", "/usr/local": "is a directory", "/etc/" + strings.Repeat("a", 256): "longer",
	} {
		if got, _ := l.Unwritable(rhcos.File, p); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", p, got, want)
		}
	}
}

func TestAbove(t *testing.T) {
	var l rhcos.Layout
	l.Add(rhcos.File, "/home/core/a")
	l.Add(rhcos.Directory, "/etc/d")
	for p, want := range map[string]string{"/var/home/core/a/b/c": "/home/core/a", "/home/core/a": "", "/home/core/ab/c": "", "/etc/d/a": ""} {
		if got, _, _ := l.Above(p); got != want {
			t.Errorf("%s is below %q, want %q", p, got, want)
		}
	}
}

func TestUserOf(t *testing.T) {
	var s rhcos.SSHD
	s.Configure("#AuthorizedKeysFile /etc/off\nMatch User bob\r\n\tAuthorizedKeysFile none \"/etc/my keys\" /etc/k/%u.pub %h/k /etc/id/%U /etc/glob/* # /etc/remark\r\n")
	for p, want := range map[string]string{
		"/home/core/.ssh/authorized_keys": "core", "/var/home/bob/.ssh/authorized_keys2": "bob", "/var/roothome/.ssh/authorized_keys.d/a": "root",
		"/etc/my keys": "*", "/etc/k/core.pub": "core", "/etc/k/bob.pub": "*", "/home/bob/k": "bob", "/etc/id/1000": "*", "/etc/glob/a": "*",
		"/etc/off": "", "/etc/remark": "", "/home/core/none": "", "/etc/k/core": "", "/home/core/.ssh/authorized_keys.d/a/b": "",
	} {
		if got := s.UserOf(p); got != want {
			t.Errorf("%s admits %q, want %q", p, got, want)
		}
	}
	if stock := new(rhcos.SSHD); !stock.Configures("/etc/ssh/sshd_config") || stock.Configures("/etc/ssh/sshd_config.d/a.bak") {
		t.Error("Configures takes the wrong files")
	}
}
