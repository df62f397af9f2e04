package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/limits"
)

func TestWhatIsAcceptedDependsOnTheChip(t *testing.T) {
	convert := func(chipName, op string, dtypes map[string]limits.DTypes) Conversion {
		chip, known := chips.Find(chipName)
		require.True(t, known)
		var arguments []limits.Argument
		for name, dtype := range dtypes {
			arguments = append(arguments, limits.Argument{Name: name, Given: true, Tensors: []limits.Tensor{{DType: dtype, OnCard: true}}})
		}
		return For(chip, Schema{Op: limits.ParseOp(op)}).Convert(arguments)
	}
	const long, half, float = 4, 5, 6 // of c10::ScalarType

	for target, onOldChips := range map[limits.DTypes]int{limits.Int32: 1, limits.Uint8: 0} {
		call := map[string]limits.DTypes{"target": target}
		assert.Equal(t, map[string]int8{"target": long}, convert("Ascend910B3", "aten::nll_loss2d_forward", call).Arguments)
		assert.Len(t, convert("Ascend310P3", "aten::nll_loss2d_forward", call).Arguments, onOldChips)
	}

	mixed := map[string]limits.DTypes{"self": limits.Float16, "mat2": limits.Float32}
	assert.Equal(t, Conversion{Arguments: map[string]int8{"self": float}, Results: []int8{half}}, convert("Ascend910B3", "aten::mm", mixed))
	assert.Empty(t, convert("Ascend910A", "aten::mm", mixed))
	assert.Empty(t, convert("Ascend910B3", "mine::mm", mixed))
}
