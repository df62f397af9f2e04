package limits

import (
	"cmp"
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// The arguments that the vendor checks and NCCL does not. What both refuse is an error in shim/hccl.
var (
	mustBeContiguous = map[string][]string{
		"send": {"inputs"}, "recv": {"outputs"}, "gather": {"inputs"}, "scatter": {"outputs"}, "all_to_all": {"inputs", "outputs"},
	}
	// torch_npu hands a gather's list to all_gather.
	mustHaveNoGaps = map[string]string{"all_gather": "outputs", "gather": "outputs", "reduce_scatter": "inputs"}
)

func collectiveLayoutRules(chip chips.Chip, op Op) (rules []Rule) {
	// Other chips give a batch to HCCL unchecked, which sends memory as it lies, as NCCL does.
	checksBatches := chip.Family == chips.A2 || chip.Family == chips.A3
	if arguments, found := mustBeContiguous[op.Name]; found {
		rules = append(rules, Rule{
			ID: "collective/contiguous", Kind: findings.Layout, Source: processGroupSource, Oddities: Strided,
			Trial: onTwoRanks("dist.all_to_all([t(2, 3), t(2, 3)], [t(3, 2).T, t(3, 2).T])",
				"dist.all_to_all([t(2, 3), t(2, 3)], [t(2, 3), t(2, 3)])"),
			remedy: "Call contiguous() on an input first. Receive into a contiguous tensor, and copy from it.",
			breach: func(_ chips.Target, call Call) string {
				for _, name := range arguments {
					if (checksBatches || formOf(call) != BatchedForm) && !holdsOfAll(call.Get(name), isInAMemoryFormat) {
						return "HCCL " + op.Name + ": Tensors must be contiguous."
					}
				}
				return ""
			},
		})
	}
	if list, found := mustHaveNoGaps[op.Name]; found {
		rules = append(rules, Rule{
			ID: "collective/contiguous_list", Kind: findings.Layout, Source: processGroupSource, Oddities: Strided,
			Trial: onTwoRanks("dist.all_gather(list(t(2, 4).chunk(2, 1)), t(2, 2))",
				"dist.all_gather(list(t(4, 2).chunk(2, 0)), t(2, 2))"),
			remedy: "Give each entry of the list memory of its own, or split along the first dimension.",
			breach: func(_ chips.Target, call Call) string {
				if formOf(call) != ListForm || holdsOfAll(call.Get(list), hasNoGaps) {
					return ""
				}
				return "HCCL " + op.Name + ": Tensors must be non-overlapping and dense."
			},
		})
	}
	return rules
}

func holdsOfAll(a Argument, property func(Tensor) bool) bool {
	return !slices.ContainsFunc(a.Tensors, func(t Tensor) bool { return !property(t) })
}

// isInAMemoryFormat reports whether a tensor is contiguous, or contiguous with its channels last.
func isInAMemoryFormat(t Tensor) bool {
	rank := len(t.Strides)
	if rank != 4 && rank != 5 {
		return t.isContiguous()
	}
	last := func(list []int64) []int64 { return slices.Concat(list[:1], list[2:], list[1:2]) }
	return t.isContiguous() || Tensor{Shape: last(t.Shape), Strides: last(t.Strides)}.isContiguous()
}

// hasNoGaps reports whether some order of a tensor's dimensions is contiguous.
func hasNoGaps(t Tensor) bool {
	dims := make([]int, len(t.Strides))
	for i := range dims {
		dims[i] = i
	}
	slices.SortFunc(dims, func(a, b int) int { return cmp.Compare(t.Strides[b], t.Strides[a]) })
	var sorted Tensor
	for _, dim := range dims {
		sorted.Shape, sorted.Strides = append(sorted.Shape, t.Shape[dim]), append(sorted.Strides, t.Strides[dim])
	}
	return sorted.isContiguous()
}
