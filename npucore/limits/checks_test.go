package limits

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"torchnpugo/npucore/chips"
)

func integerList(name string, values ...int64) Argument {
	return Argument{Name: name, Given: true, Integers: values}
}

func inFormat(format Format, a Argument) Argument {
	a.Tensors[0].Format = format
	return a
}

// checksBroken lists the rows of these tables that a call breaks.
func checksBroken(target chips.Target, name string, arguments ...Argument) (ids []string) {
	op := ParseOp(name)
	for _, finding := range Judge(bookOf(Aten, atenChecks).rules(target.Chip, op), target, Call{op, arguments}).Findings {
		ids = append(ids, finding.Rule)
	}
	return ids
}

func TestEveryCheckIsWhole(t *testing.T) {
	for _, check := range slices.Concat(atenChecks, tiledCollectiveChecks) {
		for _, field := range []string{check.id, string(check.kind), check.ops, check.says, check.source, check.trial.Breaks, check.trial.Keeps} {
			assert.NotEmpty(t, field, check.id)
		}
		assert.NotEmpty(t, check.on, check.id)
		assert.False(t, strings.HasSuffix(strings.Fields(check.ops)[0], "*"), "the catalog cannot find %s", check.id)
	}
}

func TestNoCheckPanicsOnACallThatPyTorchWouldRefuse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, check := range slices.Concat(atenChecks, tiledCollectiveChecks) {
		for range 100 {
			call := Call{Op: ParseOp(Aten + strings.Fields(check.ops)[0])}
			for _, name := range strings.Fields(check.reads) {
				numbers := make([]int64, random.IntN(6))
				for i := range numbers {
					numbers[i] = random.Int64N(5) - 1
				}
				argument := tensor(name, Float32, numbers...)
				argument.Integers = numbers
				call.Arguments = append(call.Arguments, argument)
			}
			assert.NotPanics(t, func() { check.rule().breach(chips.Target{Chip: a2}, call) }, check.id)
		}
	}
}

func TestTheReachOfATransposedConvolution(t *testing.T) {
	reach := func(target chips.Target, padding int64, kernel ...int64) []string {
		return checksBroken(target, "aten::convolution", tensor("input", Float32, 1), integer("transposed", 1), integerList("padding", padding),
			integerList("dilation", 1), tensor("weight", Float32, append([]int64{1, 1}, kernel...)...))
	}
	refused, usual := []string{"shape/conv_transpose_reach"}, chips.Target{Chip: a2}
	assert.Empty(t, reach(usual, 0, 256))
	assert.Equal(t, refused, reach(usual, 0, 257))
	assert.Empty(t, reach(usual, 1, 257))
	assert.Equal(t, refused, reach(usual, 0, 3, 257))
	assert.Empty(t, reach(usual, 0, 257, 3, 3), "depth has no limit")
	assert.Empty(t, reach(usual, 5, 3, 3), "only a volume may not reach inwards")
	assert.Empty(t, reach(chips.Target{Chip: a5}, 0, 257))
	assert.Empty(t, reach(chips.Target{Chip: a2, InternalFormats: true}, 0, 257))
}

func TestCompiledOpsPassTheChecksOfAclnnBy(t *testing.T) {
	assert.NotEmpty(t, checksBroken(chips.Target{Chip: a2}, "aten::sort.stable", tensor("self", Int64, 4)))
	assert.Empty(t, checksBroken(chips.Target{Chip: a2, JIT: true}, "aten::sort.stable", tensor("self", Int64, 4)))
}

func TestSmallIntegerSumsAreNotWorthAWarning(t *testing.T) {
	assert.Empty(t, checksBroken(chips.Target{Chip: a2}, "aten::cumsum", tensor("self", Int64, 8, 4096)))
	assert.NotEmpty(t, checksBroken(chips.Target{Chip: a2}, "aten::cumsum", tensor("self", Int64, 64, 4096)))
}

func TestATagCountsOnlyWhereACardWouldTile(t *testing.T) {
	tiled := inFormat(29, tensor("self", Float16, 32, 32))
	assert.Empty(t, checksBroken(chips.Target{Chip: a2}, "aten::nansum", tiled))
	assert.NotEmpty(t, checksBroken(chips.Target{Chip: a2, InternalFormats: true}, "aten::nansum", tiled))
	assert.Empty(t, checksBroken(chips.Target{Chip: a2, InternalFormats: true}, "aten::add.Tensor", tiled))
	assert.NotEmpty(t, checksBroken(chips.Target{Chip: a5}, "aten::add.Tensor", tiled))
	assert.Empty(t, checksBroken(chips.Target{Chip: a5}, "aten::add.Tensor", inFormat(1, tensor("self", Float16, 1, 1, 2, 2))))
}
