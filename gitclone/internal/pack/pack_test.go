package pack

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/pjbgf/sha1cd"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func hashOf(content string) plumbing.Hash {
	return plumbing.ComputeHash(plumbing.BlobObject, []byte(content))
}

// A handmade pack may hold what git would never write.
type handmade struct {
	body    []byte
	offsets []int
	z       *zlib.Writer
}

func (m *handmade) add(h header, data []byte) *handmade {
	if m.z == nil {
		m.z = must(zlib.NewWriterLevel(nil, zlib.HuffmanOnly))
	}
	m.offsets = append(m.offsets, len(m.body))
	out := bytes.NewBuffer(appendHeader(m.body, h))
	m.z.Reset(out)
	must(m.z.Write(data))
	m.z.Close()
	m.body = out.Bytes()
	return m
}

func (m *handmade) blob(content string) *handmade {
	return m.add(header{kind: plumbing.BlobObject, length: int64(len(content))}, []byte(content))
}

func (m *handmade) onEntry(i int, delta []byte) *handmade {
	return m.add(header{kind: plumbing.OFSDeltaObject, length: int64(len(delta)), back: int64(len(m.body) - m.offsets[i])}, delta)
}

func (m *handmade) onHash(base, result string) *handmade {
	delta := diff(base, result)
	return m.add(header{kind: plumbing.REFDeltaObject, length: int64(len(delta)), baseHash: hashOf(base)}, delta)
}

func (m *handmade) bytes() []byte {
	all := append(packHeader(len(m.offsets)), m.body...)
	sum := sha1.Sum(all)
	return append(all, sum[:]...)
}

func diff(base, result string) []byte { return packfile.DiffDelta([]byte(base), []byte(result)) }

func sizes(base, result uint64, instructions ...byte) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(nil, base), result), instructions...)
}

func noise(n int) string {
	data := make([]byte, n)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return string(data)
}

func scratches(t *testing.T) map[string]*Scratch {
	dir := t.TempDir()
	return map[string]*Scratch{"memory": InMemory(64<<20, 0), "disk": OnDisk(func() (string, error) { return dir, nil })}
}

func index(t *testing.T, data []byte, o Options) *Pack {
	t.Helper()
	p, err := Index(t.Context(), bytes.NewReader(data), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { Discard(p.Spool()) })
	return p
}

func reopen(p *Pack) *Pack {
	var idx bytes.Buffer
	must(0, p.WriteIndex(&idx))
	return must(Open(p.Reader(), io.NewSectionReader(bytes.NewReader(idx.Bytes()), 0, int64(idx.Len())), p.scratch))
}

// holds checks a pack as it is, through its index, and by indexing its bytes anew.
func holds(t *testing.T, p *Pack, contents ...string) {
	t.Helper()
	for _, p := range []*Pack{p, reopen(p), index(t, must(io.ReadAll(p.Reader())), Options{Scratch: InMemory(64<<20, 0)})} {
		for _, want := range contents {
			o, err := p.Open(hashOf(want))
			if got, failed := o.Bytes(); err != nil || failed != nil || string(got) != want || o.Type != plumbing.BlobObject || !p.Has(hashOf(want)) {
				t.Fatalf("%.20q is read as %.20q (%v, %v)", want, got, err, failed)
			}
		}
		if _, err := p.Open(hashOf("absent")); p.Len() != len(contents) || p.Has(hashOf("absent")) || !errors.Is(err, plumbing.ErrObjectNotFound) {
			t.Fatalf("%d objects, want %d; an absent one gives %v", p.Len(), len(contents), err)
		}
	}
}

func TestDeltasInAnyOrder(t *testing.T) {
	versions := []string{noise(300)}
	for i := range 7 {
		versions = append(versions, versions[i/2]+string(rune('a'+i)))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		m, at := &handmade{}, map[int]int{}
		for n, i := range random.Perm(len(versions)) {
			if earlier, ok := at[(i-1)/2]; i == 0 {
				m.blob(versions[0])
			} else if ok && random.IntN(2) == 0 {
				m.onEntry(earlier, diff(versions[(i-1)/2], versions[i]))
			} else {
				m.onHash(versions[(i-1)/2], versions[i])
			}
			at[i] = n
		}
		holds(t, index(t, m.bytes(), Options{Scratch: InMemory(1<<20, 0)}), versions...)
	}
}

