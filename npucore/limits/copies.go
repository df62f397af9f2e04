package limits

import (
	"fmt"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// torch_npu/csrc/aten/ops/op_api/CopyKernelOpApi.cpp hands a copy to aclnnInplaceCopy as it is. Only
// the kernels for chips that compile at run time merge dimensions first.
const (
	copySource  = "conversion/view_copy in " + opsMath
	copyMaxRank = 8
)

func copyOps() map[string][]string { return map[string][]string{"copy_": {"self", "src"}} }

func copyRules(chip chips.Chip, op Op) []Rule {
	switch {
	case op.Name != "copy_" || !onAll.hold(chip):
		return nil
	case chip.Family == chips.A5:
		return []Rule{copyRank, copyOfComplex32}
	}
	return []Rule{copyRank, copyOfComplex32, castOfFloat8}
}

// copiedByKernel gives the tensors that aclnnInplaceCopy would be handed. Between the host and a card
// it only closes or opens gaps, and the host casts. A plain copy between two cards needs no kernel.
func copiedByKernel(call Call) []Tensor {
	to, from := call.Get("self").Tensor(), call.Get("src").Tensor()
	switch {
	case to.isEmpty() || from.isEmpty():
	case to.OnCard && from.OnCard && (to.Card == from.Card || to.DType != from.DType || !to.isContiguous() || !from.isContiguous()):
		return []Tensor{to, from}
	case to.OnCard && !to.isContiguous():
		return []Tensor{to}
	case from.OnCard && !from.isContiguous():
		return []Tensor{from}
	}
	return nil
}

func copyBreach(complaint func(Tensor) string) func(chips.Target, Call) string {
	return func(target chips.Target, call Call) string {
		for _, tensor := range copiedByKernel(call) {
			if words := complaint(tensor); words != "" && !target.JIT {
				return aclnnError(call.Op, "aclnnInplaceCopy", target, words, copySource)
			}
		}
		return ""
	}
}

var copyRank = Rule{
	ID: "rank/copy", Kind: findings.Shape, Source: copySource, Ranks: ranksAbove(copyMaxRank), remedy: fewerDimensions,
	Trial: Trial{Breaks: "t(*[2] * 9).transpose(0, 8).contiguous()", Keeps: "t(*[2] * 8).transpose(0, 7).contiguous()"},
	breach: copyBreach(func(tensor Tensor) string {
		if len(tensor.Shape) <= copyMaxRank {
			return ""
		}
		return tooManyDimensions("self", copyMaxRank)
	}),
}

var copyOfComplex32 = Rule{
	ID: "dtype/copy", Kind: findings.DType, Source: copySource, Suspects: suspecting(Complex32, "self", "src"),
	remedy: "Use complex64.",
	Trial:  Trial{Breaks: "t(2, dtype=complex64).to(complex32)", Keeps: "t(2, dtype=complex64).to(complex128)"},
	breach: copyBreach(func(tensor Tensor) string {
		if tensor.DType != Complex32 {
			return ""
		}
		return notImplemented("self", Complex32, 0)
	}),
}

// The copy takes float8, but its cast has no kernel for it. Ascend/pytorch issue 100 shows the error.
var castOfFloat8 = Rule{
	ID: "dtype/cast", Kind: findings.DType, Source: "math/cast in " + opsMath, Suspects: suspecting(float8s, "self", "src"),
	remedy: "Cast on the CPU, or keep the tensor in 16 bits.",
	Trial:  Trial{Breaks: "t(2).to(float8_e4m3fn)", Keeps: "t(2).to(float16)"},
	breach: func(target chips.Target, call Call) string {
		to, from := call.Get("self").Tensor(), call.Get("src").Tensor()
		if !to.OnCard || !from.OnCard || to.isEmpty() || to.DType == from.DType || (to.DType|from.DType)&float8s == 0 {
			return ""
		}
		return fmt.Sprintf("copy: call aclnnInplaceCopy failed, error code is 561103. %s cannot cast %s to %s.", target.Name, from.DType, to.DType)
	},
}
