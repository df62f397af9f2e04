package limits

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

var a2, a5, firstGeneration = chip("910B3"), chip("950"), chip("910A")

func chip(name string) chips.Chip {
	found, _ := chips.Find(name)
	return found
}

func TestEveryRuleIsWholeAndHasItsSource(t *testing.T) {
	seen := map[string]bool{}
	for _, table := range dtypeRules {
		for op, rule := range table.rules {
			assert.False(t, seen[op], "%s has two rules", op)
			seen[op] = true
			assert.NotEmpty(t, rule.arguments, op)
			assert.Regexp(t, `^aclnn\w+$`, rule.function, op)
			assert.Regexp(t, `^\w+/\w+$`, rule.folder, op)
			assert.NotZero(t, rule.accepted, op)
			assert.Zero(t, (rule.accepted|rule.alsoOnA5)&^common, op)
			assert.Zero(t, rule.accepted&rule.alsoOnA5, op)
			assert.NotContains(t, cpuFallbacks, stem(op))
		}
	}
	assert.GreaterOrEqual(t, len(seen), 200)
}

func TestARuleCoversEveryFormUnlessOneDiffers(t *testing.T) {
	for _, name := range []string{"lerp.Scalar", "lerp_.Tensor", "lerp.Tensor_out"} {
		assert.NotZero(t, ForOp(a2, name).Refused&Float64, name)
	}
	assert.Zero(t, ForOp(a2, "max").Refused&Int32)
	assert.NotZero(t, ForOp(a2, "max.dim").Refused&Int32)
	assert.Zero(t, ForOp(a2, "no_such_op"))
	assert.True(t, ForOp(a2, "lgamma_").FallsBack)
}

func TestRoundingAnIntegerIsNeverRefused(t *testing.T) {
	for _, name := range []string{"ceil", "floor", "round_", "trunc.out"} {
		assert.Zero(t, ForOp(a2, name).Refused&(Int8|Int16|Int32|Int64|Uint8), name)
	}
}

func TestRulesDifferByChip(t *testing.T) {
	assert.Zero(t, ForOp(a5, "max.dim").Refused&Int32)
	assert.Equal(t, BFloat16, ForOp(firstGeneration, "mm").Refused)
	assert.Equal(t, ForOp(a2, "mm"), ForOp(chip("910_9391"), "mm"))
	assert.Zero(t, ForTensors(a2))
	assert.Equal(t, BFloat16, ForTensors(chip("310P3")).RefusedCasts)
}

func TestCollectives(t *testing.T) {
	for _, c := range []struct {
		chip                  chips.Chip
		collective, reduction string
		dtype                 DTypes
		refusal               string
	}{
		{a2, "all_reduce", "SUM", BFloat16, ""},
		{a2, "all_reduce", "AVG", Float16, ""},
		{a2, "all_reduce", "SUM", Bool, ""},
		{a2, "broadcast", "", Float64, ""},
		{a5, "all_reduce", "SUM", Float64, ""},
		{a2, "all_reduce", "SUM", Float64, "HCCL all_reduce: Unsupported data type at::kDouble"},
		{a2, "reduce_scatter", "SUM", Uint8, "Unsupported data type at::kByte"},
		{a2, "reduce", "PRODUCT", BFloat16, "at::kBFloat16 for ReduceOp.PRODUCT"},
		{a2, "all_gather", "", Complex64, "Unsupported data type for HCCL process group"},
		{firstGeneration, "all_reduce", "MAX", Int16, "at::kShort"},
		{firstGeneration, "broadcast", "", BFloat16, "at::kBFloat16"},
	} {
		refused := ForCollective(c.chip, c.collective, c.reduction)&c.dtype != 0
		require.Equal(t, c.refusal != "", refused, c)
		if refused {
			finding, err := Explain(c.chip, Case{Kind: findings.Collective, Op: c.collective, Detail: c.reduction, DType: c.dtype})
			require.NoError(t, err)
			assert.Contains(t, finding.Message, c.refusal)
		}
	}
}

func TestAnUnknownKindIsAnError(t *testing.T) {
	_, err := Explain(a2, Case{Kind: "unknown"})
	assert.ErrorContains(t, err, `"unknown"`)
}

func TestRotaryLimits(t *testing.T) {
	for _, c := range []struct {
		x, table     []int64
		mode, breach string
	}{
		{[]int64{2, 8, 4096, 894}, []int64{1, 1, 4096, 894}, "half", ""},
		{[]int64{4096, 999, 999, 64}, []int64{4096, 1, 1, 64}, "half", ""},
		{[]int64{5000, 8, 64}, []int64{5000, 1, 64}, "interleave", ""},
		{[]int64{2, 8, 16, 896}, []int64{1, 1, 16, 896}, "half", "below 896"},
		{[]int64{1000, 8, 16, 64}, []int64{1, 1, 16, 64}, "half", "below 1000"},
		{[]int64{1000, 1000, 2, 64}, []int64{1000, 1000, 2, 64}, "half", "below 1000"},
		{[]int64{40, 25, 16, 64}, []int64{16, 64}, "interleave", "B * N"},
		{[]int64{16, 64}, []int64{16, 64}, "half", "3 or 4 dimensions"},
	} {
		call := FusedCall{Shapes: map[string][]int64{"input": c.x, "r1": c.table}, Texts: map[string]string{"rotary_mode": c.mode}}
		breach := FusedBreach(a2, "npu_rotary_mul", call)
		assert.Equal(t, c.breach == "", breach == "", c)
		assert.Contains(t, breach, c.breach)
		assert.Empty(t, FusedBreach(a5, "npu_rotary_mul", call))
	}
}

func TestAttentionFindsItsHeadSizeInEachLayout(t *testing.T) {
	for layout, query := range map[string][]int64{"BSH": {1, 4, 1600}, "bnsd": {1, 2, 4, 800}, "TND": {4, 2, 800}} {
		call := FusedCall{
			Shapes: map[string][]int64{"query": query}, Numbers: map[string]int64{"head_num": 2},
			Texts: map[string]string{"input_layout": layout},
		}
		assert.Contains(t, FusedBreach(a2, "npu_fusion_attention", call), "at most 768, but is 800", layout)
	}
}

func TestNoCallMakesAFusedRulePanic(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for op, rule := range fusedRules {
		for range 200 {
			call := FusedCall{map[string][]int64{}, nil, map[string]int64{}, map[string]string{}}
			for _, name := range rule.arguments {
				for range random.IntN(6) {
					call.Shapes[name] = append(call.Shapes[name], random.Int64N(3))
				}
				call.Numbers[name] = random.Int64N(3) - 1
				call.Texts[name] = "BNSDH"[random.IntN(6):]
			}
			require.NotPanics(t, func() { FusedBreach(a2, op, call) })
		}
	}
}
