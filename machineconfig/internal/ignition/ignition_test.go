package ignition_test

import (
	"strings"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/ignition"
	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// refused lists the refused fields of a config, whose body goes on after the version.
func refused(t *testing.T, version, body string, converted bool) string {
	t.Helper()
	documents, err := new(tree.Reader).Read([]byte("{ignition: {version: " + version + body + "}"))
	if err != nil {
		t.Fatal(body, err)
	}
	var fields []string
	report := func(f schema.Finding) {
		if f.Refused {
			fields = append(fields, f.Field[strings.LastIndexByte(f.Field, '.')+1:])
		}
	}
	ignition.Decode(documents[0].Root, report).Check(converted, report)
	return strings.Join(fields, " ")
}

func storage(list, entries string) string { return "}, storage: {" + list + ": [" + entries + "]}" }
func merged(source string) string         { return ", config: {merge: [{source: '" + source + "'}]}}" }
func partitions(list string) string {
	return storage("disks", "{device: /dev/a, partitions: ["+list+"]}")
}
func luks(fields string) string { return storage("luks", "{name: a, device: /dev/a, "+fields+"}") }
func unit(text string) string {
	return `}, systemd: {units: [{name: a.service, contents: "` + text + `"}]}`
}

// The tests in integration/ hold these rules against Ignition's own parser.
func TestCheck(t *testing.T) {
	const tang = "tang: [{url: 'http://a', thumbprint: a}]"
	for _, c := range []struct{ version, body, want string }{
		{"2.0.0", ", config: {replace: {source: 'DATA:,a'}}}, passwd: {groups: [{name: a, gid: -1}]}", "gid"},
		{"2.0.0", storage("filesystems", "{name: root, mount: {device: /a, format: swap}}"), "format"},
		{"3.1.0", ", proxy: {httpProxy: 'http://a', httpsProxy: 'a:1'}}", "httpsProxy"},
		{"3.1.0", ", security: {tls: {certificateAuthorities: [{}]}}}", "source"},
		{"3.1.0", ", config: {replace: {source: 'data:,', compression: xz, httpHeaders: [{value: ''}], verification: {hash: a}}}}", "compression hash httpHeaders name value"},
		{"3.1.0", merged("gs://a/b"), "source"},
		{"3.2.0", merged("gs://a/b"), ""},
		{"3.2.0", merged("s3://a/b?versionId="), "source"},
		{"3.4.0", merged("arn:aws:s3:::a/b"), ""},
		{"3.4.0", merged("arn:aws:s3:r:1:accesspoint/a"), "source"},
		{"3.4.0", merged("arn:aws:ec2:::a/b"), "source"},
		{"3.4.0", merged("http://a b"), "source"},
		{"3.4.0", merged(`data:;a="b,c",d`), ""},
		{"3.4.0", merged("data:;a=%zz,d"), "source"},
		{"3.3.0", "}, kernelArguments: {shouldExist: [a], shouldNotExist: [b, a]}", "shouldNotExist[1]"},

		{"3.2.0", storage("files", "{path: /a, append: [{verification: {hash: sha256-"+strings.Repeat("0", 64)+"}}]}"), "source"},
		{"3.2.0", "}, storage: {directories: [{path: /a}], links: [{path: /b, hard: true, target: ../a}, {path: /a, target: x}]}", "target path"},
		{"3.2.0", storage("directories", "{path: /a, mode: 010000}"), "mode"},

		{"3.2.0", partitions("{number: 1, startMiB: 1, sizeMiB: 2}, {label: a, startMiB: 3, sizeMiB: 0}"), ""},
		{"3.2.0", partitions("{number: 1, startMiB: 1, sizeMiB: 3}, {label: a, startMiB: 3, sizeMiB: 0}"), "partitions"},
		{"3.2.0", partitions("{}, {label: 'a:b', guid: x}"), "partitions[0] label guid"},
		{"3.2.0", partitions("{number: 1, shouldExist: false, label: a}, {label: a}"), "shouldExist label partitions"},
		{"3.2.0", storage("raid", "{name: a, level: raid0, spares: 1, devices: [a]}, {name: b}"), "spares devices[0] level devices"},
		{"3.2.0", storage("filesystems", "{device: /a, path: /b}, {device: /b, format: vfat, label: twelve-bytes}, {device: /c, format: none}"), "format label format"},
		{"3.3.0", storage("filesystems", "{device: /c, format: none}"), ""},
		{"3.2.0", storage("luks", "{name: a/b, label: "+strings.Repeat("a", 48)+"}"), "name label device"},
		{"3.2.0", luks("clevis: {custom: {}, " + tang + "}"), "custom"},
		{"3.3.0", luks("clevis: {custom: {}, " + tang + "}"), ""},
		{"3.4.0", luks("clevis: {custom: {needsNetwork: true}, tang: [{url: a, advertisement: '{'}]}"), "pin config url thumbprint advertisement"},
		{"3.5.0", luks("cex: {enabled: true}, clevis: {tpm2: true}"), "cex"},

		{"3.2.0", unit(`a\n[A]\n# b \\\nc\nD=e \\\nf\n`), ""},
		{"3.2.0", unit(`a [b] c`), "contents"},
		{"3.2.0", unit(`[A`), "contents"},
		{"3.2.0", unit(`[A]\nB=` + strings.Repeat("c", 2046)), "contents"},
	} {
		if got := refused(t, c.version, c.body, true); got != c.want {
			t.Errorf("%s %s: refused %q, want %q", c.version, c.body, got, c.want)
		}
	}
}

func TestVersion2AndItsConversion(t *testing.T) {
	const root = "filesystem: root, "
	for _, c := range []struct{ body, alone, converted string }{
		{", config: {append: [{source: 'oem:///a'}, {source: 'http://b'}]}}", "", "source append"},
		{"}, passwd: {users: [{name: core, create: {}, shell: a}]}", "shell", "shell"},
		{"}, passwd: {users: [{name: core, groups: [a, a]}], groups: [{name: a}, {name: a}]}", "", "groups[1] groups[1]"},
		{storage("files", "{"+root+"path: /a, append: true, overwrite: true}"), "overwrite", "overwrite"},
		{storage("files", "{"+root+"path: /a}, {"+root+"path: /a}, {"+root+"path: //a}"), "", "path"},
		{storage("links", "{"+root+"path: /a, target: b}, {"+root+"path: /ab, target: b}"), "", "path"},
		{partitions("{number: 1, start: 1}, {number: 1}"), "start number", "partitions"},
		{storage("raid", "{name: a, level: raid1, devices: [/a, /a]}"), "", "devices[1]"},
		{storage("filesystems", "{name: data, path: /a}, {name: root}, {name: root, path: a}"), "filesystems[1] path", "name filesystems[1] path"},
		{storage("filesystems", "{name: root, mount: {device: /a, format: xfs, create: {}, wipeFilesystem: true}}"), "create", "create"},
	} {
		if alone, converted := refused(t, "2.2.0", c.body, false), refused(t, "2.2.0", c.body, true); alone != c.alone || converted != c.converted {
			t.Errorf("%s: refused %q, and %q when converted", c.body, alone, converted)
		}
	}
}
