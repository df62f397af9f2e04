package limits

import (
	"fmt"
	"slices"

	"torchnpugo/npucore/chips"
)

// FusedCall holds, by name, the arguments that FusedArguments asks for. They have
// passed the op's own checks, but nothing here relies on that to stay in bounds.
type FusedCall struct {
	Shapes  map[string][]int64 `json:"shapes"`
	DTypes  map[string]string  `json:"dtypes"`  // such as "torch.float64"
	Numbers map[string]int64   `json:"numbers"` // for a list of tensors, its length
	Texts   map[string]string  `json:"texts"`
}

// The source of each is the op's page in docs/zh/custom_APIs/torch_npu of
// Ascend/op-plugin, which gives these figures for A2 and A3.
var fusedRules = map[string]struct {
	arguments []string // the first is the main input
	breach    func(FusedCall) string
}{
	"npu_rotary_mul":                  {[]string{"input", "r1", "rotary_mode"}, rotaryBreach},
	"npu_fusion_attention":            {[]string{"query", "key", "head_num", "input_layout"}, trainingAttentionBreach},
	"npu_fused_infer_attention_score": {[]string{"query", "num_heads", "input_layout"}, inferenceAttentionBreach},
	"npu_grouped_matmul":              {[]string{"x", "weight"}, groupedMatmulBreach},
	"npu_swiglu":                      {[]string{"input"}, emptyBreach("input")},
	"npu_add_rms_norm":                {[]string{"x1"}, emptyBreach("x1")},
	"npu_rms_norm":                    {[]string{"input"}, func(FusedCall) string { return "" }},
}

// FusedArguments names the arguments on which the limits of a fused op depend.
func FusedArguments(op string) []string { return slices.Clone(fusedRules[op].arguments) }

// FusedBreach describes the first limit that a call is past, and is empty if there is none.
func FusedBreach(chip chips.Chip, op string, call FusedCall) string {
	rule, found := fusedRules[op]
	breach := ""
	switch {
	case !found:
	case call.DTypes[rule.arguments[0]] == "torch.float64":
		breach = fmt.Sprintf("%s is not implemented for %s; cast it to float16, bfloat16 or float32", rule.arguments[0], Float64)
	case chip.Family == chips.A2 || chip.Family == chips.A3:
		breach = rule.breach(call)
	}
	if breach == "" {
		return ""
	}
	return fmt.Sprintf("%s on %s: %s.", op, chip.Name, breach)
}

func rotaryBreach(call FusedCall) string {
	const headSizes, batchesOrHeads = 896, 1000
	x, table := call.Shapes["input"], call.Shapes["r1"]
	if len(x) != 3 && len(x) != 4 {
		return fmt.Sprintf("the input must have 3 or 4 dimensions, but its shape is %v", x)
	}
	if headSize := x[len(x)-1]; headSize >= headSizes {
		return fmt.Sprintf("the head size D must be below %d, but is %d", headSizes, headSize)
	}
	// The layout is not given. But the table spans the sequence, so what it is
	// broadcast over is B or N; and only one of B, N and S may be long.
	broadcast, long := int64(1), 0
	for i, size := range x[:len(x)-1] {
		inTable := i + len(table) - len(x)
		isBroadcast := inTable < 0 || table[inTable] == 1
		if isBroadcast {
			broadcast *= size
		}
		if size >= batchesOrHeads {
			long++
		}
		if size >= batchesOrHeads && (isBroadcast || long > 1) {
			return fmt.Sprintf("the batch size B and head count N must be below %d, but the input's shape is %v", batchesOrHeads, x)
		}
	}
	if call.Texts["rotary_mode"] == "interleave" && broadcast >= batchesOrHeads {
		return fmt.Sprintf("in interleave mode B * N must be below %d, but is %d", batchesOrHeads, broadcast)
	}
	return ""
}

func trainingAttentionBreach(call FusedCall) string {
	layout, heads := call.Texts["input_layout"], call.Numbers["head_num"]
	query, key := call.Shapes["query"], call.Shapes["key"]
	return firstExcess(
		bound{"the head size D", headSize(query, layout, heads), 768},
		bound{"the head count N", heads, 256},
		bound{"the sequence length", max(sizeOf(query, layout, 'S'), sizeOf(key, layout, 'S'), sizeOf(query, layout, 'T')), 1 << 20},
	)
}

func inferenceAttentionBreach(call FusedCall) string {
	size := headSize(call.Shapes["query"], call.Texts["input_layout"], call.Numbers["num_heads"])
	return firstExcess(bound{"the head size D", size, 512})
}

func groupedMatmulBreach(call FusedCall) string {
	return firstExcess(bound{"the length of a list of tensors", max(call.Numbers["x"], call.Numbers["weight"]), 128})
}

func emptyBreach(argument string) func(FusedCall) string {
	return func(call FusedCall) string {
		if slices.Contains(call.Shapes[argument], 0) {
			return fmt.Sprintf("%s must not be empty, but its shape is %v", argument, call.Shapes[argument])
		}
		return ""
	}
}

type bound struct {
	what        string
	value, most int64
}

func firstExcess(bounds ...bound) string {
	for _, b := range bounds {
		if b.value > b.most {
			return fmt.Sprintf("%s must be at most %d, but is %d", b.what, b.most, b.value)
		}
	}
	return ""
}

// A layout has one letter for each dimension, and H stands for all the heads together.
func headSize(shape []int64, layout string, heads int64) int64 {
	return max(sizeOf(shape, layout, 'D'), sizeOf(shape, layout, 'H')/max(heads, 1))
}

func sizeOf(shape []int64, layout string, letter byte) int64 {
	for i := range min(len(shape), len(layout)) {
		if layout[i]&^0x20 == letter { // in either case
			return shape[i]
		}
	}
	return 0
}
