package order

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/findings"
)

var main, side, third = Stream{0, 0}, Stream{0, 96}, Stream{0, 97}

func reads(start, end uintptr) []Access  { return []Access{{Buffer: 0, Start: start, End: end}} }
func writes(start, end uintptr) []Access { return []Access{{0, start, end, Dense, true, 0}} }

func waitStream(m *Model, later, earlier Stream) { m.Wait(m.Record(0, earlier), later) }

func watched() *Model {
	m := NewModel(32)
	m.WatchStreams()
	return m
}

func TestPoolsGoRoundWithTheVendorsIDs(t *testing.T) {
	m := NewModel(8)
	for turn := range int64(20) {
		assert.Equal(t, Stream{1, 3<<5 + turn%8}, m.StreamFromPool(1, 0))
	}
	assert.Equal(t, Stream{1, 4 << 5}, m.StreamFromPool(1, -1))
	assert.Equal(t, Stream{0, 3 << 5}, m.StreamFromPool(0, 5))
}

func TestOnlyRecordedEventsCanBeTimed(t *testing.T) {
	m := NewModel(32)
	start, end := m.Record(0, main), m.Record(0, side)
	elapsed, err := m.Elapsed(start, end)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, elapsed.Nanoseconds(), int64(0))
	m.Destroy(end)
	_, err = m.Elapsed(start, end)
	assert.ErrorContains(t, err, "must be recorded")
}

// The oracle keeps the whole graph: for each stream, the set of all ops that precede it.
func TestRacesAreExactlyTheUnorderedConflictsOfARandomProgram(t *testing.T) {
	type op struct {
		Access
		stream int
	}
	streams, verdicts := []Stream{main, side, third}, map[bool]int{}
	for seed := range uint64(100) {
		random, m := rand.New(rand.NewPCG(seed, 0)), watched()
		m.RefuseRaces = true
		var ops []op
		var precede [3]big.Int
		var host, atEvent big.Int
		var event Event
		for range 120 {
			s := random.IntN(len(streams))
			switch choice := random.IntN(20); {
			case choice < 4:
				event = m.Record(event, streams[s])
				atEvent.Set(&precede[s])
			case choice < 10:
				m.Wait(event, streams[s])
				precede[s].Or(&precede[s], &atEvent)
			case choice == 10:
				m.SynchronizeEvent(event)
				host.Or(&host, &atEvent)
			default:
				// Three ranges and three streams stay within what a buffer remembers.
				extent := [][2]uintptr{{0, 4}, {4, 8}, {0, 8}}[random.IntN(3)]
				next := Access{Start: extent[0], End: extent[1], Writes: random.IntN(3) == 0}
				races := false
				for i, earlier := range ops {
					conflict := (next.Writes || earlier.Writes) && next.Start < earlier.End && earlier.Start < next.End
					races = races || conflict && precede[s].Bit(i)+host.Bit(i) == 0
				}
				require.Equal(t, races, m.Use("op", streams[s], []Access{next}) != nil, "seed %d", seed)
				if verdicts[races]++; !races {
					precede[s].SetBit(&precede[s], len(ops), 1)
					ops = append(ops, op{next, s})
				}
			}
		}
	}
	assert.Greater(t, min(verdicts[true], verdicts[false]), 1000)
}

func TestOnlyCertainOverlapsCount(t *testing.T) {
	at := func(layout Layout, start, end uintptr) Access { return Access{0, start, end, layout, true, 0} }
	for name, c := range map[string]struct {
		a, b Access
		want bool
	}{
		"neighbouring rows":       {at(Dense, 0, 4), at(Dense, 4, 8), false},
		"two columns":             {at(Strided, 0, 13), at(Strided, 1, 14), false},
		"one column":              {at(Strided, 0, 13), at(Strided, 0, 13), true},
		"a gap of a column":       {at(Strided, 0, 13), at(Dense, 1, 4), false},
		"the end of a column":     {at(Strided, 0, 13), at(Dense, 12, 16), true},
		"two sets of indices":     {at(Indexed, 0, 16), at(Indexed, 0, 16), false},
		"indices and a row":       {at(Indexed, 0, 16), at(Dense, 0, 4), false},
		"indices and all of them": {at(Indexed, 0, 16), at(Dense, 0, 16), true},
	} {
		assert.Equal(t, [2]bool{c.want, c.want}, [2]bool{c.a.overlaps(c.b), c.b.overlaps(c.a)}, name)
	}
}

