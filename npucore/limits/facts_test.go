package limits

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/chips"
)

// broken names the rules from the tables, and those of copies, that a call breaks.
func broken(chip chips.Chip, name string, arguments ...Argument) (ids []string) {
	op := ParseOp(Aten + name)
	rules := slices.Concat(rulesFromFacts(chip, op), copyRules(chip, op))
	for _, finding := range Judge(rules, chips.Target{Chip: chip}, Call{Op: op, Arguments: arguments}).Findings {
		ids = append(ids, finding.Rule)
	}
	return ids
}

func hostScalar(name string, dtype DTypes) Argument {
	return Argument{Name: name, Given: true, Tensors: []Tensor{{DType: dtype}}}
}

func TestTheTablesAreSortedAndEachFactHasItsSource(t *testing.T) {
	assert.True(t, slices.IsSortedFunc(facts, func(a, b fact) int { return cmp.Compare(a.op, b.op) }))
	assert.True(t, slices.IsSortedFunc(origins, func(a, b origin) int { return cmp.Compare(a.function, b.function) }))
	for _, f := range facts {
		assert.True(t, slices.ContainsFunc(origins, func(o origin) bool { return o.function == f.function }), f.function)
		assert.Regexp(t, `^\w+/\w+ in hicann/ops-\w+$`, f.source())
		assert.Zero(t, f.accepted&f.refused, f.op)
	}
}

func TestThePageStatesTheCounts(t *testing.T) {
	ops := func(counts func(fact) bool) int {
		stems := map[string]bool{}
		for _, f := range facts {
			if counts(f) {
				stems[f.op] = true
			}
		}
		return len(stems)
	}
	page, err := os.ReadFile("../../docs/rules.md")
	require.NoError(t, err)
	for row, counts := range map[string]func(fact) bool{
		"Any fact":   func(fact) bool { return true },
		"Any rule":   func(f fact) bool { return f.refused != 0 || f.kind == ranked },
		"`dtype/OP`": func(f fact) bool { return f.refused != 0 && f.kind != matched },
		"`rank/OP`":  func(f fact) bool { return f.kind == ranked },
		"`match/OP`": func(f fact) bool { return f.kind == matched },
	} {
		assert.Contains(t, string(page), fmt.Sprintf("| %s | %d |", row, ops(counts)))
	}
	assert.GreaterOrEqual(t, ops(func(fact) bool { return true }), 350)
}

// Programs that run on cards make these calls all day.
func TestWhatTrainingUsesIsNotRefused(t *testing.T) {
	for dtypes, ops := range map[DTypes][]string{
		floats: {
			"mm", "bmm", "addmm", "baddbmm", "convolution", "convolution_backward", "native_layer_norm", "native_batch_norm", "gelu", "silu",
			"_softmax", "_log_softmax", "nll_loss_forward", "embedding_dense_backward", "lerp_.Scalar", "addcdiv_", "sqrt_", "topk",
			"linalg_vector_norm", "multinomial", "normal_", "upsample_nearest2d", "avg_pool2d", "var_mean.correction", "mean.dim",
		},
		floats | Int64 | Int32: {"sub.Tensor", "div.Tensor", "neg", "abs", "clamp", "argmax", "sort.stable", "remainder.Tensor", "pow.Tensor_Scalar"},
		floats | Int64 | Int32 | Bool: {
			"add.Tensor", "mul.Tensor", "eq.Scalar", "lt.Tensor", "sum.dim_IntList", "cumsum", "cat", "index.Tensor", "_index_put_impl_", "gather",
			"scatter_.src", "masked_fill_.Scalar", "where.self", "any", "max", "triu", "fill_.Scalar", "zero_", "nonzero", "index_select", "repeat",
		},
	} {
		for _, name := range ops {
			for _, chip := range []chips.Chip{a2, a5} {
				for _, argument := range []string{"self", "other", "input", "weight", "grad_output", "tensors", "mat1", "mat2"} {
					assert.Zero(t, dtypes&Refused(chip, ParseOp(Aten+name), argument), "%s of %s on %s", argument, name, chip.Name)
				}
			}
		}
	}
}

