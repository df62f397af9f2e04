package alloc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/errkind"
)

const mib = 1 << 20

// fakeSource hands out addresses with no memory behind them, and knows which pages are out.
type fakeSource struct {
	next    uintptr
	pages   map[uintptr]bool
	refusal error
}

func newSource() *fakeSource { return &fakeSource{next: Page, pages: map[uintptr]bool{}} }

func (s *fakeSource) Map(size int64) (uintptr, error) {
	if s.refusal != nil {
		return 0, s.refusal
	}
	start := s.next
	for ; s.next < start+uintptr(size); s.next += Page {
		s.pages[s.next] = true
	}
	return start, nil
}

func (s *fakeSource) Unmap(address uintptr, size int64) {
	for page := address; page < address+uintptr(size); page += Page {
		if !s.pages[page] {
			panic(fmt.Sprintf("page %#x is not mapped", page))
		}
		delete(s.pages, page)
	}
}

func newAllocator(capacity int64, adjust func(*Config)) (*Allocator, *fakeSource) {
	config, source := DefaultConfig(), newSource()
	if adjust != nil {
		adjust(&config)
	}
	return New("NPU 0", capacity, source, config), source
}

func take(t testing.TB, a *Allocator, bytes int64) *Block {
	t.Helper()
	b, err := a.Allocate(Request{Bytes: bytes})
	require.NoError(t, err)
	return b
}

// A model knows only what the allocator's caller does: which blocks it holds.
type model struct {
	held     []heldBlock
	bytes    Stat
	failures int64
}

type heldBlock struct {
	block   *Block
	address uintptr
	size    int64
	request Request
}

func (m *model) allocate(t *testing.T, a *Allocator, request Request) {
	b, err := a.Allocate(request)
	if err != nil {
		require.Equal(t, errkind.OutOfMemory, errkind.KindOf(err))
		m.failures++
		return
	}
	require.GreaterOrEqual(t, b.Size(), request.Bytes+a.Config.Padding)
	require.Zero(t, b.Address()%512)
	require.Equal(t, request.Stream, b.Stream())
	m.held = append(m.held, heldBlock{b, b.Address(), b.Size(), request})
	m.bytes.Current += b.Size()
	m.bytes.Allocated += b.Size()
	m.bytes.Peak = max(m.bytes.Peak, m.bytes.Current)
}

func (m *model) free(a *Allocator, index int) {
	m.bytes.Current -= m.held[index].size
	m.bytes.Freed += m.held[index].size
	a.Free(m.held[index].block)
	m.held = slices.Delete(m.held, index, index+1)
}

func (m *model) check(t *testing.T, a *Allocator, source *fakeSource) {
	slices.SortFunc(m.held, func(x, y heldBlock) int { return int(x.address) - int(y.address) })
	var requested int64
	var end uintptr
	for _, h := range m.held {
		if h.address < end || h.address != h.block.Address() || h.size != h.block.Size() {
			t.Fatalf("block %#x overlaps another, or has moved", h.address)
		}
		end, requested = h.address+uintptr(h.size), requested+h.request.Bytes
		for page := h.address &^ (Page - 1); page < end; page += Page {
			if !source.pages[page] {
				t.Fatalf("block %#x is not all mapped", h.address)
			}
		}
	}
	var fragments, fragmentBytes, reserved int64
	segments := a.Snapshot()
	for _, s := range segments {
		for i, b := range s.Blocks {
			reserved += b.Size
			if b.State == "inactive" && len(s.Blocks) > 1 {
				fragments, fragmentBytes = fragments+1, fragmentBytes+b.Size
				if i > 0 && s.Blocks[i-1].State == "inactive" {
					t.Fatalf("idle block %#x was not merged", b.Address)
				}
			}
		}
	}
	stats, mapped := a.Stats(), int64(len(source.pages))*Page
	require.Equal(t, m.bytes, stats.AllocatedBytes.All)
	require.Equal(t,
		[...]int64{int64(len(m.held)), requested, mapped, mapped, int64(len(segments)), fragments, fragmentBytes, m.failures, m.bytes.Current},
		[...]int64{
			stats.Allocation.All.Current, stats.RequestedBytes.All.Current, stats.ReservedBytes.All.Current, reserved,
			stats.Segment.All.Current, stats.InactiveSplit.All.Current, stats.InactiveSplitBytes.All.Current, stats.OOMs,
			stats.AllocatedBytes.Small.Current + stats.AllocatedBytes.Large.Current,
		})
	require.LessOrEqual(t, mapped, a.allowed())
}