func TestReuseNeedsARecordOrAWait(t *testing.T) {
	for name, remedy := range map[string]func(*Model){
		"none":          func(m *Model) { m.RecordStream(0, third) },
		"record_stream": func(m *Model) { m.RecordStream(0, side) },
		"wait":          func(m *Model) { waitStream(m, main, side) },
		"synchronize":   func(m *Model) { m.SynchronizeDevice(0) },
		"record of a stream that waits": func(m *Model) {
			waitStream(m, third, side)
			m.RecordStream(0, third)
		},
	} {
		m := watched()
		m.Use("exp", side, reads(0, 8))
		remedy(m)
		m.Free(0, main)
		assert.Nil(t, m.Use("fill_", main, []Access{{8, 8, 16, Dense, true, 0}}), name)
		race := m.Use("fill_", main, []Access{{4, 4, 8, Dense, true, 0}})
		if name == "none" {
			assert.Equal(t, &Race{findings.MemoryReuse, "memory_reuse", Side{"exp", side, false}, Side{"fill_", main, true}}, race)
		} else {
			assert.Nil(t, race, name)
		}
	}
}

func TestOpsAreWatchedOnlyWhileACollectiveIsPending(t *testing.T) {
	m := NewModel(32)
	launch, race := m.Launch("all_reduce", 1, main, writes(0, 8))
	require.Nil(t, race)
	assert.EqualValues(t, 1, m.Signals().Watching.Load())
	assert.Equal(t, findings.UnwaitedCollective, m.Use("mul", main, reads(0, 8)).Kind)
	_, race = m.Launch("broadcast", 1, main, reads(0, 8))
	assert.Nil(t, race, "one group's collectives are in order")
	_, race = m.Launch("send", 2, main, reads(0, 8))
	assert.Equal(t, "send on the hccl stream of npu:0 reads a tensor that all_reduce on the hccl stream of npu:0 may still be writing.", race.String())

	m.Wait(launch.Done, main)
	m.SynchronizeKernels(0)
	assert.EqualValues(t, 1, m.Signals().Watching.Load())
	m.SynchronizeDevice(0)
	assert.Zero(t, m.Signals().Watching.Load())
}

func TestAWithdrawnLaunchIsForgottenAndNoOther(t *testing.T) {
	m := NewModel(32)
	m.RefuseRaces = true
	kept, _ := m.Launch("recv", 1, main, writes(0, 8))
	other, _ := m.Launch("recv", 2, main, writes(8, 16))
	refused, race := m.Launch("recv", 1, main, writes(8, 16))
	require.NotNil(t, race)
	m.Withdraw(refused)
	m.Withdraw(other)
	assert.Nil(t, m.Use("mul", main, reads(8, 16)))
	assert.NotNil(t, m.Use("mul", main, reads(0, 8)))
	m.Wait(kept.Done, main)
	assert.Zero(t, m.Signals().Watching.Load())
}

func TestAnAllGatherInPlaceLeavesItsInputAlone(t *testing.T) {
	m := NewModel(32)
	m.Launch("all_gather", 1, main, SpareInputs(append(reads(4, 8), writes(0, 12)...)))
	assert.Nil(t, m.Use("mul", main, reads(4, 8)))
	assert.NotNil(t, m.Use("mul", main, reads(3, 4)))
	assert.NotNil(t, m.Use("mul", main, reads(8, 9)))
}

func TestWhatIsRememberedIsBounded(t *testing.T) {
	m := watched()
	m.Use("fill_", main, writes(0, 1))
	for i := range uintptr(1000) {
		m.Use("mul", main, reads(i, i+1))
		m.Use("mul", side, []Access{{Buffer: 5000 + i, Start: 5000 + i, End: 5001 + i}})
		m.Free(5000+i, main)
	}
	assert.Len(t, m.buffers, 1)
	assert.Len(t, m.buffers[0].uses, maxUsesPerBuffer)
	assert.Len(t, m.orphans, maxOrphans)
	assert.NotNil(t, m.Use("sum", side, reads(0, 1)), "a write outlasts reads")
	for group := range int64(1000) {
		m.Launch("barrier", group, main, nil)
	}
	assert.Len(t, m.lanes, 2+groupStreams)
}
