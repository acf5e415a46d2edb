package eyamlkeys_test

import (
	"fmt"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
)

// Half of the names are in the document, and half are new.
func BenchmarkSetSecrets(b *testing.B) {
	o := eyamlkeys.SetOptions{To: must(eyamlkeys.GenerateKey()).Certificate()}
	old := must(o.To.Encrypt([]byte("old")))
	set := func(count int) func() {
		secrets, document := map[string][]byte{}, []byte{}
		for i := range count {
			name := fmt.Sprint("profile::secret", i)
			if secrets[name] = fmt.Append(nil, "secret number ", i); i%2 == 0 {
				document = fmt.Appendf(document, "%s: %s\n", name, old)
			}
		}
		return func() {
			if _, changed, err := eyamlkeys.SetSecrets(b.Context(), document, secrets, o); err != nil || len(changed) != count {
				b.Fatal(len(changed), err)
			}
		}
	}
	sidebyside.Run(b, sidebyside.Job{Name: "set 10,000 secrets, against 1,000", Rounds: 7, Time: 12, Ours: set(10_000), Peer: set(1000)})
}

// A third of the secrets replace a value, a third join a mapping, and a third need a new one.
func BenchmarkSetNestedSecrets(b *testing.B) {
	o := eyamlkeys.SetOptions{To: must(eyamlkeys.GenerateKey()).Certificate()}
	old := must(o.To.Encrypt([]byte("old")))

	set := func(count int) func() {
		secrets := map[string][]byte{}
		document := []byte("profile::users:\n")
		for i := range count {
			secrets[fmt.Sprintf("profile::users.user%d.password", i)] = fmt.Append(nil, "secret number ", i)
			switch i % 3 {
			case 0:
				document = fmt.Appendf(document, "  user%d:\n    password: %s\n", i, old)
			case 1:
				document = fmt.Appendf(document, "  user%d:\n    shell: /bin/sh\n", i)
			}
		}

		return func() {
			_, changed, err := eyamlkeys.SetSecrets(b.Context(), document, secrets, o)
			if err != nil || len(changed) != count {
				b.Fatal(len(changed), err)
			}
		}
	}
	sidebyside.Run(b, sidebyside.Job{Name: "set 10,000 nested secrets, against 1,000", Rounds: 7, Time: 12, Ours: set(10_000), Peer: set(1000)})
}