func TestRandomUseAgreesWithAModel(t *testing.T) {
	for name, adjust := range map[string]func(*Config){
		"vendor":     func(c *Config) { c.Padding = 32 },
		"expandable": func(c *Config) { c.Expandable = true },
		"uncached":   func(c *Config) { c.Uncached = true },
		"max split":  func(c *Config) { c.MaxSplitSize = 24 * mib },
		"collected":  func(c *Config) { c.Fraction, c.CollectAbove = 0.9, 0.5 },
		"divisions":  func(c *Config) { c.Divisions = Divisions{4, 4, 4, 2, 2, 2} },
	} {
		t.Run(name, func(t *testing.T) {
			random, m := rand.New(rand.NewPCG(1, 2)), new(model)
			a, source := newAllocator(256*mib, adjust)
			a.OpenPool(1, PoolOptions{UseOnOOM: true})
			for range 3000 {
				switch choice := random.IntN(100); {
				case choice == 0:
					a.EmptyCache()
				case choice < 46 && len(m.held) > 0 || len(m.held) > 80:
					m.free(a, random.IntN(len(m.held)))
				default:
					bytes := 1 + random.Int64N(64*mib>>random.IntN(12))
					if random.IntN(4) == 0 {
						bytes = roundUp(bytes, mib) // so that blocks end on pages
					}
					m.allocate(t, a, Request{bytes, random.Int64N(2), PoolID(random.IntN(10) / 9)})
				}
				m.check(t, a, source)
			}
			assert.Positive(t, m.failures, "the capacity was never reached")
			for len(m.held) > 0 {
				m.free(a, 0)
			}
			a.ClosePool(1)
			a.EmptyCache()
			m.check(t, a, source)
			assert.Empty(t, source.pages)
		})
	}
}

func TestTheSmallestBlockThatFitsIsReused(t *testing.T) {
	a, _ := newAllocator(1<<40, nil)
	addresses := map[int64]uintptr{}
	var holes []*Block
	for _, units := range rand.New(rand.NewPCG(3, 4)).Perm(50) {
		hole := take(t, a, int64(units+1)*1024)
		take(t, a, 1) // keeps the holes apart
		addresses[hole.Size()], holes = hole.Address(), append(holes, hole)
	}
	for _, hole := range holes {
		a.Free(hole)
	}
	for size, address := range addresses {
		b := take(t, a, size-600)
		assert.Equal(t, address, b.Address())
		a.Free(b)
	}
}

func TestDivisionsRoundWithinAnInterval(t *testing.T) {
	config := Config{Divisions: Divisions{4}}
	assert.EqualValues(t, 1280*1024, config.blockSize(1200*1024))
	assert.EqualValues(t, 2*mib+512, config.blockSize(2*mib+1))
}

func TestOversizeBlocksAreKeptWhole(t *testing.T) {
	a, _ := newAllocator(1<<40, func(c *Config) { c.MaxSplitSize = 32 * mib })
	a.Free(take(t, a, 100*mib))
	assert.EqualValues(t, 12*mib, take(t, a, 12*mib).Size())
	assert.EqualValues(t, 40*mib, take(t, a, 40*mib).Size())
	assert.EqualValues(t, 100*mib, take(t, a, 90*mib).Size())
	assert.EqualValues(t, 152*mib, a.Stats().ReservedBytes.All.Current)
	assert.EqualValues(t, 2, a.Stats().OversizeAllocations.Current)
}

func TestCollectionReleasesWhatWasIdleLongest(t *testing.T) {
	a, source := newAllocator(200*mib, func(c *Config) { c.Fraction, c.CollectAbove = 0.5, 0.3 })
	recent, stale := take(t, a, 20*mib), take(t, a, 20*mib)
	kept, released := recent.Address(), stale.Address()
	a.Free(stale)
	a.Free(recent)
	take(t, a, 30*mib)
	assert.True(t, source.pages[kept])
	assert.False(t, source.pages[released])
}

func TestAPoolLendsOnlyIfItAgreed(t *testing.T) {
	for _, lends := range []bool{false, true} {
		a, _ := newAllocator(20*mib, nil)
		a.OpenPool(7, PoolOptions{UseOnOOM: lends})
		b, err := a.Allocate(Request{Bytes: 20 * mib, Pool: 7})
		require.NoError(t, err)
		a.Free(b)
		_, err = a.Allocate(Request{Bytes: 20 * mib})
		assert.Equal(t, lends, err == nil)
	}
}

func TestARefusalByTheSourceIsNotBlamedOnTheCard(t *testing.T) {
	a, source := newAllocator(1<<40, nil)
	source.refusal = errors.New("the host has none")
	_, err := a.Allocate(Request{Bytes: 1})
	require.ErrorIs(t, err, source.refusal)
	assert.Equal(t, errkind.OutOfMemory, errkind.KindOf(err))
	assert.NotContains(t, err.Error(), "total capacity")
}

func TestLifetimePeaksSurviveAReset(t *testing.T) {
	a, _ := newAllocator(1<<40, nil)
	a.Free(take(t, a, 3*mib))
	a.EmptyCache()
	a.ResetPeaks()
	allocated, reserved := a.Peaks()
	assert.Equal(t, []int64{0, 3 * mib, 20 * mib}, []int64{a.Stats().AllocatedBytes.All.Peak, allocated, reserved})
}

func TestPinnedGivesUpItsCacheBeforeItFails(t *testing.T) {
	source := newSource()
	p := NewPinned(source)
	b, err := p.Allocate(9 * mib)
	require.NoError(t, err)
	p.Free(b)
	source.refusal = errors.New("the host has none")
	for _, bytes := range []int64{17 * mib, exabyte, -1} {
		_, err = p.Allocate(bytes)
		assert.Equal(t, errkind.OutOfMemory, errkind.KindOf(err))
	}
	assert.Empty(t, source.pages)
	assert.Equal(t, Stat{Peak: 16 * mib, Allocated: 16 * mib, Freed: 16 * mib}, p.Stats().Bytes)
}