func TestTheIndexIsGoGits(t *testing.T) {
	data := new(handmade).blob("a").blob("").onEntry(0, diff("a", "ab")).onHash("ab", "abc").bytes()
	var ours, theirs bytes.Buffer
	w := new(idxfile.Writer)
	must(must(packfile.NewParser(packfile.NewScanner(bytes.NewReader(data)), w)).Parse())
	must(idxfile.NewEncoder(&theirs).Encode(must(w.Index())))
	p := must(Index(t.Context(), iotest.OneByteReader(bytes.NewReader(append(data, "0000"...))), Options{Scratch: InMemory(1<<20, 0)}))
	if err := p.WriteIndex(&ours); err != nil || !bytes.Equal(ours.Bytes(), theirs.Bytes()) {
		t.Errorf("the index differs (%v)", err)
	}
	for n := range ours.Len() {
		if _, err := Open(p.Reader(), io.NewSectionReader(bytes.NewReader(ours.Bytes()), 0, int64(n)), p.scratch); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("an index cut at %d gives %v", n, err)
		}
	}
	p.entries[1].offset = 5 << 30
	if offset, err := reopen(p).index.find(hashOf("")); offset != 5<<30 {
		t.Errorf("an offset past 4 GiB is read as %d (%v)", offset, err)
	}
}

func TestThinPacksAreCompleted(t *testing.T) {
	for _, scratch := range scratches(t) {
		bases := index(t, new(handmade).blob("a").blob("ab").blob("x").bytes(), Options{Scratch: scratch})
		// "ab" is asked of the bases before it turns up in the pack itself.
		thin := new(handmade).onHash("ab", "abc").onHash("a", "ab").onEntry(0, diff("abc", "abcd")).bytes()
		holds(t, index(t, thin, Options{Scratch: scratch, Bases: bases}), "a", "ab", "abc", "abcd")
		// Each is a delta of the other.
		holds(t, index(t, new(handmade).onHash("x", "xy").onHash("xy", "x").bytes(), Options{Scratch: scratch, Bases: bases}), "x", "xy")
		if _, err := Index(t.Context(), bytes.NewReader(new(handmade).onHash("y", "yz").bytes()), Options{Scratch: scratch, Bases: bases}); !errors.Is(err, fault.ErrIncomplete) {
			t.Errorf("without its base: %v", err)
		}
	}
}

func TestLargeObjectsAreStreamed(t *testing.T) {
	a := strings.Repeat(noise(1<<10), 2100)
	whole := []byte{0xf0, byte(len(a)), byte(len(a) >> 8), byte(len(a) >> 16)}
	literal := bytes.Repeat(append([]byte{100}, a[:100]...), 21000)
	data := new(handmade).blob(a).
		onEntry(0, sizes(uint64(len(a)), uint64(len(a)+1), append(whole, 1, 'b')...)).
		onEntry(1, sizes(uint64(len(a)+1), uint64(len(a)+1), append(whole, 1, 'c')...)).
		onEntry(1, sizes(uint64(len(a)+1), 3, 0x90, 3)).
		onEntry(3, sizes(3, 2100000, literal...)).bytes()
	for name, scratch := range scratches(t) {
		p := index(t, data, Options{Scratch: scratch})
		holds(t, p, a, a+"b", a+"c", a[:3], strings.Repeat(a[:100], 21000))
		if must(p.Open(hashOf(a+"c"))).Stream == nil {
			t.Errorf("%s: a large object is held whole", name)
		}
		if scratch.folder != nil && len(must(os.ReadDir(must(scratch.folder())))) != 1 || scratch.used.Load() > p.Size()+5*Overhead {
			t.Errorf("%s: a base was not released", name)
		}
	}
	if _, err := Index(t.Context(), bytes.NewReader(data), Options{Scratch: InMemory(int64(len(data))+1<<20, 0)}); !errors.Is(err, fault.ErrLimit) {
		t.Errorf("with no scratch for a base: %v", err)
	}
}

func chain(n int) *handmade {
	m := new(handmade).blob("0000")
	for i := range n {
		m.onEntry(i, sizes(4, 4, 4, byte(i), byte(i>>8), 'x', 'x'))
	}
	return m
}

