package limits

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/chips"
)

var a2, a5, firstGeneration = chip("910B3"), chip("950"), chip("910A")

func chip(name string) chips.Chip {
	found, _ := chips.Find(name)
	return found
}

func tensor(name string, dtype DTypes, shape ...int64) Argument {
	return Argument{Name: name, Given: true, Tensors: []Tensor{{DType: dtype, Shape: shape, OnCard: true}}}
}

func integer(name string, value int64) Argument {
	return Argument{Name: name, Given: true, Integers: []int64{value}}
}

// said joins the messages that a call draws from its op's own rules.
func said(chip chips.Chip, name string, arguments ...Argument) (text string) {
	op := ParseOp(name)
	for _, finding := range Judge(For(chip, op), chips.Target{Chip: chip}, Call{op, arguments}).Findings {
		text += finding.Message
	}
	return text
}

func TestNames(t *testing.T) {
	assert.Equal(t, Op{Aten, "add_", "Tensor"}, ParseOp("aten::add_.Tensor"))
	assert.Equal(t, "aten::add_", ParseOp("aten::add_.Tensor").String())
	assert.Equal(t, Op{HCCL, "all_reduce", ""}, ParseOp("hccl:all_reduce"))
}

func TestARuleCoversEveryFormUnlessOneDiffers(t *testing.T) {
	for _, name := range []string{"lerp.Scalar", "lerp_.Tensor", "lerp.Tensor_out"} {
		assert.Contains(t, said(a2, Aten+name, tensor("self", Float64)), "aclnnLerp", name)
	}
	assert.Empty(t, said(a2, "aten::max", tensor("self", Int32)))
	assert.Contains(t, said(a2, "aten::max.dim", tensor("self", Int32)), "DT_INT32")
	assert.Empty(t, For(a2, ParseOp("aten::no_such_op")))
	assert.Empty(t, For(a2, ParseOp("mine::lerp")))
}

func TestOnlyWhatAKernelWouldMeetIsJudged(t *testing.T) {
	onHost := tensor("self", Float64)
	onHost.Tensors[0].OnCard = false
	assert.Empty(t, said(a2, "aten::sort", onHost))
	assert.Empty(t, said(a2, "aten::sort", tensor("self", Float64, 3, 0)))
}

func TestRoundingAnIntegerIsNeverRefused(t *testing.T) {
	for _, name := range []string{"ceil", "floor", "round_", "trunc.out"} {
		for _, dtype := range []DTypes{Int8, Int16, Int32, Int64, Uint8} {
			assert.Empty(t, said(a2, Aten+name, tensor("self", dtype)), name)
		}
	}
}

func TestRulesDifferByChip(t *testing.T) {
	double := tensor("self", Float64)
	assert.Empty(t, said(a5, "aten::max.dim", tensor("self", Int32)))
	assert.Empty(t, said(firstGeneration, "aten::mm", double))
	assert.Contains(t, said(chip("910_9391"), "aten::mm", double), "DT_DOUBLE")
	assert.Empty(t, InEveryKernel(a2))
	cast := []Argument{tensor("self", BFloat16), tensor("src", Float32)}
	assert.Empty(t, said(a2, "aten::copy_", cast...))
	assert.Contains(t, said(chip("310P3"), "aten::copy_", cast...), "DT_BFLOAT16")
	assert.Empty(t, said(chip("310P3"), "aten::copy_", cast[0], tensor("src", BFloat16)))
}

func randomArgument(random *rand.Rand, name string) Argument {
	dtypes := slices.Sorted(maps.Keys(cannNames))
	argument := Argument{Name: name, Given: true, Text: "BNSDH"[random.IntN(6):]}
	switch random.IntN(4) {
	case 0:
		return Argument{Name: name}
	case 1:
		argument.Integers = []int64{random.Int64N(18) - 1}
	default:
		rank := random.IntN(6) + random.IntN(2)*random.IntN(6)
		shape, strides := make([]int64, rank), make([]int64, rank)
		for i := range shape {
			shape[i], strides[i] = random.Int64N(8), random.Int64N(3)
		}
		argument.Tensors = []Tensor{{DType: dtypes[random.IntN(len(dtypes))], Shape: shape, Strides: strides, OnCard: random.IntN(5) > 0}}
	}
	return argument
}

// isSuspect does as Suspicion does, in shim/launch/record.h.
func isSuspect(rule Rule, call Call) bool {
	var matches, dtypes, ranks Values
	var oddities Oddities
	for _, a := range call.Arguments {
		matches |= a.values() & rule.Suspects[a.Name]
		for _, tensor := range a.Tensors {
			matches |= Values(tensor.DType) & rule.Suspects[a.Name]
			dtypes |= Values(tensor.DType)
			ranks |= 1 << len(tensor.Shape)
			if tensor.isEmpty() {
				oddities |= Empty
			}
			if !tensor.isContiguous() {
				oddities |= Strided
			}
		}
	}
	if dtypes&(dtypes-1) != 0 {
		oddities |= MixedDTypes
	}
	return rule.IsUnfiltered() || matches|dtypes&rule.Suspects[AnyTensor]|ranks&rule.Ranks != 0 || oddities&rule.Oddities != 0
}

// A breach that the filter let by would never be reported.
func TestNoCallMakesARulePanicOrSlipsPastItsFilter(t *testing.T) {
	named := NamedArguments(Aten, Fused, HCCL)
	random, breaches := rand.New(rand.NewPCG(3, 4)), 0
	for _, name := range slices.Sorted(maps.Keys(named)) {
		for _, chip := range []chips.Chip{a2, a5, firstGeneration} {
			call := Call{Op: ParseOp(name)}
			for _, rule := range append(For(chip, call.Op), InEveryKernel(chip)...) {
				require.NotEmpty(t, rule.Source, rule.ID)
				for range 100 {
					call.Arguments = nil
					for _, argument := range named[name] {
						call.Arguments = append(call.Arguments, randomArgument(random, argument))
					}
					if rule.breach(chips.Target{Chip: chip, JIT: chip.CompilesByDefault()}, call) != "" {
						breaches++
						require.True(t, isSuspect(rule, call), "%s on %+v", rule.ID, call)
					}
				}
			}
		}
	}
	assert.Greater(t, breaches, 1000)
}
