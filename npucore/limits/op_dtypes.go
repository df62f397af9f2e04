package limits

import (
	"fmt"
	"slices"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// Reports have always named these forms apart from their stems.
var formsWithOwnID = []string{"max.dim", "max.dim_max", "min.dim", "min.dim_min", "xlogy.Tensor"}

func dtypeRules(chip chips.Chip, op Op) []Rule {
	refusing := slices.DeleteFunc(factsOf(chip, op, alone, together), func(f fact) bool { return f.refused == 0 })
	if len(refusing) == 0 {
		return nil
	}
	name, onTrial := op.Stem(), factsOfAnyForm(chip, op, alone, together)
	if form := op.Name + "." + op.Overload; slices.Contains(formsWithOwnID, form) {
		narrowest := slices.MaxFunc(refusing, func(a, b fact) int { return len(a.forms) - len(b.forms) })
		name, onTrial = form, []fact{narrowest}
	}
	suspects := map[string]Values{}
	for _, f := range refusing {
		suspects[strings.Fields(f.arguments)[0]] |= Values(f.refused)
	}
	return []Rule{{
		ID: "dtype/" + name, Kind: findings.DType, Source: refusing[0].source(), Suspects: suspects,
		Trial: dtypeTrial(chip, onTrial),
		breach: breachOf(refusing, func(f fact, call Call) string {
			if dtype := f.refusedIn(call); dtype != 0 {
				argument := strings.Fields(f.arguments)[0]
				return notImplemented(argument, dtype, Accepted(chip, op, argument))
			}
			return ""
		}),
	}}
}

func (f fact) refusedIn(call Call) DTypes {
	var held DTypes
	for name := range strings.FieldsSeq(f.arguments) {
		tensors := f.tensors(call, name)
		if len(tensors) == 0 {
			return 0
		}
		for _, tensor := range tensors {
			held |= tensor.DType
		}
	}
	if f.kind == together && (held != held.first() || call.Get("dtype").Given) {
		return 0
	}
	return (held & f.refused).first()
}

func notImplemented(argument string, dtype, accepted DTypes) string {
	if accepted == 0 {
		return fmt.Sprintf("Tensor %s not implemented for %s.", argument, dtype)
	}
	return fmt.Sprintf("Tensor %s not implemented for %s, should be in dtype support list [%s].", argument, dtype, accepted)
}

// linearRules gives npu_linear the dtypes of mm.
func linearRules(chip chips.Chip) []Rule {
	rules := dtypeRules(chip, Op{Aten, "mm", ""})
	for i, mm := range rules {
		rules[i].ID = "dtype/npu_linear"
		rules[i].Suspects = map[string]Values{"input": mm.Suspects["self"], "weight": mm.Suspects["mat2"]}
		rules[i].Trial = Trial{Breaks: "x = t(2, 2, dtype=float64); torch_npu.npu_linear(x, x)", Keeps: "torch_npu.npu_linear(t(2, 2), t(2, 2))"}
		rules[i].breach = func(target chips.Target, call Call) string {
			input, weight := call.Get("input"), call.Get("weight")
			input.Name, weight.Name = "self", "mat2"
			return mm.breach(target, Call{Op: call.Op, Arguments: []Argument{input, weight}})
		}
	}
	return rules
}