func TestSmallPacksThatClaimTooMuch(t *testing.T) {
	many := new(handmade).blob("a")
	for range 100 {
		many.onEntry(0, sizes(1, 1<<30))
	}
	for words, data := range map[string][]byte{
		"more than 64 GiB":         new(handmade).add(header{kind: plumbing.BlobObject, length: 1 << 40}, nil).bytes(),
		"not of the size":          new(handmade).add(header{kind: plumbing.BlobObject, length: 1 << 30}, nil).bytes(),
		"size that it claims":      new(handmade).add(header{kind: plumbing.BlobObject, length: 1}, []byte("ab")).bytes(),
		"tree of more than 128":    new(handmade).add(header{kind: plumbing.TreeObject, length: 1 << 30}, nil).bytes(),
		"more than 2 GiB":          new(handmade).blob("a").onEntry(0, sizes(1, 3<<30)).bytes(),
		"does not give the size":   new(handmade).blob("a").onEntry(0, sizes(1, 1<<30, 0x90, 1)).bytes(),
		"10,000 times its size":    many.bytes(),
		"more than 10,000 deltas":  chain(10001).bytes(),
		"unexpected EOF":           packHeader(1 << 30),
		"reaches past its base":    new(handmade).blob("a").onEntry(0, sizes(1, 2, 0x90, 2)).bytes(),
		"base of another size":     new(handmade).blob("a").onEntry(0, sizes(2, 1, 0x90, 1)).bytes(),
		"reserved instruction":     new(handmade).blob("a").onEntry(0, sizes(1, 1, 0)).bytes(),
		"cut short":                new(handmade).blob("a").onEntry(0, sizes(1, 5, 5, 'a')).bytes(),
		"does not state its sizes": new(handmade).blob("a").onEntry(0, []byte{1}).bytes(),
		"no object starts":         new(handmade).add(header{kind: plumbing.OFSDeltaObject}, nil).bytes(),
		"the type 5":               new(handmade).add(header{kind: 5}, nil).bytes(),
		"checksum is wrong":        append(packHeader(0), make([]byte, 20)...),
		"does not start as one":    []byte("<html><body>"),
	} {
		scratch := scratches(t)["disk"]
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Index(t.Context(), bytes.NewReader(data), Options{Scratch: scratch})
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), words) || used > 8 || len(must(os.ReadDir(must(scratch.folder())))) != 0 {
			t.Errorf("%s: error = %v after %d MiB, or a file was left", words, err, used)
		}
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Index(ctx, bytes.NewReader(chain(3).bytes()), Options{Scratch: InMemory(1<<20, 0)}); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
}

// colliding is a hash that reports an attack. No pair of colliding Git objects is public.
type colliding struct{ sha1cd.CollisionResistantHash }

func (colliding) CollisionResistantSum(b []byte) ([]byte, bool) { return b, true }

func TestACollisionIsRefused(t *testing.T) {
	n := newHasher()
	n.Hash = colliding{n.Hash.(sha1cd.CollisionResistantHash)}
	if _, err := n.hashObject(plumbing.BlobObject, nil); !errors.Is(err, errCollision) {
		t.Errorf("error = %v", err)
	}
}

func TestMergeCutsChainsAndDropsOnlyWhatItIsTold(t *testing.T) {
	scratch, versions := InMemory(64<<20, 0), []string{noise(200)}
	packs := []*Pack{index(t, new(handmade).blob(versions[0]).bytes(), Options{Scratch: scratch})}
	for i := range 120 {
		versions = append(versions, versions[i]+"x")
		packs = append(packs, reopen(index(t, new(handmade).onHash(versions[i], versions[i+1]).bytes(), Options{Scratch: scratch, Bases: packs[i]})))
	}
	merged := must(Merge(t.Context(), scratch, packs, nil))
	holds(t, merged, versions...)
	if deepest := slices.MaxFunc(merged.entries, func(a, b *entry) int { return int(a.depth) - int(b.depth) }).depth; deepest != maxWrittenChain {
		t.Errorf("the longest chain is %d, want %d", deepest, maxWrittenChain)
	}
	holds(t, must(Merge(t.Context(), scratch, []*Pack{merged}, func(h plumbing.Hash) bool { return h == hashOf(versions[7]) })), versions[7])
	holds(t, must(Write(t.Context(), scratch, merged, merged.Hashes()[:2])), versions[:2]...)
}

// With little scratch, bases are let go on the way down and built again.
func TestBranchingChainsInLittleRoom(t *testing.T) {
	m, all, trunk := new(handmade), []string{noise(3000)}, 0
	m.blob(all[0])
	for range 20 {
		for _, suffix := range []string{"leaf", "trunk"} {
			m.onEntry(trunk, diff(all[trunk], all[trunk]+suffix))
			all = append(all, all[trunk]+suffix)
		}
		trunk = len(all) - 1
	}
	holds(t, index(t, m.bytes(), Options{Scratch: InMemory(24<<10, 0)}), all...)
}

