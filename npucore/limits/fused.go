package limits

import (
	"fmt"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// The source of each is the op's page in docs/zh/custom_APIs/torch_npu of Ascend/op-plugin.
// None lists float64 for its main input. The pages give the other figures for A2 and A3.
var fusedOps = map[string]struct {
	arguments string // that the rules read, the main input first
	shapes    func(Call) string
}{
	"npu_add_rms_norm":                {"x1", emptyBreach("x1")},
	"npu_cross_entropy_loss":          {"input", nil},
	"npu_fast_gelu":                   {"input", nil},
	"npu_fused_infer_attention_score": {"query num_heads input_layout", inferenceAttentionBreach},
	"npu_fusion_attention":            {"query key head_num input_layout", trainingAttentionBreach},
	"npu_gelu":                        {"input", nil},
	"npu_grouped_matmul":              {"x weight", groupedMatmulBreach},
	"npu_incre_flash_attention":       {"query", nil},
	"npu_moe_init_routing_v2":         {"x", nil},
	"npu_prompt_flash_attention":      {"query", nil},
	"npu_rms_norm":                    {"input", nil},
	"npu_rotary_mul":                  {"input r1 rotary_mode", rotaryBreach},
	"npu_scaled_masked_softmax":       {"x", nil},
	"npu_swiglu":                      {"input", emptyBreach("input")},
}

func fusedOpsWithRules() map[string][]string {
	named := map[string][]string{"npu_linear": {"input", "weight"}}
	for name, row := range fusedOps {
		named[name] = strings.Fields(row.arguments)
	}
	return named
}

func fusedRules(chip chips.Chip, op Op) []Rule {
	if op.Name == "npu_linear" { // op-plugin hands both to mm's function
		row := nnOps["mm"]
		row.arguments = "input weight"
		return row.on(chip, op.Name, opsNN)
	}
	row, found := fusedOps[op.Name]
	if !found {
		return nil
	}
	input, source := strings.Fields(row.arguments)[0], "the page of "+op.Name+" in Ascend/op-plugin"
	worded := func(breach string) string {
		if breach == "" {
			return ""
		}
		return fmt.Sprintf("%s on %s: %s.", op.Name, chip.Name, breach)
	}
	rules := []Rule{{
		ID: "dtype/" + op.Name, Kind: findings.DType, Source: source, Suspects: suspecting(Float64, input),
		remedy: "Cast it to float16, bfloat16 or float32.",
		breach: func(_ chips.Target, call Call) string {
			if call.Get(input).holding(Float64) == 0 {
				return ""
			}
			return worded(fmt.Sprintf("%s is not implemented for %s", input, Float64))
		},
	}}
	if row.shapes != nil && (chip.Family == chips.A2 || chip.Family == chips.A3) {
		rules = append(rules, Rule{
			ID: "shape/" + op.Name, Kind: findings.Shape, Source: source,
			breach: func(_ chips.Target, call Call) string { return worded(row.shapes(call)) },
		})
	}
	return rules
}

func rotaryBreach(call Call) string {
	const headSizes, batchesOrHeads = 896, 1000
	x, table := call.Get("input").Tensor().Shape, call.Get("r1").Tensor().Shape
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
	if call.Get("rotary_mode").Text == "interleave" && broadcast >= batchesOrHeads {
		return fmt.Sprintf("in interleave mode B * N must be below %d, but is %d", batchesOrHeads, broadcast)
	}
	return ""
}

func trainingAttentionBreach(call Call) string {
	layout, heads := call.Get("input_layout").Text, call.Get("head_num").Integer()
	query, key := call.Get("query").Tensor().Shape, call.Get("key").Tensor().Shape
	return firstExcess(
		bound{"the head size D", headSize(query, layout, heads), 768},
		bound{"the head count N", heads, 256},
		bound{"the sequence length", max(sizeOf(query, layout, 'S'), sizeOf(key, layout, 'S'), sizeOf(query, layout, 'T')), 1 << 20},
	)
}

func inferenceAttentionBreach(call Call) string {
	size := headSize(call.Get("query").Tensor().Shape, call.Get("input_layout").Text, call.Get("num_heads").Integer())
	return firstExcess(bound{"the head size D", size, 512})
}

func groupedMatmulBreach(call Call) string {
	return firstExcess(bound{"the length of a list of tensors", int64(max(len(call.Get("x").Tensors), len(call.Get("weight").Tensors))), 128})
}

func emptyBreach(argument string) func(Call) string {
	return func(call Call) string {
		if tensor := call.Get(argument).Tensor(); tensor.isEmpty() {
			return fmt.Sprintf("%s must not be empty, but its shape is %v", argument, tensor.Shape)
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
