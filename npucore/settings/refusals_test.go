package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/alloc"
	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

func rulesOf(found []findings.Finding) (ids []string) {
	for _, finding := range found {
		ids = append(ids, finding.Rule)
	}
	return ids
}

func TestEachCheckRefusesItsBadValueAndNotItsGoodOne(t *testing.T) {
	chip, _ := chips.Find(chips.DefaultName)
	for _, check := range Checks(chip) {
		refused := func(value string) []string {
			switch environment := (variables{check.Variable: value}); check.Occasion {
			case AtStart:
				return rulesOf(parse(t, environment).Refusals)
			case AtGroup:
				return rulesOf(RefusalsOfGroup(chip, environment))
			}
			config, err := Reconfigure(alloc.DefaultConfig(), "settings", value)
			require.NoError(t, err)
			return rulesOf(RefusalsOfReconfigure(chip, value, config))
		}
		assert.Equal(t, []string{check.ID}, refused(check.Bad))
		assert.Empty(t, refused(check.Good), check.ID)
	}
}

func TestStrictModeNamesBothOptionsThatExcludeEachOther(t *testing.T) {
	for _, other := range []string{"max_split_size_mb", "garbage_collection_threshold"} {
		value := map[string]string{"max_split_size_mb": ":64", "garbage_collection_threshold": ":0.5"}[other]
		_, err := Parse(variables{"TORCH_NPU_GO_STRICT": "1", "PYTORCH_ALLOC_CONF": other + value + ",expandable_segments:True"})
		assert.ErrorContains(t, err, "`"+other+"` cannot be enabled with `expandable_segments`")
	}
}

func TestWhatACardLetsPassIsNotRefused(t *testing.T) {
	for _, environment := range []variables{
		{"PYTORCH_NPU_ALLOC_CONF": "expandable_segments: False, max_split_size_mb:64"},
		{"INF_NAN_MODE_ENABLE": "0", "INF_NAN_MODE_FORCE_DISABLE": "1"},
		{"INF_NAN_MODE_ENABLE": "0", "TORCH_NPU_GO_CHIP": "950"},
		{"INF_NAN_MODE_ENABLE": "0", "TORCH_NPU_GO_CHIP": "910A"},
		{"TASK_QUEUE_ENABLE": "7", "ASCEND_LAUNCH_BLOCKING": "1"},
		{"TASK_QUEUE_ENABLE": "on", "ASCEND_GLOBAL_LOG_LEVEL": "3 # errors"},
	} {
		assert.Empty(t, parse(t, environment).Refusals, environment)
	}
}
