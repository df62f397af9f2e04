package limits

import (
	"fmt"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// Tensors is what a chip refuses when a tensor is made or cast. Every chip also
// turns a cast to float64 into one to float32, and refuses channels_last.
type Tensors struct {
	// While JIT compilation is on, which it is by default before the 910B1:
	// torch_npu/csrc/aten/common/TensorFactories.cpp.
	RefusedNew DTypes
	// The lists for these chips in math/cast of hicann/ops-math, and in each op's folder.
	RefusedCasts DTypes
}

// ForTensors looks the chip up.
func ForTensors(chip chips.Chip) Tensors {
	if chip.BF16() {
		return Tensors{}
	}
	return Tensors{RefusedNew: Complex32 | complexes, RefusedCasts: BFloat16}
}

// From ToKernelNpu.cpp, TensorProperties.cpp and TensorFactories.cpp in torch_npu/csrc/aten/common.
const downcastMessage = "Device do not support double dtype now, dtype cast replace with float."

var memoryFormatMessages = map[string]string{
	"to":         "Only contiguous_format or preserve_format is supported.",
	"contiguous": "NPU contiguous operator only supported contiguous memory format.",
	"empty":      "Only c10::MemoryFormat::Contiguous is supported for creating a npu tensor.",
}

func explainMemoryFormat(c Case) findings.Finding {
	return findings.New(findings.MemoryFormat, fmt.Sprintf("%s with channels_last: %s", c.Op, memoryFormatMessages[c.Op]))
}

func explainComplex(chip chips.Chip, c Case) findings.Finding {
	return findings.New(findings.Complex, fmt.Sprintf(
		"Current settings do not support Complex dtype (%s on %s).", c.DType, chip.Name))
}

func explainBFloat16(chip chips.Chip, c Case) findings.Finding {
	return findings.New(findings.BFloat16, fmt.Sprintf(
		"%s: Tensor %s not implemented for %s, which %s lacks.", stem(c.Op), c.Detail, BFloat16, chip.Name))
}
