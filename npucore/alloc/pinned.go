package alloc

import (
	"math/bits"
	"time"
)

// Pinned caches page-locked host memory as the vendor does: in blocks of a
// power of two, each reused only whole. It is not safe for concurrent use.
type Pinned struct {
	memory *Allocator // packs the blocks into segments
	idle   [64][]*Block
	stats  PinnedStats
}

// PinnedStats has the shape and the names of torch.npu.host_memory_stats_as_nested_dict.
type PinnedStats struct {
	Blocks      Stat   `json:"allocations"` // in use or cached
	Bytes       Stat   `json:"allocated_bytes"`
	ActiveCount Stat   `json:"active_requests"`
	ActiveBytes Stat   `json:"active_bytes"`
	Grown       int64  `json:"num_host_alloc"`
	Shrunk      int64  `json:"num_host_free"`
	GrowTime    Timing `json:"host_alloc_time"`
	ShrinkTime  Timing `json:"host_free_time"`
}

// Timing summarises durations, in microseconds.
type Timing struct {
	Total   int64 `json:"total"`
	Longest int64 `json:"max"`
	Least   int64 `json:"min"`
	Count   int64 `json:"count"`
	Mean    int64 `json:"avg"`
}

func (t *Timing) addSince(start time.Time) {
	took := time.Since(start).Microseconds()
	if t.Longest == 0 || took < t.Least {
		t.Least = took
	}
	t.Count++
	t.Total += took
	t.Longest, t.Mean = max(t.Longest, took), t.Total/t.Count
}

// NewPinned returns an empty cache, which only its source limits.
func NewPinned(source Source) *Pinned {
	return &Pinned{memory: New("pinned host memory", 4*exabyte, source, DefaultConfig())}
}

// Allocate returns a block of at least one byte, or an error of kind fault.OutOfMemory.
func (p *Pinned) Allocate(bytes int64) (*Block, error) {
	if bytes > 0 && bytes < exabyte {
		bytes = 1 << bucket(bytes)
	}
	b, err := p.take(bytes)
	if err != nil {
		p.EmptyCache()
		if b, err = p.take(bytes); err != nil {
			return nil, err
		}
	}
	p.stats.ActiveCount.add(1)
	p.stats.ActiveBytes.add(bytes)
	return b, nil
}

func bucket(bytes int64) int { return min(bits.Len64(uint64(bytes-1)), 63) }

func (p *Pinned) take(bytes int64) (*Block, error) {
	if idle := p.idle[bucket(bytes)]; len(idle) > 0 {
		p.idle[bucket(bytes)] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	start := time.Now()
	b, err := p.memory.Allocate(Request{Bytes: bytes})
	if err != nil {
		return nil, err
	}
	p.stats.GrowTime.addSince(start)
	p.stats.Grown++
	p.stats.Blocks.add(1)
	p.stats.Bytes.add(bytes)
	return b, nil
}

// Free takes back a block from Allocate.
func (p *Pinned) Free(b *Block) {
	p.stats.ActiveCount.add(-1)
	p.stats.ActiveBytes.add(-b.requested)
	p.idle[bucket(b.requested)] = append(p.idle[bucket(b.requested)], b)
}

// EmptyCache gives up every idle block.
func (p *Pinned) EmptyCache() {
	for _, blocks := range p.idle {
		for _, b := range blocks {
			start := time.Now()
			p.stats.Blocks.add(-1)
			p.stats.Bytes.add(-b.requested)
			p.memory.Free(b)
			p.stats.Shrunk++
			p.stats.ShrinkTime.addSince(start)
		}
	}
	clear(p.idle[:])
	p.memory.EmptyCache()
}

// Stats returns the statistics as they are now.
func (p *Pinned) Stats() PinnedStats { return p.stats }

func (s *PinnedStats) quantities() []*Stat {
	return []*Stat{&s.Blocks, &s.Bytes, &s.ActiveCount, &s.ActiveBytes}
}

// ResetPeaks lowers each peak to its current value, and forgets the extreme timings.
func (p *Pinned) ResetPeaks() {
	s := &p.stats
	for _, quantity := range s.quantities() {
		quantity.Peak = quantity.Current
	}
	s.GrowTime.Longest, s.GrowTime.Least, s.ShrinkTime.Longest, s.ShrinkTime.Least = 0, 0, 0, 0
}

// ResetTotals zeroes the running totals, the counters and the timings.
func (p *Pinned) ResetTotals() {
	s := &p.stats
	for _, quantity := range s.quantities() {
		quantity.Allocated, quantity.Freed = 0, 0
	}
	s.Grown, s.Shrunk, s.GrowTime, s.ShrinkTime = 0, 0, Timing{}, Timing{}
}
