package limits

import (
	"fmt"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/settings"
)

// Package settings enforces these.
func settingsWithRules() map[string][]string { return map[string][]string{"settings": nil} }

var settingTrials = map[settings.Occasion]string{
	// A blocking launch would leave the task queue's variable unread.
	settings.AtStart: "import os; os.environ.pop('ASCEND_LAUNCH_BLOCKING', 0); os.environ[%q] = %q; (t(2) + t(2)).cpu()",
	settings.AtGroup: "import os; os.environ[%q] = %q; t(2); " +
		"dist.init_process_group('hccl', store=dist.HashStore(), rank=0, world_size=1); dist.all_reduce(t(2))",
	settings.AtReconfigure: "t(2); torch_npu.npu.memory._set_allocator_settings(%[2]q)",
}

func settingRules(chip chips.Chip, op Op) (rules []Rule) {
	if op.Name != "settings" {
		return nil
	}
	for _, check := range settings.Checks(chip) {
		trial := settingTrials[check.Occasion]
		rules = append(rules, Rule{
			ID: check.ID, Kind: findings.Setting, Source: check.Source,
			Trial: Trial{Breaks: fmt.Sprintf(trial, check.Variable, check.Bad), Keeps: fmt.Sprintf(trial, check.Variable, check.Good), Alone: true},
		})
	}
	return rules
}
