// Package workarounds decides how a call that a card refuses is made with calls that it accepts.
// It has no list of what is refused: it rewrites a call in each way that keeps CUDA's result, and
// puts the rewritten call to the rules of package limits. Python carries the choice out.
package workarounds

import (
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
)

// Way is a kind of workaround. The values appear in reports, so they are fixed.
type Way string

// The ways.
const (
	Widen      Way = "widen"
	Parts      Way = "parts"
	Fold       Way = "fold"
	Host       Way = "cpu"
	Strides    Way = "strides"
	Unscale    Way = "unscale"
	Plain      Way = "plain_attention"
	Bytes      Way = "bytes"
	Gather     Way = "gather"
	Contiguous Way = "contiguous"
)

var ways = map[Way]struct {
	how string
	// advice is for a line that runs often. It is empty where the way costs a copy or two.
	advice string
}{
	Widen: {"on the card in a wider dtype", ""},
	Parts: {"on the card, for the real and the imaginary part in turn", ""},
	Fold:  {"on the card in fewer dimensions", ""},
	Host:  {"on the CPU, for which the host waits", "give the op tensors that the card takes"},
	Strides: {
		"by a copy into a tensor with those strides",
		"leave channels_last out, since it speeds nothing up on a card",
	},
	Unscale:    {"with the gradients unscaled first, or left out after an overflow, for which the host waits", ""},
	Plain:      {"on the card by separate ops, which keep the attention scores in memory", "keep within that limit, so that the card may fuse them"},
	Bytes:      {"with the tensors sent as bytes", ""},
	Contiguous: {"through contiguous copies", ""},
	Gather: {
		"by gathering the ranks' tensors and reducing them on each card",
		"sum in float32 or int32, which needs less traffic and memory",
	},
}

// Plan is one way to make one call.
type Plan struct {
	Way Way `json:"way"`
	// Operands name the arguments whose tensors the way rewrites.
	Operands []string `json:"operands"`
	// For Widen, each operand of a Narrower dtype is cast to the Wider one.
	Narrower limits.DTypes `json:"narrower"`
	Wider    limits.DTypes `json:"wider"`
	// Findings are what to note once the plan has been carried out.
	Findings []findings.Finding `json:"findings"`
}

// Choose lists the plans for a call, from the best. It is empty if the card takes the call, or if no
// workaround answers all that it breaks.
func Choose(target chips.Target, call limits.Call) []Plan {
	judge := judge{target, limits.For(target.Chip, call.Op)}
	var plans []Plan
	switch call.Op.Namespace {
	case limits.Aten:
		plans = opPlans(judge, call)
	case limits.HCCL:
		call = asOnEveryRank(call)
		plans = collectivePlans(judge, call)
	}
	return withFindings(plans, judge.failures(call))
}

func withFindings(plans []Plan, failures []findings.Finding) []Plan {
	for i, plan := range plans {
		for _, failure := range failures {
			plans[i].Findings = append(plans[i].Findings, plan.Way.used(failure))
		}
	}
	return plans
}

// Mark names in a call's failures the workaround that answers them, if there is one.
func Mark(target chips.Target, call limits.Call, found []findings.Finding) {
	if slices.ContainsFunc(found, fails) {
		mark(Choose(target, call), found)
	}
}

func mark(plans []Plan, found []findings.Finding) {
	for i, finding := range found {
		if len(plans) > 0 && fails(finding) {
			found[i].Workaround = string(plans[0].Way)
		}
	}
}

// Offer adds its workaround to the remedy of each marked failure. If the workarounds are on, the
// call has passed them by, and the mark goes.
func Offer(found []findings.Finding, areOn bool) {
	for i, finding := range found {
		switch {
		case finding.Workaround == "" || !fails(finding):
		case areOn:
			found[i].Workaround = ""
		default:
			found[i].Remedy += " Or change nothing, and run with --workarounds or TORCH_NPU_GO_WORKAROUNDS=1: " +
				"the call is then made " + ways[Way(finding.Workaround)].how + "."
		}
	}
}

// Describe is the end of a sentence, for a call that is yet to be made.
func (w Way) Describe() string { return "a workaround makes the call " + ways[w].how + "." }

func (w Way) used(failure findings.Finding) findings.Finding {
	failure.Effect, failure.Workaround = findings.WorkedAround, string(w)
	failure.Remedy = "The call was made " + ways[w].how + ". You need do nothing."
	if advice := ways[w].advice; advice != "" {
		failure.Remedy += " But if this line runs often, " + advice + "."
	}
	return failure
}

// fails reports whether a finding is one that a workaround may answer.
func fails(finding findings.Finding) bool {
	return finding.Effect == findings.Fails || finding.Rule == limits.ScaleIgnored
}

// judge holds the rules of one op.
type judge struct {
	target chips.Target
	rules  []limits.Rule
}

func (j judge) failures(call limits.Call) []findings.Finding {
	found := limits.Judge(j.rules, j.target, call).Findings
	return slices.DeleteFunc(found, func(f findings.Finding) bool { return !fails(f) })
}

func (j judge) accepts(call limits.Call) bool { return len(j.failures(call)) == 0 }

// rewritten returns the call with some arguments' tensors changed.
func rewritten(call limits.Call, names []string, change func(limits.Tensor) limits.Tensor) limits.Call {
	call.Arguments = slices.Clone(call.Arguments)
	for i, argument := range call.Arguments {
		if slices.Contains(names, argument.Name) {
			call.Arguments[i].Tensors = make([]limits.Tensor, len(argument.Tensors))
			for k, tensor := range argument.Tensors {
				call.Arguments[i].Tensors[k] = change(tensor)
			}
		}
	}
	return call
}

func cast(from, to limits.DTypes) func(limits.Tensor) limits.Tensor {
	return func(t limits.Tensor) limits.Tensor {
		if t.DType&from != 0 {
			t.DType = to
		}
		return t
	}
}

func flattened(t limits.Tensor) limits.Tensor {
	count := int64(1)
	for _, size := range t.Shape {
		count *= size
	}
	t.Shape, t.Strides = []int64{count}, []int64{1}
	return t
}

func dtypesOf(call limits.Call, names ...string) (dtypes limits.DTypes) {
	for _, name := range names {
		for _, tensor := range call.Get(name).Tensors {
			dtypes |= tensor.DType
		}
	}
	return dtypes
}
