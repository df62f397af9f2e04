package findings

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func at(line int) Site { return Site{"train.py", line} }

func one(kind Kind, op, message string) []Finding {
	return []Finding{New(kind, op, string(kind), message)}
}

func TestEveryKindHasAnEffectAndARemedy(t *testing.T) {
	for kind := range kinds {
		finding := one(kind, "op", "text")[0]
		assert.Contains(t, effects, finding.Effect, kind)
		assert.NotEmpty(t, finding.Remedy, kind)
	}
}

func TestByDefaultALineWarnsOnceAndEveryOpIsCounted(t *testing.T) {
	var log Log
	first := log.Note(at(1), one(DType, "mm", "no doubles"), false)
	require.Len(t, first.Warnings, 1)
	assert.Contains(t, first.Warnings[0], "On Ascend this fails: no doubles")
	assert.Empty(t, first.Error)
	assert.Zero(t, log.Note(at(1), one(DType, "mm", "nor bools"), false))
	assert.Equal(t, Verdict{IsNews: true}, log.Note(at(1), one(DType, "sort", "nor here"), false))
	assert.Len(t, log.Note(at(2), one(DType, "mm", "no doubles"), false).Warnings, 1)
	assert.Equal(t, []Entry{
		{at(1), one(DType, "mm", "no doubles")[0], 2},
		{at(1), one(DType, "sort", "nor here")[0], 1},
		{at(2), one(DType, "mm", "no doubles")[0], 1},
	}, log.Entries())
}

func TestALighterFindingNeverHidesAGraverOne(t *testing.T) {
	gravity := map[Kind]int{CPUFallback: 1, Float64: 2, DType: 3, StreamRace: 3}
	for earlier := range gravity {
		for later := range gravity {
			var log Log
			log.Note(at(1), one(earlier, "a", "text"), false)
			warned := len(log.Note(at(1), one(later, "b", "text"), false).Warnings) == 1
			assert.Equal(t, later != earlier && gravity[later] >= gravity[earlier], warned, "%s after %s", later, earlier)
			assert.Len(t, log.Entries(), 2)
		}
	}
}

func TestStrictModeRaisesEveryTime(t *testing.T) {
	var log Log
	for _, kind := range []Kind{DType, DType, StreamRace, StreamRace} {
		verdict := log.Note(at(1), one(kind, "op", "text"), true)
		assert.Contains(t, verdict.Error, "text")
		assert.Empty(t, verdict.Warnings)
	}
	assert.Len(t, log.Entries(), 2)
}

func TestStrictModeWarnsOnceOfWhatACardSurvives(t *testing.T) {
	var log Log
	assert.Len(t, log.Note(at(1), one(Float64, "to", "downcast"), true).Warnings, 1)
	assert.Empty(t, log.Note(at(2), one(Float64, "to", "downcast"), true).Warnings)
	assert.Len(t, log.Note(at(2), one(CPUFallback, "lgamma", "slow"), true).Warnings, 1)
	assert.Len(t, log.Entries(), 3)
}

func TestThreadsShareOneWarning(t *testing.T) {
	var log Log
	var warnings atomic.Int32
	var threads sync.WaitGroup
	for range 8 {
		threads.Add(1)
		go func() {
			defer threads.Done()
			warnings.Add(int32(len(log.Note(at(1), one(DType, "op", "text"), false).Warnings)))
		}()
	}
	threads.Wait()
	assert.EqualValues(t, 1, warnings.Load())
	assert.EqualValues(t, 8, log.Entries()[0].Count)
}

func TestStrictModeRaisesAFailureBeforeACorruption(t *testing.T) {
	race, refusal := New(StreamRace, "op", "a", "raced"), New(DType, "op", "b", "refused")
	for _, found := range [][]Finding{{race, refusal}, {refusal, race}} {
		assert.Contains(t, new(Log).Note(Site{}, found, true).Error, "refused")
	}
}
