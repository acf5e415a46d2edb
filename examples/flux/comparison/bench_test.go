package comparison

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func benchPath(i int) string {
	return fmt.Sprintf("clusters/c%d/app%d/file%d.yaml", i/75, i/15%5, i%15)
}

// generate commits 10,000 files of about 1 KB.
func generate(b *testing.B, r folder) {
	var stream strings.Builder
	random := rand.New(rand.NewPCG(1, 2))
	stream.WriteString("commit refs/heads/main\ncommitter Test <test@example.com> 1600000000 +0000\ndata 6\nStart\n")
	for i := range 10000 {
		fmt.Fprintf(&stream, "M 100644 inline %s\ndata <<END\n", benchPath(i))
		for range 25 {
			fmt.Fprintf(&stream, "  setting%d: registry.example/app:%x\n", random.IntN(100), random.Uint32())
		}
		stream.WriteString("END\n")
	}
	cmd := r.command("fast-import", "--quiet")
	cmd.Stdin = strings.NewReader(stream.String())
	check(b, cmd.Run())
	r.git("repack", "-adfq")
}

// The two clients take turns, in alternating order. A missed target fails nothing.
func BenchmarkImageUpdate(b *testing.B) {
	const rounds, target = 3, 0.6
	s := serveSSH(b, b.TempDir())
	r := s.create(b, "r")
	generate(b, r)
	var seconds [2][]float64
	var ratios []float64
	for round := range rounds {
		for turn := range 2 {
			side := (round + turn) % 2
			runtime.GC()
			start := time.Now()
			c := []newClient{ours, theirs}[side](b, s.auth, true)
			must(c.Clone(b.Context(), s.base+"r", onMain))
			hash := must(commit(c, benchPath(5000), fmt.Sprintln("image:", round, turn)))
			check(b, c.Push(b.Context(), pushConfig{}))
			c.Close()
			seconds[side] = append(seconds[side], time.Since(start).Seconds())
			if got := r.git("rev-parse", "main"); got != hash {
				b.Fatalf("main is at %s, want %s", got, hash)
			}
			check(b, os.RemoveAll(c.Path()))
		}
		ratios = append(ratios, seconds[0][round]/seconds[1][round])
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[rounds/2] }
	verdict := "met"
	if median(ratios) > target {
		verdict = "MISSED"
	}
	fmt.Printf("RESULT flux: one image update among 10,000 files, against Flux's client: %.3g against %.3g s, ratio %.3g (target %g: %s)\n",
		median(seconds[0]), median(seconds[1]), median(ratios), target, verdict)
}
