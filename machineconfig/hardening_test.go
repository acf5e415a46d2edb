package machineconfig_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

func TestLimits(t *testing.T) {
	parse := func(data string) func() error {
		input := []byte(data)
		return func() error { return second(mc.Parse(input)) }
	}
	aliases := func(first string, levels int) string {
		text := "a0: &a0 " + first + "\n"
		for i := range levels {
			text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
		}
		return text
	}
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	must(w.Write(make([]byte, 1<<20)))
	w.Close()
	large := strings.Repeat("x", 8<<20)
	huge := make([]byte, 64<<20+1)
	bomb := mc.Bytes(bytes.Repeat(member.Bytes(), 500))
	for name, c := range map[string]struct {
		call      func() error
		megabytes uint64
	}{
		"size":          {func() error { return second(mc.Parse(huge)) }, 1},
		"values":        {parse("[" + strings.Repeat("a,", 1_000_001)), 16},
		"JSON nesting":  {parse(strings.Repeat("[", 500_000)), 4},
		"YAML nesting":  {parse("a: " + strings.Repeat("[", 500_000)), 32},
		"block nesting": {parse(strings.Repeat("- ", 200) + "a"), 1},
		"alias loop":    {parse("a: &a [*a]"), 1},
		"alias values":  {parse(aliases("x", 12)), 1},
		"alias bytes":   {parse(aliases(large[:100_000], 4)), 4},
		"keys":          {func() error { return second(mc.SSHKeys(mc.Worker, large)) }, 1},
		"contents":      {func() error { return second(oneFile(mc.NodeFile{Path: "/etc/a", Contents: mc.Text(large)})) }, 1},
		"encoded": {func() error {
			return second(oneFile(mc.NodeFile{Path: "/etc/a", Contents: mc.Text(large[:1_200_000])}))
		}, 32},
		"gzip": {func() error { return second(oneFile(mc.NodeFile{Path: "/etc/a", Contents: bomb, Gzipped: true})) }, 32},
		"annotations": {func() error {
			return second(mc.Builder{Name: "x", Role: mc.Worker, Annotations: map[string]string{"a": large[:300_000]}}.Build())
		}, 8},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := c.call()
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; !errors.Is(err, mc.ErrTooLarge) || used > c.megabytes {
			t.Errorf("%s: %d MiB allocated, then %v", name, used, err)
		}
	}

	_, err := mc.SSHKeys(mc.Worker, strings.Repeat("x\n", 3000))
	equal(t, len(problems(t, err)), 1000)
	equal(t, len(problems(t, config("x", "worker", "{kernelArguments: ["+strings.Repeat("1,", 3000)+"]}").Validate(mc.Options{}))), 1000)

	var halves []*mc.MachineConfig
	for _, name := range []string{"a", "b"} {
		halves = append(halves, must(mc.Builder{Name: name, Role: mc.Worker, Files: []mc.NodeFile{{Path: "/etc/" + name, Contents: mc.Text(large[:600_000])}}}.Build()))
	}
	wantProblems(t, must(mc.Merge(halves, mc.Worker, mc.Options{})).Problems, "for a whole pool")
}

func TestNoSecretShows(t *testing.T) {
	const secret = "hunter2hunter2"
	b := mc.Builder{
		Name: "x", Role: mc.Worker, PasswordHash: mc.Text("$6$salt$" + secret),
		Files: []mc.NodeFile{{Path: "/etc/a", Contents: mc.Text(secret)}},
		Units: []mc.Unit{{Name: "a.service", Contents: mc.Text("[A]\nB=" + secret), DropIns: []mc.DropIn{{Name: "a.conf", Contents: mc.Text("[A]\nB=" + secret)}}}},
		LUKS:  []mc.LUKS{{Name: "a", Device: "/dev/sdb", Key: mc.Text(secret)}}, Options: mc.Options{AtInstall: true},
	}
	good := must(b.Build())
	bad := config("x", "worker", v3(strings.Join([]string{
		users("{name: core, passwordHash: " + secret + ", sshAuthorizedKeys: [" + secret + ", " + quoted(privateKey()) + ", " + strings.Split(privateKey(), "\n")[2] + "]}"),
		files("{path: /etc/a, contents: {source: 'data:, " + secret + "', inline: " + secret + "}}, {path: /etc/b, contents: {source: 'https://u:" + secret + "@x'}}"),
		units("{name: a.service, contents: " + secret + ", 'Password=" + secret + "': x}"),
	}, ", ")))
	f := must(mc.ParseFile(must(bad.YAML())))
	values := []any{
		b, b.Files[0], b.Units[0], b.LUKS[0], good.Validate(mc.Options{}), b.PasswordHash, *good, *bad, *f, bad.Keys(), bad.Validate(mc.Options{}),
		must(mc.Merge(f.Configs(), mc.Worker, mc.Options{})),
		must(mc.Preview([]*mc.MachineConfig{good}, f.Configs(), mc.Worker, mc.Options{})),
		second(mc.SSHKeys(mc.Worker, privateKey(), secret)), second(good.RemoveKeys(privateKey())), second(mc.Parse([]byte(privateKey()))),
	}
	var out strings.Builder
	for _, v := range values {
		pointer := reflect.New(reflect.TypeOf(v))
		pointer.Elem().Set(reflect.ValueOf(v))
		for _, form := range []any{v, pointer.Interface(), struct{ Open, hidden any }{v, v}, struct{ hidden any }{pointer.Interface()}} {
			for _, verb := range strings.Fields("%v %+v %#v %s %q %x %d %p") {
				fmt.Fprintf(&out, verb, form)
			}
			slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", form)
			slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", form)
			fmt.Fprint(&out, json.NewEncoder(&out).Encode(form))
		}
	}
	for _, form := range append(strings.Split(privateKey(), "\n")[1:4],
		secret, hex.EncodeToString([]byte(secret)), base64.StdEncoding.EncodeToString([]byte(secret)), strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]")) {
		if i := strings.Index(out.String(), form); i >= 0 {
			t.Errorf("a secret shows: %s", out.String()[max(0, i-100):i+len(form)])
		}
	}
}

func TestMarshallingFailsAndLogsGetTheName(t *testing.T) {
	m := must(mc.SSHKeys(mc.Worker, keyA))

	for method, value := range map[string]any{"JSON": m, "YAML": []mc.MachineConfig{*m}, "Bytes": must(mc.ParseFile(must(m.YAML())))} {
		if data, err := json.Marshal(value); err == nil || !strings.Contains(err.Error(), method) {
			t.Errorf("%T: got %s, %v", value, data, err)
		}
	}

	var log strings.Builder
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "config", m)
	equal(t, strings.Contains(log.String(), `"config":"99-worker-ssh"`), true)
}
