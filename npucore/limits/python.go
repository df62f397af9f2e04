package limits

import (
	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

const moveWithTo = "Use module.to(device), which every release honours."

// leniencies are calls that the built-in torch_npu takes and the vendor's does not. Python names
// one when it meets it. tests/vendor_wheels makes each call on the vendor's wheels.
var leniencies = map[string]struct{ source, message, remedy string }{
	"module_npu_by_name": {
		"torch_npu/utils/_module.py",
		"Module.npu takes only an index. Given a string or a torch.device, newer releases raise a TypeError, and older ones use the current card.",
		moveWithTo,
	},
	"module_npu_to_another_card": {
		"torch_npu/utils/_module.py in the wheels up to 2.10.0, but for 2.7.1.post11",
		"Module.npu ignores its argument in most releases up to 2.10.0, and moves the module to the current card.",
		moveWithTo,
	},
	"hccl_options_argument": {
		"torch_npu/csrc/distributed/Init.cpp",
		"ProcessGroupHCCL.Options takes no argument: __init__(): incompatible constructor arguments.",
		"Make the options with no argument, then set is_high_priority_stream on them.",
	},
	"gather_group_dst": {
		"torch_npu/distributed/distributed_c10d.py",
		"torch_npu replaces torch.distributed.gather: _gather() got an unexpected keyword argument 'group_dst'.",
		"Pass dst=torch.distributed.get_global_rank(group, group_dst).",
	},
}

func pythonUses() map[string][]string {
	named := map[string][]string{}
	for name := range leniencies {
		named[name] = nil
	}
	return named
}

func pythonRules(_ chips.Chip, op Op) []Rule {
	row, found := leniencies[op.Name]
	if !found {
		return nil
	}
	return []Rule{{
		ID: "interface/" + op.Name, Kind: findings.Interface, Source: row.source, remedy: row.remedy,
		breach: func(chips.Target, Call) string { return row.message },
	}}
}