// sealed gives fuzzed entries a good checksum, or few would get past it.
func sealed(count uint8, entries []byte) []byte {
	return (&handmade{body: entries, offsets: make([]int, count)}).bytes()
}

func FuzzPack(f *testing.F) {
	m := new(handmade).onHash("ab", "abc").blob("a").onEntry(1, diff("a", "ab")).onHash("base", "based")
	f.Add(uint8(4), m.body)
	f.Add(uint8(4), chain(3).body)
	bases := must(Index(f.Context(), bytes.NewReader(new(handmade).blob("base").bytes()), Options{Scratch: InMemory(1<<20, 0)}))
	f.Fuzz(func(t *testing.T, count uint8, entries []byte) {
		p, err := Index(t.Context(), bytes.NewReader(sealed(count, entries)), Options{Scratch: InMemory(1<<20, 0), Bases: bases, MaxUnpacked: 1 << 20})
		if err != nil {
			return
		}
		for _, hash := range p.Hashes() {
			o, err := reopen(p).Open(hash)
			if err != nil || plumbing.ComputeHash(o.Type, must(o.Bytes())) != hash {
				t.Errorf("%s is not what its name says (%v)", hash, err)
			}
		}
	})
}

// FuzzOpen damages a pack under a good index, as a bad disk would.
func FuzzOpen(f *testing.F) {
	data := new(handmade).onHash("ab", "abc").blob("a").onEntry(1, diff("a", "ab")).bytes()
	good := must(Index(f.Context(), bytes.NewReader(data), Options{Scratch: InMemory(1<<20, 0)}))
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		p := reopen(good)
		p.data, p.size = bytes.NewReader(data), int64(len(data))
		for _, hash := range good.Hashes() {
			if o, err := p.Open(hash); err == nil && o.Stream == nil && int64(len(o.Data)) != o.Size {
				t.Errorf("%d bytes of %d", len(o.Data), o.Size)
			}
		}
		_, _ = Merge(t.Context(), InMemory(1<<20, 0), []*Pack{p}, nil)
	})
}

func FuzzDelta(f *testing.F) {
	base := noise(200)
	f.Add([]byte(base), diff(base, base[50:]+"new"+base[:100]))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		if _, size, _ := deltaSizes(bytes.NewReader(delta)); size > 1<<20 {
			return
		}
		var got bytes.Buffer
		err := applyDelta(&got, body{data: base, size: int64(len(base))}, bytes.NewReader(delta))
		if want, theirs := packfile.PatchDelta(base, delta); err == nil && theirs == nil && !bytes.Equal(got.Bytes(), want) {
			t.Errorf("got %q, and go-git %q", got.Bytes(), want)
		}
	})
}

func TestWriteDeltas(t *testing.T) {
	scratch, versions := InMemory(64<<20, 0), []string{noise(20_000)}
	all := new(handmade).blob(versions[0])
	hashes := []plumbing.Hash{plumbing.ComputeHash(plumbing.BlobObject, []byte(versions[0]))}
	bases := map[plumbing.Hash]plumbing.Hash{}
	for i := range 3 * maxWrittenChain {
		versions = append(versions, versions[i]+"more")
		all.blob(versions[i+1])
		hashes = append(hashes, plumbing.ComputeHash(plumbing.BlobObject, []byte(versions[i+1])))
		bases[hashes[i+1]] = hashes[i]
	}
	from := index(t, all.bytes(), Options{Scratch: scratch})

	for thin, limit := range map[bool]int64{true: 15_000, false: 35_000} {
		p := must(WriteDeltas(t.Context(), scratch, from, hashes[1:], Deltas{Bases: bases, Thin: thin}))
		options := Options{Scratch: scratch}
		if thin {
			options.Bases = index(t, new(handmade).blob(versions[0]).bytes(), options)
		}

		received := index(t, must(io.ReadAll(p.Reader())), options)
		for i, hash := range hashes[1:] {
			if string(must(must(received.Open(hash)).Bytes())) != versions[i+1] || received.byHash[hash].depth > maxWrittenChain {
				t.Fatalf("thin: %t: version %d is wrong, or too deep", thin, i+1)
			}
		}
		if p.Size() > limit {
			t.Errorf("thin: %t: %d bytes", thin, p.Size())
		}
	}

	// A file that is changed and changed back makes a circle.
	bases[hashes[0]] = hashes[1]
	holds(t, index(t, must(io.ReadAll(must(WriteDeltas(t.Context(), scratch, from, hashes, Deltas{Bases: bases, Thin: true})).Reader())), Options{Scratch: scratch}), versions...)
}
