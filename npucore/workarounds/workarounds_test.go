package workarounds

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/reduce"
)

func on(name string) chips.Target {
	chip, _ := chips.Find(name)
	return chips.Target{Chip: chip}
}

func tensor(name string, dtype limits.DTypes, rank int) limits.Argument {
	sizes := slices.Repeat([]int64{2}, rank)
	return limits.Argument{Name: name, Given: true, Tensors: []limits.Tensor{{DType: dtype, Shape: sizes, Strides: sizes, OnCard: true}}}
}

func call(op string, arguments ...limits.Argument) limits.Call {
	return limits.Call{Op: limits.ParseOp(op), Arguments: arguments}
}

func waysOf(plans []Plan) (ways []Way) {
	for _, plan := range plans {
		ways = append(ways, plan.Way)
	}
	return ways
}

func TestTheCardIsPreferredWhereItKeepsThePrecision(t *testing.T) {
	pointwise, reduction := limits.Argument{Name: Pointwise, Given: true}, limits.ParseOp("hccl:all_reduce")
	for _, c := range []struct {
		chip string
		call limits.Call
		ways []Way
	}{
		{"910B3", call("aten::tanh", tensor("self", limits.Float32, 1)), nil},
		{"910B3", call("aten::tanh", tensor("self", limits.Float64, 1)), []Way{Host}},
		{"910B3", call("aten::exp", tensor("self", limits.Int16, 1)), []Way{Widen, Host}},
		{"910B3", call("aten::index.Tensor", tensor("self", limits.Complex64, 1), tensor("indices", limits.Int64, 1)), []Way{Parts, Host}},
		{"910B3", call("aten::copy_", tensor("self", limits.Float32, 9), tensor("src", limits.Float32, 9)), []Way{Fold}},
		{"910B3", call("aten::copy_", tensor("self", limits.Complex32, 2), tensor("src", limits.Complex32, 2)), []Way{Parts}},
		{"910B3", call("aten::add.Tensor", tensor("self", limits.Float32, 9), tensor("other", limits.Float32, 9), pointwise), []Way{Fold, Host}},
		{"910B3", call("aten::matmul", tensor("self", limits.Float32, 7), tensor("other", limits.Float32, 2)), []Way{Fold, Host}},
		{"910B3", call("aten::mm", tensor("self", limits.Int64, 2), tensor("mat2", limits.Int64, 2)), nil}, // as on CUDA
		{"910B3", collective(reduction, limits.SingleForm, reduce.Min, limits.Float64, even, 1), []Way{Gather}},
		{"950", collective(reduction, limits.SingleForm, reduce.Min, limits.Float64, even, 1), nil},
		{"910B3", collective(limits.ParseOp("hccl:send"), limits.SingleForm, 0, limits.Float32, even, 2), []Way{Contiguous}},
		{"910B3", collective(limits.ParseOp("hccl:send"), limits.SingleForm, 0, limits.Complex64, even, 1), []Way{Bytes}},
		{"310P3", collective(limits.ParseOp("hccl:send"), limits.SingleForm, 0, limits.Complex64, even, 1), nil}, // it has no send
	} {
		assert.Equal(t, c.ways, waysOf(Choose(on(c.chip), c.call)), "%+v", c)
	}
}

func TestARankWithNothingToMoveChoosesAsItsPeersDo(t *testing.T) {
	nothing := collective(limits.ParseOp("hccl:all_to_all"), limits.SingleForm, 0, limits.Float8E4M3, []int64{0}, 1)
	assert.Equal(t, []Way{Bytes}, waysOf(Choose(on("910B3"), nothing)))
}

func TestAFailureOffersItsWorkaroundOnlyWhileTheyAreOff(t *testing.T) {
	target, refused := on("910B3"), call("aten::tanh", tensor("self", limits.Float64, 1))
	for _, areOn := range []bool{false, true} {
		found := limits.Judge(limits.For(target.Chip, refused.Op), target, refused).Findings
		remedy := found[0].Remedy
		Mark(target, refused, found)
		Offer(found, areOn)
		assert.Equal(t, areOn, found[0].Remedy == remedy && found[0].Workaround == "")
	}
	used := Choose(target, refused)[0].Findings[0]
	assert.Equal(t, findings.WorkedAround, used.Effect)
	assert.Contains(t, used.Remedy, "You need do nothing")
}

func TestAnOrdinaryJobWatchesNoFrequentOp(t *testing.T) {
	const ordinary = limits.Halves | limits.Float32 | limits.Int64 | limits.Int32 | limits.Bool
	step := []string{
		"add", "addmm", "mm", "bmm", "matmul", "mul", "copy_", "cat", "sum", "gelu", "silu", "native_layer_norm", "_softmax", "convolution", "lerp", "sqrt",
		"embedding", "gather", "index_select", "masked_fill", "nll_loss_forward", "nll_loss_backward",
	}
	for _, chip := range []string{"910B3", "910_9392", "950"} {
		for _, watch := range Watches(on(chip)) {
			if op := limits.ParseOp(watch.Op); op.Namespace == limits.Aten && among(step, op) {
				assert.False(t, watch.Always || watch.Mixed != nil || watch.Strided || 0 < watch.Rank && watch.Rank < TallRank, "%+v", watch)
				for _, dtypes := range watch.DTypes {
					assert.Zero(t, dtypes&ordinary, "%s on %s", watch.Op, chip)
				}
			}
		}
	}
}

func TestEachFormOfACollectiveHasOneWatch(t *testing.T) {
	seen := map[[2]any]bool{}
	for _, watch := range Watches(on("910B3")) {
		if key := [2]any{watch.Op, watch.Form}; limits.ParseOp(watch.Op).Namespace == limits.HCCL {
			assert.False(t, seen[key], key)
			seen[key] = true
		}
	}
	assert.True(t, seen[[2]any{"hccl:all_reduce", limits.SingleForm}])
}
