package verify

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
)

func TestEveryRuleOfEveryChipHasASourceAndATrial(t *testing.T) {
	for _, chip := range chips.All() {
		checks, err := Plan(Setting{Chip: chip.Name, Cards: 16, Builtin: true}, "")
		require.NoError(t, err)
		for _, check := range checks {
			require.NotEmpty(t, check.Source, check.Rule)
			require.NotEmpty(t, check.Effect, check.Rule)
			require.NotEmpty(t, check.Breaks, check.Rule)
			require.NotEmpty(t, check.Keeps, check.Rule)
			require.Empty(t, check.Skip, check.Rule)
		}
	}
}

func TestPlanRefusesAChipOrANameThatItLacks(t *testing.T) {
	_, err := Plan(Setting{Chip: "H100"}, "")
	assert.ErrorContains(t, err, `"H100"`)
	_, err = Plan(Setting{Chip: chips.DefaultName}, "dtipe/")
	assert.ErrorContains(t, err, `"dtipe/"`)
}

func TestWhatACardCannotShowIsNotTriedThere(t *testing.T) {
	card := Setting{Cards: 1}
	for _, rule := range []limits.Rule{
		{Kind: findings.StreamRace},
		{Kind: findings.SlowCore},
		{Kind: findings.DType, Trial: limits.Trial{Ranks: 2}},
		{Kind: findings.DType, Trial: limits.Trial{Cards: 2}},
	} {
		assert.NotEmpty(t, checkOf(rule, card).Skip, "%+v", rule)
	}
	warned := checkOf(limits.Rule{Kind: findings.SlowCore, Trial: limits.Trial{Warns: "AiCpu"}}, card)
	assert.Empty(t, warned.Skip)
	assert.True(t, warned.Alone)
}

func TestOutcomes(t *testing.T) {
	const builtin, card = true, false
	ended := func(ending Ending) Observation { return Observation{Ending: ending} }
	found := func(ending Ending, rules ...string) Observation {
		return Observation{Ending: ending, Found: append([]string{}, rules...)}
	}
	warned := Observation{Ending: Passed, Output: "Warning: runs on AiCpu."}
	for i, c := range []struct {
		builtin           bool
		effect            findings.Effect
		breaking, keeping Observation
		want              Outcome
	}{
		{card, findings.Fails, ended(Raised), ended(Passed), Agrees},
		{card, findings.Fails, ended(Died), ended(Passed), Agrees},
		{card, findings.Fails, ended(Hung), ended(Passed), Agrees},
		{card, findings.Fails, ended(Passed), ended(Passed), Disagrees},
		{card, findings.Fails, ended(Raised), ended(Raised), Disagrees},
		{card, findings.Fails, ended(Faulty), ended(Passed), Disagrees},
		{card, findings.Fails, ended(Lacking), ended(Lacking), Unmeasured},
		{card, findings.Changes, ended(Raised), ended(Passed), Agrees},
		{card, findings.Changes, ended(Passed), ended(Passed), Disagrees},
		{card, findings.Slows, warned, ended(Passed), Agrees},
		{card, findings.Slows, warned, warned, Disagrees},
		{card, findings.Slows, ended(Passed), ended(Passed), Disagrees},
		{card, findings.Slows, Observation{Ending: Raised, Output: warned.Output}, ended(Passed), Disagrees},
		{builtin, findings.Fails, found(Raised, "r"), found(Passed, "other"), Agrees},
		{builtin, findings.Fails, found(Raised, "other"), found(Passed), Disagrees},
		{builtin, findings.Fails, found(Passed, "r"), found(Passed), Disagrees},
		{builtin, findings.Fails, ended(Raised), found(Passed), Agrees}, // the device refused to start
		{builtin, findings.Fails, ended(Died), found(Passed), Disagrees},
		{builtin, findings.Slows, found(Passed, "r"), found(Passed), Agrees},
		{builtin, findings.Slows, found(Passed, "r"), found(Passed, "r"), Disagrees},
	} {
		check := Check{Rule: "r", Effect: c.effect, Trial: limits.Trial{Breaks: "b", Keeps: "k", Warns: "AiCpu"}}
		report := Conclude(Setting{Builtin: c.builtin}, []Result{{Check: check, Breaking: c.breaking, Keeping: c.keeping}})
		assert.Equal(t, c.want, report.Rules[0].Outcome, "case %d", i)
		assert.Equal(t, c.want == Agrees, report.Rules[0].Reason == "", "case %d", i)
	}
}
