package findings

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func at(line int, kind Kind, message string) Entry {
	return Entry{Site{"train.py", line}, New(kind, message)}
}

func TestEveryKindHasAnEffectAndARemedy(t *testing.T) {
	for kind := range kinds {
		finding := New(kind, "text")
		assert.Contains(t, preambles, finding.Effect, kind)
		assert.NotEmpty(t, finding.Remedy, kind)
	}
}

func TestByDefaultALineWarnsOnce(t *testing.T) {
	var log Log
	first := log.Note(at(1, DType, "no doubles"), false)
	assert.Contains(t, first.Warning, "On Ascend this fails: no doubles")
	assert.Empty(t, first.Error)
	assert.Zero(t, log.Note(at(1, DType, "nor bools"), false))
	assert.Zero(t, log.Note(at(1, StreamRace, "a race"), false))
	assert.NotEmpty(t, log.Note(at(2, DType, "no doubles"), false).Warning)
	assert.Equal(t, []Entry{at(1, DType, "no doubles"), at(1, StreamRace, "a race"), at(2, DType, "no doubles")}, log.Entries())
}

func TestStrictModeRaisesEveryTime(t *testing.T) {
	var log Log
	for _, kind := range []Kind{DType, DType, StreamRace, StreamRace} {
		verdict := log.Note(at(1, kind, "text"), true)
		assert.Contains(t, verdict.Error, "text")
		assert.Empty(t, verdict.Warning)
	}
	assert.Len(t, log.Entries(), 2)
}

func TestStrictModeWarnsOnceOfWhatACardSurvives(t *testing.T) {
	var log Log
	assert.NotEmpty(t, log.Note(at(1, Float64, "downcast"), true).Warning)
	assert.Zero(t, log.Note(at(2, Float64, "downcast"), true))
	assert.NotEmpty(t, log.Note(at(2, CPUFallback, "lgamma"), true).Warning)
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
			if log.Note(at(1, DType, "text"), false).Warning != "" {
				warnings.Add(1)
			}
		}()
	}
	threads.Wait()
	assert.EqualValues(t, 1, warnings.Load())
}
