package attributes

import (
	"path"
	"strings"
	"testing"
)

func filterOf(t *testing.T, root, file string) string {
	attrs, err := NewMatcher(func(path string) (*File, error) {
		if path != FileName {
			return nil, nil
		}
		return Parse([]byte(root)), nil
	}).Match(file)
	if err != nil {
		t.Fatal(err)
	}

	return attrs.Filter()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, content := range map[string]string{
		"clean":             "a filter=x\n",
		"CRLF and a BOM":    "\ufeffa filter=x\r\n",
		"UTF-16":            "\xff\xfe" + strings.Join(strings.Split("a filter=x\r\n", ""), "\x00") + "\x00",
		"tabs and no end":   "# secrets\n\n \ta\t-diff\tfilter=x \t",
		"quotes":            `"\141" filter=x`,
		"a macro":           "a sealed\n[attr]sealed filter=x sealed\n",
		"an invalid line":   "a filter=x\na filter=y #comment\n",
		"a later exception": "* filter=x\nb !filter\n",
	} {
		if got := filterOf(t, content, "dir/a"); got != "x" {
			t.Errorf("%s: the filter is %q", name, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[attr]m text\n\"a b\"/**/[!x-z[:alpha:]]*.c m filter=x\n", "a b/c/1.c")
	f.Fuzz(func(t *testing.T, content, file string) {
		if file == "" || path.Clean("/"+file) != "/"+file {
			return
		}
		if got := filterOf(t, content+"\n* filter=last\n", file); got != "last" && !strings.HasPrefix(content, "\xff\xfe") && !strings.HasPrefix(content, "\xfe\xff") {
			t.Errorf("the last line lost to %q", got)
		}
	})
}
