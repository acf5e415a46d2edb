// Package sidebyside times a job and its peer in turns, and prints the ratio.
// A missed target is printed as missed; it never fails the benchmark.
package sidebyside

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"
)

// A Job is one comparison. Ours and Peer fail the benchmark if they go wrong.
type Job struct {
	Name       string // says what the peer is, too
	Rounds     int
	Ours, Peer func()
	// Before, if set, runs untimed ahead of every call of Ours and Peer.
	Before func()
	// Time and Memory are the largest acceptable ratios of wall time and of
	// bytes allocated. Time is always printed, Memory only when it is set.
	Time, Memory float64
}

// Run prints the medians of both sides and the median of the paired ratios.
func Run(b *testing.B, j Job) {
	b.Helper()
	var seconds, bytes series
	for round := range j.Rounds {
		var took, allocated [2]float64
		for turn := range 2 {
			side := (round + turn) % 2 // neither side always runs on a warm cache
			if j.Before != nil {
				j.Before()
			}
			took[side], allocated[side] = measure([]func(){j.Ours, j.Peer}[side])
		}
		seconds.add(took)
		bytes.add(allocated)
	}
	seconds.print(j.Name, "s", j.Time)
	if j.Memory > 0 {
		bytes.print(j.Name, "MB allocated", j.Memory)
	}
}

// Figure prints a measurement whose target is an upper bound and not a ratio.
func Figure(name string, value float64, unit string, target float64) {
	fmt.Printf("RESULT %s: %.4g %s%s\n", name, value, unit, verdict(value, target))
}

func measure(f func()) (seconds, megabytes float64) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	f()
	seconds = time.Since(start).Seconds()
	runtime.ReadMemStats(&after)
	return seconds, float64(after.TotalAlloc-before.TotalAlloc) / 1e6
}

type series struct{ ours, peer, ratio []float64 }

func (s *series) add(pair [2]float64) {
	s.ours = append(s.ours, pair[0])
	s.peer = append(s.peer, pair[1])
	s.ratio = append(s.ratio, pair[0]/pair[1])
}

func (s *series) print(name, unit string, target float64) {
	ratio := median(s.ratio)
	fmt.Printf("RESULT %s: %.3g against %.3g %s, ratio %.3g%s\n",
		name, median(s.ours), median(s.peer), unit, ratio, verdict(ratio, target))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func verdict(value, target float64) string {
	switch {
	case target == 0:
		return ""
	case value <= target:
		return fmt.Sprintf(" (target %g: met)", target)
	}
	return fmt.Sprintf(" (target %g: MISSED)", target)
}
