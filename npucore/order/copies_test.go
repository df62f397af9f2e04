package order

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/limits"
)

func TestOnlyAWaitOfTheHostFinishesACopy(t *testing.T) {
	m := NewModel(32)
	before := m.Record(0, main)
	require.Nil(t, m.Copy("copy_", main, writes(0, 8)[0]))
	assert.Zero(t, m.Signals().Watching.Load())

	m.SynchronizeEvent(before)
	launched, _ := m.Launch("all_reduce", 0, main, nil)
	m.Wait(launched.Done, main)
	race := m.UseOnHost("sum", reads(4, 12))
	require.NotNil(t, race)
	assert.Equal(t, limits.CopyToHost, race.Finding().Rule)
	assert.Equal(t, "sum on the CPU reads a pinned tensor that a non-blocking copy on the default stream of npu:0 may still be writing.", race.String())
	assert.Nil(t, m.UseOnHost("sum", reads(8, 12)))

	m.SynchronizeEvent(launched.Done)
	assert.Nil(t, m.UseOnHost("sum", reads(4, 12)))
	assert.Zero(t, m.Signals().Copies.Load())
}

func TestFreedPinnedMemoryStartsAfresh(t *testing.T) {
	m := NewModel(32)
	m.Copy("copy_", main, reads(0, 8)[0])
	assert.Equal(t, limits.CopyToCard, m.UseOnHost("zero_", writes(0, 8)).Rule)
	m.FreePinned(0)
	assert.Nil(t, m.UseOnHost("zero_", writes(0, 8)))
	assert.Zero(t, m.Signals().Copies.Load())
}

// The oracle keeps each read on the side stream, and the pinned buffer on whose fate it still hangs.
func TestAWriteRacesWithExactlyTheReadsThatSomebodyCanSee(t *testing.T) {
	type read struct{ at, feeds uintptr }
	for seed := range uint64(500) {
		random, m := rand.New(rand.NewPCG(seed, 0)), watched()
		var seen []read
		for range maxUsesPerBuffer {
			at, address := uintptr(random.IntN(4)), uintptr(64*(1+random.IntN(2)))
			pinned := Access{Buffer: address, Start: address, End: address + 1}
			switch random.IntN(8) {
			case 0:
				m.Use("cos", side, reads(at, at+1))
				seen = append(seen, read{at, 0})
			case 1:
				m.Copy("copy_", side, pinned)
				for i, r := range seen {
					if r.feeds == address {
						seen[i].feeds = 0
					}
				}
			case 2, 3, 4:
				m.FreePinned(address)
				seen = slices.DeleteFunc(seen, func(r read) bool { return r.feeds == address })
			default:
				m.Use("copy_", side, []Access{{Start: at, End: at + 1, Feeds: address}})
				pinned.Writes = true
				m.Copy("copy_", side, pinned)
				seen = append(seen, read{at, address})
			}
		}
		if seed%2 == 0 {
			m.Free(0, main)
		}
		at := uintptr(random.IntN(4))
		expected := slices.ContainsFunc(seen, func(r read) bool { return r.at == at })
		require.Equal(t, expected, m.Use("zero_", main, writes(at, at+1)) != nil, "seed %d", seed)
	}
}

// The oracle keeps, for each stream, the set of all copies that precede it.
func TestTheHostRacesWithExactlyTheCopiesThatItHasNotWaitedFor(t *testing.T) {
	streams := []Stream{main, side, third}
	for seed := range uint64(300) {
		random, m := rand.New(rand.NewPCG(seed, 0)), watched()
		var copies []Access
		var follows [3]uint64
		var finished uint64
		for range 30 {
			one, other, start := random.IntN(3), random.IntN(3), uintptr(random.IntN(6))
			access := Access{Start: start, End: start + 1 + uintptr(random.IntN(2)), Writes: random.IntN(2) == 0}
			switch random.IntN(5) {
			case 0:
				if len(copies) < maxUsesPerBuffer {
					m.Copy("copy_", streams[one], access)
					follows[one] |= 1 << len(copies)
					copies = append(copies, access)
				}
			case 1:
				waitStream(m, streams[one], streams[other])
				follows[one] |= follows[other]
			case 2:
				m.SynchronizeStream(streams[one])
				finished |= follows[one]
			default:
				expected := false
				for i, c := range copies {
					expected = expected || finished>>i&1 == 0 && (c.Writes || access.Writes) && c.Start < access.End && access.Start < c.End
				}
				require.Equal(t, expected, m.UseOnHost("op", []Access{access}) != nil, "seed %d", seed)
			}
		}
	}
}
