package limits

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// limitsBroken names the limits of a fused op that a call breaks.
func limitsBroken(on chips.Chip, name string, arguments ...Argument) (broken []string) {
	op := ParseOp(Fused + name)
	for _, finding := range Judge(For(on, op), chips.Target{Chip: on}, Call{op, arguments}).Findings {
		broken = append(broken, finding.Rule[len("fused/"+name+"/"):])
	}
	return broken
}

func halves(name string, shape []int64) Argument { return tensor(name, Float16, shape...) }

func layoutOf(layout string) Argument { return Argument{Name: "input_layout", Text: layout} }

func TestRotaryLimits(t *testing.T) {
	type s = []int64
	for _, c := range []struct {
		x, table s
		mode     string
		broken   []string
	}{
		{s{2, 8, 4096, 894}, s{1, 1, 4096, 894}, "half", nil},
		{s{4096, 1000, 8, 64}, s{4096, 1, 1, 64}, "half", nil},     // Megatron's SBND
		{s{8, 32, 16, 128}, s{8, 1, 16, 128}, "half", nil},         // transformers, with positions for each entry
		{s{64, 32, 1, 128}, s{1, 1, 1, 128}, "half", nil},          // decoding
		{s{1, 5000, 16, 80}, s{1, 5000, 1, 80}, "half", nil},       // a vision tower
		{s{2, 2, 4096, 40}, s{1, 1, 4096, 40}, "half", nil},        // unaligned, with work for every core
		{s{5000, 1, 64, 64}, s{5000, 1, 1, 64}, "interleave", nil}, // vllm-ascend
		{s{5000, 8, 64}, s{5000, 1, 64}, "interleave", nil},
		{s{8, 32, 16, 128}, s{1, 1, 16, 128}, "half", []string{"short_sequence_in_bnsd"}},
		{s{8, 32, 4096, 40}, s{1, 1, 4096, 40}, "half", []string{"unaligned_head_in_bnsd"}},
		{s{2, 8, 16, 896}, s{1, 1, 16, 896}, "half", []string{"head_size"}},
		{s{2, 8, 16, 64}, s{1, 8, 16, 64}, "half", []string{"table_layout"}},
		{s{2, 16, 8, 64}, s{2, 16, 1, 64}, "interleave", []string{"interleaved_table"}},
		{s{40, 25, 16, 64}, s{16, 64}, "interleave", []string{"table_rank", "interleaved_rows"}},
		{s{16, 64}, s{16, 64}, "half", []string{"rank"}},
	} {
		arguments := []Argument{halves("input", c.x), halves("r1", c.table), halves("r2", c.table), {Name: "rotary_mode", Text: c.mode}}
		assert.Equal(t, c.broken, limitsBroken(a2, "npu_rotary_mul", arguments...), c)
		assert.Empty(t, limitsBroken(a5, "npu_rotary_mul", arguments...))
	}
}

func TestAttentionFindsItsSizesInEachLayout(t *testing.T) {
	for layout, shapes := range map[string][3][]int64{
		"BSH":       {{3, 5, 64}, {3, 7, 32}, {3, 7, 16}},
		"SBH":       {{5, 3, 64}, {7, 3, 32}, {7, 3, 16}},
		"bnsd":      {{3, 4, 5, 16}, {3, 2, 7, 16}, {3, 2, 7, 8}},
		"BSND_NBSD": {{3, 5, 4, 16}, {3, 7, 2, 16}, {3, 7, 2, 8}},
	} {
		a := attentionOf(Call{Arguments: []Argument{
			halves("query", shapes[0]), halves("key", shapes[1]), halves("value", shapes[2]), integer("heads", 4), layoutOf(layout),
		}}, "heads")
		assert.Equal(t, []int64{3, 4, 5, 7, 16, 2, 8}, append(a.scores(), a.size, a.keyHeads, a.valueSize), layout)
	}
}

func TestMasksOfAttentionForTraining(t *testing.T) {
	for _, c := range []struct {
		mask    []int64
		mode    int64
		isTaken bool
	}{
		{[]int64{5, 7}, 0, true}, {[]int64{1, 1, 5, 7}, 1, true}, {[]int64{3, 1, 5, 7}, 0, true}, {[]int64{3, 4, 5, 7}, 0, true},
		{[]int64{2048, 2048}, 3, true},
		{[]int64{1, 7}, 0, false}, {[]int64{3, 1, 1, 7}, 0, false}, {[]int64{1, 4, 5, 7}, 0, false}, {[]int64{1, 1, 2048, 2048}, 3, false},
	} {
		key := []int64{3, 7, 4, 16}
		broken := limitsBroken(a2, "npu_fusion_attention", halves("query", []int64{3, 5, 4, 16}), halves("key", key), halves("value", key),
			integer("head_num", 4), layoutOf("BSND"), tensor("atten_mask", Bool, c.mask...), integer("sparse_mode", c.mode))
		assert.Equal(t, c.isTaken, broken == nil, c)
	}
}

func TestVLLMsPagedAttentionIsRefusedOnlyWithHeadsOf512(t *testing.T) {
	for size, broken := range map[int64][]string{64: nil, 80: nil, 128: nil, 256: nil, 512: {"packed_head_size"}} {
		cache := []int64{900, 128, 8 * size}
		assert.Equal(t, broken, limitsBroken(a2, "npu_fused_infer_attention_score",
			halves("query", []int64{300, 32, size}), halves("key", cache), halves("value", cache), integer("num_heads", 32), layoutOf("TND"),
			tensor("atten_mask", Int8, 2048, 2048), integer("sparse_mode", 3), tensor("block_table", Int32, 4, 320), integer("block_size", 128)), size)
	}
}

func TestATransposedOperandOfAGroupedMatmulMayHaveManyRows(t *testing.T) {
	x := Argument{Name: "x", Tensors: []Tensor{{DType: Float16, Shape: []int64{16, 70000}, Strides: []int64{1, 16}, OnCard: true}}}
	assert.Empty(t, limitsBroken(a2, "npu_grouped_matmul", x))
	x.Tensors[0].Strides = []int64{70000, 1}
	assert.Equal(t, []string{"inner_size"}, limitsBroken(a2, "npu_grouped_matmul", x))
}

func TestAFusedOpsDTypeIsFiledAsOne(t *testing.T) {
	for _, name := range []string{"npu::npu_rms_norm", "npu::npu_linear"} {
		op := ParseOp(name)
		found := Judge(For(a2, op), chips.Target{Chip: a2}, Call{op, []Argument{tensor("input", Float64, 2, 2)}}).Findings
		require.Len(t, found, 1)
		assert.Equal(t, []any{findings.DType, name, "dtype/" + op.Name}, []any{found[0].Kind, found[0].Op, found[0].Rule})
	}
}

func TestEachLimitOfAFusedOpHasItsOwnIDOnAChip(t *testing.T) {
	for _, on := range chips.All() {
		seen := map[string]bool{}
		for name := range fusedOps {
			for _, rule := range fusedRules(on, Op{Fused, name, ""}) {
				assert.False(t, seen[rule.ID], rule.ID)
				assert.NotEqual(t, rule.Trial.Breaks, rule.Trial.Keeps, rule.ID)
				seen[rule.ID] = true
			}
		}
	}
}
