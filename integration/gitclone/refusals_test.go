package gitclone_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
)

// The first is refused while most of the pack is still to be sent.
func TestRefusalsByGitsOwnRules(t *testing.T) {
	t.Parallel()
	s, large := start(t, sshd.Options{}), make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for _, tc := range []struct{ setting, value, path, content, words string }{
		{"receive.maxInputSize", "1000", "large", string(large), "exceeds maximum allowed size"},
		{"receive.fsckObjects", "true", ".gitmodules", "[submodule \"../a\"]\npath = a\n", "gitmodulesName"},
		{"core.bare", "false", "b", "b", "checked out"},
	} {
		repo := s.root.Create(t, tc.setting)
		tip := repo.Write("main", "a", "a")
		gitserver.Git(t, s.root.Path(tc.setting), "config", tc.setting, tc.value)
		result, err := open(t, s.url(tc.setting), s.config).Commit(bounded(t), write(tc.path, tc.content))
		if _, rejected := errors.AsType[*gitclone.RejectedError](err); !rejected || !strings.Contains(err.Error(), tc.words) || result.Attempts != 1 || repo.Tip("main") != tip {
			t.Errorf("%s: %+v, %v", tc.setting, result, err)
		}
	}
}
