// Package limits holds what Ascend cards refuse, change or hand to the CPU, as
// tables by chip, and words each case as a card does. It is asked once for each
// op; matching tensors against the answer is left to the caller.
//
// Every rule has a source, and where the sources leave doubt there is no rule:
// a false failure is worse than a miss. Paths that start with torch_npu/ are in
// Ascend/pytorch at 9e73e708. Ascend/op-plugin at 517f2e7d ties each aten op to
// its aclnn function.
package limits

import (
	"fmt"
	"slices"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// dtypeRule is keyed by an op's stem, which covers its overloads and in-place
// form, or by one overload that differs. It accepts whatever either the aclnn
// function's page or its check in op_api accepts, for any of those forms, and
// names only arguments that op-plugin passes on without a cast.
type dtypeRule struct {
	arguments string // separated by spaces
	accepted  DTypes // on A2 and A3
	alsoOnA5  DTypes
	function  string
	folder    string // the source, with docs/ and op_api/ inside
}

var dtypeRules = []struct {
	repository string
	rules      map[string]dtypeRule
}{{"hicann/ops-math", mathOps}, {"hicann/ops-nn", nnOps}}

// Op is what a chip makes of one aten op.
type Op struct {
	Arguments []string // those whose dtype counts
	Refused   DTypes
	FallsBack bool
}

// ForOp takes a name such as "add_.Tensor".
func ForOp(chip chips.Chip, name string) Op {
	rule, _, found := findRule(name)
	if !found {
		return Op{FallsBack: slices.Contains(cpuFallbacks, stem(name))}
	}
	return Op{Arguments: strings.Fields(rule.arguments), Refused: common &^ rule.acceptedOn(chip)}
}

// IsWhole reports whether Ascend has one kernel for an op that PyTorch composes
// of others. The op must then be judged itself, and its parts must not be.
func IsWhole(name string) bool { return slices.Contains(wholeOps, stem(name)) }

// Only those whose parts would get another verdict than the whole. They are in
// op-plugin's op_plugin_functions.yaml or torch_npu/csrc/aten/npu_native_functions.yaml.
var wholeOps = []string{
	"affine_grid_generator", "binary_cross_entropy_with_logits", "cdist", "celu", "constant_pad_nd",
	"empty_like", "fft_fftshift", "fft_ifftshift", "fill_diagonal", "inverse", "isclose", "isfinite",
	"kl_div", "linalg_cholesky", "logsumexp", "mv", "one_hot", "repeat_interleave", "slogdet",
	"soft_margin_loss", "soft_margin_loss_backward", "stack",
}

func stem(name string) string {
	name, _, _ = strings.Cut(name, ".")
	return strings.TrimSuffix(name, "_")
}

func findRule(name string) (rule dtypeRule, repository string, found bool) {
	for _, key := range []string{name, stem(name)} {
		for _, table := range dtypeRules {
			if rule, found := table.rules[key]; found {
				return rule, table.repository, true
			}
		}
	}
	return dtypeRule{}, "", false
}

// Older chips compile their ops at run time by default, which passes these lists by.
func (r dtypeRule) acceptedOn(chip chips.Chip) DTypes {
	switch chip.Family {
	case chips.A2, chips.A3:
		return r.accepted
	case chips.A5:
		return r.accepted | r.alsoOnA5
	default:
		return common &^ ForTensors(chip).RefusedCasts
	}
}

func explainDType(chip chips.Chip, c Case) findings.Finding {
	if c.DType&ForTensors(chip).RefusedCasts != 0 {
		return explainBFloat16(chip, c)
	}
	rule, repository, _ := findRule(c.Op)
	return findings.New(findings.DType, fmt.Sprintf(
		"%s: call %s failed on %s. AclNN_Parameter_Error(EZ1001): Tensor %s not implemented for %s, "+
			"should be in dtype support list [%s]. See %s in %s.",
		stem(c.Op), rule.function, chip.Name, c.Detail, c.DType, rule.acceptedOn(chip), rule.folder, repository))
}
