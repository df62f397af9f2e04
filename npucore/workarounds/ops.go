package workarounds

import (
	"slices"

	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
)

const (
	narrow     = limits.Bool | limits.Uint8 | limits.Int8 | limits.Int16
	integral   = narrow | limits.Int32 | limits.Int64
	anyComplex = limits.Complex32 | limits.Complex64 | limits.Complex128
	// Pointwise is an argument that Python adds to a call of an op with PyTorch's tag of that name.
	Pointwise = "pointwise"
)

func opPlans(judge judge, call limits.Call) []Plan {
	failures := judge.failures(call)
	switch {
	case len(failures) == 0:
		return nil
	case !slices.ContainsFunc(failures, func(f findings.Finding) bool { return f.Kind != findings.MemoryFormat }):
		return []Plan{{Way: Strides}}
	}
	for _, failure := range failures {
		answers := func(rule limits.Rule) bool { return rule.ID == failure.Rule && watchOf(call.Op, rule).sees(call) }
		if !slices.ContainsFunc(judge.rules, answers) {
			return nil
		}
	}
	plans := slices.Concat(widenings(judge, call), inParts(judge, call), unscalings(failures))
	// A folded copy may still have gaps, so folding answers only a limit on shapes.
	if !slices.ContainsFunc(failures, func(f findings.Finding) bool { return f.Kind != findings.Shape }) {
		plans = append(plans, foldings(judge, call)...)
	}
	// The way to the CPU is itself a copy, but one with no cast.
	if isPlainCopy(call) || among(lackingOnCPU, call.Op) {
		return plans
	}
	return append(plans, Plan{Way: Host})
}

func isPlainCopy(call limits.Call) bool {
	return among(copies, call.Op) && dtypesOf(call, "self") == dtypesOf(call, "src")
}

// operands name the arguments that hold tensors, but for those whose dtype has a meaning of its own.
func operands(call limits.Call) (names []string) {
	for _, argument := range call.Arguments {
		if len(argument.Tensors) > 0 && !slices.Contains(selectors, argument.Name) {
			names = append(names, argument.Name)
		}
	}
	return names
}

func tensorArguments(call limits.Call) (names []string) {
	for _, argument := range call.Arguments {
		if len(argument.Tensors) > 0 {
			names = append(names, argument.Name)
		}
	}
	return names
}

// Integer arithmetic wraps round, so the low bits of a wide result are the narrow result.
func widenings(judge judge, call limits.Call) []Plan {
	if among(boundToDType, call.Op) || among(copies, call.Op) {
		return nil
	}
	toFloat := limits.Halves
	switch {
	case among(integersBecomeFloats, call.Op):
		toFloat |= integral
	case among(movers, call.Op) && !call.Get("reduce").Given && call.Get("accumulate").Integer() == 0, among(orderings, call.Op):
		toFloat |= narrow
	}
	values, all := operands(call), tensorArguments(call)
	for _, plan := range []Plan{
		{Operands: values, Narrower: narrow, Wider: limits.Int32},
		{Operands: values, Narrower: narrow | limits.Int32, Wider: limits.Int64},
		{Operands: all, Narrower: limits.Int32, Wider: limits.Int64},
		{Operands: values, Narrower: toFloat, Wider: limits.Float32},
	} {
		if judge.accepts(rewritten(call, plan.Operands, cast(plan.Narrower, plan.Wider))) {
			plan.Way = Widen
			return []Plan{plan}
		}
	}
	return nil
}

func inParts(judge judge, call limits.Call) []Plan {
	values := operands(call)
	dtype := dtypesOf(call, values...)
	// A copy of float16 is refused only for its rank, and is then folded in its turn.
	if isPlainCopy(call) && dtype == limits.Complex32 {
		return []Plan{{Way: Parts, Operands: values}}
	}
	part, isComplex := map[limits.DTypes]limits.DTypes{limits.Complex64: limits.Float32, limits.Complex128: limits.Float64}[dtype]
	isLinear := (among(movers, call.Op) || among(sums, call.Op)) && !call.Get("reduce").Given && !call.Get("dtype").Given
	if isComplex && isLinear && judge.accepts(rewritten(call, values, cast(dtype, part))) {
		return []Plan{{Way: Parts, Operands: values}}
	}
	return nil
}

func unscalings(failures []findings.Finding) []Plan {
	if len(failures) == 1 && failures[0].Rule == limits.ScaleIgnored {
		return []Plan{{Way: Unscale}}
	}
	return nil
}

func foldings(judge judge, call limits.Call) []Plan {
	all := tensorArguments(call)
	// A tensor with no dimensions stays so, since that counts in the promotion of dtypes.
	flat := rewritten(call, all, func(t limits.Tensor) limits.Tensor {
		if len(t.Shape) == 0 {
			return t
		}
		return flattened(t)
	})
	isElementwise := call.Get(Pointwise).Given || among(copies, call.Op) || among(untaggedPointwise, call.Op)
	if (isElementwise || among(batched, call.Op)) && judge.accepts(flat) {
		return []Plan{{Way: Fold, Operands: all}}
	}
	return nil
}