func TestAcceptedSaysWhatTheCPUMayLack(t *testing.T) {
	assert.Equal(t, Uint8|Int32|Int64, Accepted(a2, ParseOp("aten::nll_loss_forward"), "target"))
	assert.Equal(t, floats, Accepted(a2, ParseOp("aten::mm.out"), "mat2"))
	assert.Zero(t, Accepted(firstGeneration, ParseOp("aten::mm"), "mat2"))
	assert.Zero(t, Accepted(a2, ParseOp("mine::mm"), "mat2"))
}

func TestAPromotedDTypeIsRefusedOnlyIfAllHaveIt(t *testing.T) {
	self := tensor("self", Int16, 2)
	assert.Equal(t, []string{"dtype/remainder"}, broken(a2, "remainder_.Tensor", self, tensor("other", Int16, 2)))
	assert.Empty(t, broken(a2, "remainder_.Tensor", tensor("self", Int64, 2), tensor("other", Int16, 2)))
	assert.Empty(t, broken(a2, "remainder_.Tensor", self, hostScalar("other", Int16)))
}

func TestRanksAndMatches(t *testing.T) {
	nine := slices.Repeat([]int64{2}, 9)
	assert.Equal(t, []string{"rank/add"}, broken(a2, "add.Tensor", tensor("self", Float32, nine...)))
	assert.Empty(t, broken(a2, "add.Tensor", tensor("self", Float32, nine[1:]...)))
	assert.Empty(t, broken(firstGeneration, "add.Tensor", tensor("self", Float32, nine...)))
	add := Call{Op: ParseOp("aten::add.Tensor"), Arguments: []Argument{tensor("self", Float32, nine...)}}
	assert.Empty(t, Judge(rankRules(a2, add.Op), chips.Target{Chip: a2, JIT: true}, add).Findings)

	self := tensor("self", Float32, 2)
	assert.Equal(t, []string{"match/lerp"}, broken(a2, "lerp.Tensor", self, tensor("weight", Float16)))
	assert.Empty(t, broken(a2, "lerp.Tensor", self, hostScalar("weight", Float16)))
	assert.Empty(t, broken(a2, "lerp.Tensor", self, tensor("weight", Float32)))
}

func TestAnEmptyInputSparesACallButAnEmptyOutDoesNot(t *testing.T) {
	double := tensor("self", Float64, 2, 2)
	assert.Empty(t, broken(a2, "mm", double, tensor("mat2", Float64, 2, 0)))
	out := tensor("out", Float64, 0)
	out.IsOut = true
	assert.Equal(t, []string{"dtype/mm"}, broken(a2, "mm.out", double, out))
	assert.Empty(t, broken(a2, "_index_put_impl_", tensor("self", Complex64, 2), tensor("values", Complex64, 0)))
}

func TestCopies(t *testing.T) {
	dense := tensor("self", Float32, slices.Repeat([]int64{2}, 9)...)
	turned := tensor("src", Float32, dense.Tensor().Shape...)
	turned.Tensors[0].Strides = []int64{1, 2, 4, 8, 16, 32, 64, 128, 256}
	assert.Equal(t, []string{"rank/copy"}, broken(a5, "copy_", dense, turned))
	assert.Equal(t, []string{"rank/copy"}, broken(a2, "copy_", hostScalar("self", Float32), turned))
	assert.Empty(t, broken(a2, "copy_", dense, hostScalar("src", Float16)))
	plain := tensor("src", Float32, dense.Tensor().Shape...)
	assert.Equal(t, []string{"rank/copy"}, broken(a2, "copy_", dense, plain))
	plain.Tensors[0].Card = 1
	assert.Empty(t, broken(a2, "copy_", dense, plain))
	assert.Empty(t, broken(firstGeneration, "copy_", dense, turned))

	small := tensor("self", Float8E4M3, 2)
	assert.Equal(t, []string{"dtype/cast"}, broken(a2, "copy_", small, tensor("src", Float32, 2)))
	assert.Empty(t, broken(a5, "copy_", small, tensor("src", Float32, 2)))
	assert.Empty(t, broken(a2, "copy_", small, tensor("src", Float8E4M3, 2)))
	assert.Empty(t, broken(a2, "copy_", small, hostScalar("src", Float32)))
}
