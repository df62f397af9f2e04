package ops

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/limits"
)

func record(chip, op, arguments string) *Record {
	found, _ := chips.Find(chip)
	return For(found, Schema{Op: limits.ParseOp(op), Arguments: strings.Fields(arguments)})
}

func TestTheFilterGoesByPosition(t *testing.T) {
	filter := record("910B3", "aten::addmm", "self mat1 mat2").Filter()
	assert.False(t, filter.Always)
	assert.Zero(t, filter.AnyTensor)
	assert.Zero(t, filter.ByPosition[0]&limits.Values(limits.Float32))
	assert.NotZero(t, filter.ByPosition[2]&limits.Values(limits.Float64))
	assert.Zero(t, filter.ByPosition[2]&limits.Values(limits.Float32))

	add := record("910B3", "aten::add.Tensor", "self other").Filter()
	assert.False(t, add.Always)
	assert.Zero(t, add.Oddities)
	assert.Zero(t, add.Ranks&(1<<9-1))
	assert.Zero(t, (add.AnyTensor|add.ByPosition[0]|add.ByPosition[1])&limits.Values(limits.Float32|limits.BFloat16|limits.Int64|limits.Bool))
}

func TestAChipWithoutBFloat16RefusesItInEveryKernelOfTheVendors(t *testing.T) {
	for op, refuses := range map[string]bool{
		"aten::cumsum": true, "npu::npu_swiglu": true, "_torch_npu_go::npu_gelu_backward": true,
		"aten::empty": false, "aten::_local_scalar_dense": false, "aten::copy_": false,
		"aten::lgamma": false, "mine::kernel": false,
	} {
		assert.Equal(t, refuses, record("310P3", op, "").Filter().AnyTensor == limits.Values(limits.BFloat16), op)
	}
}

func TestAFallbackIsAlwaysReportedAndMakesTheHostWait(t *testing.T) {
	fallback := record("910B3", "aten::lgamma_", "self")
	assert.True(t, fallback.Filter().Always)
	assert.Equal(t, Wait{When: Always}, fallback.Wait)
	for _, stem := range cpuFallbacks {
		assert.NotContains(t, limits.NamedArguments(), limits.Aten+stem, "it has a kernel's rule too")
	}
}

func TestTheTableOfWaitsComesBeforePyTorchsTags(t *testing.T) {
	tagged := func(op string) When { return waitOf(Schema{Op: limits.ParseOp(op), ReadsValues: true}).When }
	assert.Equal(t, ForMasks, tagged("aten::index.Tensor"))
	assert.Equal(t, UnlessSized, tagged("aten::repeat_interleave.Tensor"))
	assert.Equal(t, Always, tagged("mine::index"))
	assert.Equal(t, Never, record("910B3", "npu::npu_fusion_attention", "").Wait.When)
}

func TestAutocastGoesByOverloadAndOtherTraitsByStem(t *testing.T) {
	traits := func(op string) Traits { return TraitsOf(limits.ParseOp(op)) }
	assert.Equal(t, LowPrecision, traits("aten::mm").Autocast)
	assert.Equal(t, Uncast, traits("aten::mm.out").Autocast)
	assert.Equal(t, Traits{Whole: true, IndexesFirst: true}, traits("aten::fill_diagonal_"))
	assert.Zero(t, traits("mine::mm"))
}
