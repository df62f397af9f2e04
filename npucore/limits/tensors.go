package limits

import (
	"fmt"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// Values 2 and 3 of c10::MemoryFormat.
const channelsLast Values = 1<<2 | 1<<3

const vendorKernels = "torch_npu/csrc/aten/common/"

func tensorOps() map[string][]string {
	return map[string][]string{
		"_to_copy": {"self", "dtype", "layout", "device", "memory_format"}, "contiguous": {"memory_format"},
		"empty": {"dtype", "memory_format"}, "copy_": {"self", "src", "non_blocking"},
	}
}

// tensorRules are about making, casting and laying out tensors.
func tensorRules(chip chips.Chip, op Op) []Rule {
	var rules []Rule
	switch op.Name {
	case "_to_copy":
		rules = append(rules, downcast, memoryFormatRule("to", "ToKernelNpu.cpp", "Only contiguous_format or preserve_format is supported."))
	case "contiguous":
		rules = append(rules, memoryFormatRule("contiguous", "TensorProperties.cpp", "NPU contiguous operator only supported contiguous memory format."))
	case "empty":
		rules = append(rules, memoryFormatRule("empty", "TensorFactories.cpp", "Only c10::MemoryFormat::Contiguous is supported for creating a npu tensor."))
	}
	if !chip.BF16() {
		switch op.Name {
		case "empty":
			rules = append(rules, noComplex)
		case "copy_":
			rules = append(rules, noCastsOfBFloat16)
		}
	}
	return rules
}

// A cast that names a device or a layout keeps its float64.
var downcast = Rule{
	ID: "float64", Kind: findings.Float64, Source: vendorKernels + "ToKernelNpu.cpp",
	Suspects: suspecting(Float64, "dtype"), Downcasts: true,
	Trial: Trial{
		Breaks: "assert t(2).double().dtype == float64", Keeps: `assert t(2).to("npu", float64).dtype == float64`,
		Warns: "do not support double dtype",
	},
	breach: func(_ chips.Target, call Call) string {
		self := call.Get("self").Tensor()
		if call.Get("dtype").DType() != Float64 || call.Get("layout").Given || call.Get("device").Given ||
			!self.OnCard || self.DType == Float64 {
			return ""
		}
		return "Device do not support double dtype now, dtype cast replace with float."
	},
}

// Each is a call that takes a memory format.
var memoryFormatCalls = map[string]string{
	"to":         "t(2, 3, 4, 5).to(memory_format=torch.%s)",
	"contiguous": "t(2, 3, 4, 5).contiguous(memory_format=torch.%s)",
	"empty":      `torch.empty(2, 3, 4, 5, device="npu", memory_format=torch.%s)`,
}

func memoryFormatRule(method, file, refusal string) Rule {
	return Rule{
		ID: "memory_format/" + method, Kind: findings.MemoryFormat, Source: vendorKernels + file,
		Suspects: suspecting(channelsLast, "memory_format"),
		Trial: Trial{
			Breaks: fmt.Sprintf(memoryFormatCalls[method], "channels_last"), Keeps: fmt.Sprintf(memoryFormatCalls[method], "contiguous_format"),
		},
		breach: func(_ chips.Target, call Call) string {
			if call.Get("memory_format").values()&channelsLast == 0 {
				return ""
			}
			return method + " with channels_last: " + refusal
		},
	}
}

var noComplex = Rule{
	ID: "complex", Kind: findings.Complex, Source: vendorKernels + "TensorFactories.cpp",
	Suspects: suspecting(Complex32|complexes, "dtype"),
	Trial:    Trial{Breaks: `torch.empty(2, dtype=complex64, device="npu")`, Keeps: `torch.empty(2, dtype=float32, device="npu")`},
	breach: func(target chips.Target, call Call) string {
		dtype := call.Get("dtype").DType()
		if !target.JIT || dtype&(Complex32|complexes) == 0 {
			return ""
		}
		return fmt.Sprintf("Current settings do not support Complex dtype (%s on %s).", dtype, target.Name)
	},
}

// A copy that keeps its dtype only moves bytes, and one to the host casts there.
// So does a blocking one from the host: see copy_h2d_baseformat_opapi in torch_npu.
var noCastsOfBFloat16 = Rule{
	ID: "bfloat16/cast", Kind: findings.BFloat16, Source: "math/cast in " + opsMath,
	Suspects: suspecting(BFloat16, "self", "src"),
	Trial:    Trial{Breaks: "t(2).bfloat16()", Keeps: "t(2).half()"},
	breach: func(target chips.Target, call Call) string {
		to, from := call.Get("self").Tensor(), call.Get("src").Tensor()
		switch {
		case !to.OnCard || to.isEmpty() || to.DType == from.DType:
		case !from.OnCard && call.Get("non_blocking").Integer() == 0:
		case to.DType == BFloat16:
			return lacksBFloat16(target, "cast", "out")
		case from.DType == BFloat16 && from.OnCard:
			return lacksBFloat16(target, "cast", "self")
		}
		return ""
	},
}

// InEveryKernel returns the rules for any op that computes on the chip.
func InEveryKernel(chip chips.Chip) []Rule {
	if chip.BF16() {
		return nil
	}
	return []Rule{{
		ID: "bfloat16", Kind: findings.BFloat16, Source: "the lists for these chips in each op's folder in " + opsMath + " and " + opsNN,
		Suspects: suspecting(BFloat16, AnyTensor, "dtype"),
		Trial:    Trial{Breaks: "t(2, dtype=bfloat16).sin()", Keeps: "t(2, dtype=float16).sin()"},
		breach: func(target chips.Target, call Call) string {
			if argument := needsBFloat16(call); argument != "" {
				return lacksBFloat16(target, call.Op.Stem(), argument)
			}
			return ""
		},
	}}
}

func needsBFloat16(call Call) (argument string) {
	tensors, hasWork := 0, false
	for _, a := range call.Arguments {
		if a.holding(BFloat16) != 0 {
			return a.Name
		}
		for _, tensor := range a.Tensors {
			tensors++
			hasWork = hasWork || tensor.OnCard && !tensor.isEmpty()
		}
	}
	// A factory such as arange is handed an empty tensor to fill.
	out := call.Get("out").Tensor()
	if tensors == 1 && out.OnCard && out.DType == BFloat16 || hasWork && call.Get("dtype").DType() == BFloat16 {
		return "out"
	}
	return ""
}

func lacksBFloat16(target chips.Target, op, argument string) string {
	return fmt.Sprintf("%s: Tensor %s not implemented for %s, which %s lacks.", op, argument, BFloat16, target.Name)
}

// Fallback is the rule for an op that has no kernel on any chip.
var Fallback = Rule{
	ID: "cpu_fallback", Kind: findings.CPUFallback, Source: "torch_npu/csrc/aten/VariableFallbackKernel.cpp",
	Trial: Trial{Keeps: "t(2).log()", Warns: "will fall back to run on the CPU"},
	breach: func(_ chips.Target, call Call) string {
		return fmt.Sprintf("The operator '%s' is not currently supported on the NPU backend and will fall back to run on the CPU.", call.Op)
	},
}

// Forbidden is what a finding of Fallback becomes under TORCH_NPU_FALLBACK_CPU_DISABLE.
func Forbidden(fallback findings.Finding) findings.Finding {
	fallback.Effect = findings.Fails
	fallback.Message = fmt.Sprintf("The operator '%s' has no NPU kernel, and TORCH_NPU_FALLBACK_CPU_DISABLE forbids falling back to the CPU.", fallback.Op)
	fallback.Remedy = "Move its tensors to the CPU first, or compose it from ops that have NPU kernels."
	return fallback
}
