package chips

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryChipIsFoundHoweverItIsWritten(t *testing.T) {
	for _, chip := range All() {
		model := strings.TrimPrefix(chip.Name, "Ascend")
		for _, name := range []string{chip.Name, model, " ascend " + strings.ToLower(model), "ASCEND-" + model} {
			found, _ := Find(name)
			assert.Equal(t, chip, found, name)
		}
	}
	for _, name := range []string{"", "Ascend", "910", "910B5", "950; rm", "H100"} {
		_, found := Find(name)
		assert.False(t, found, name)
	}
}

func TestAbilitiesFollowTheFamily(t *testing.T) {
	for name, want := range map[string][]any{
		"Ascend910B":       {false, true, int64(32), 104},
		"Ascend310P3":      {false, true, int64(32), 202},
		"Ascend310B1":      {true, true, int64(32), 240},
		"Ascend910B1":      {true, false, int64(32), 220},
		"Ascend950DT_9582": {true, false, int64(0), 260},
	} {
		chip, _ := Find(name)
		assert.Equal(t, name, chip.Name)
		assert.Equal(t, want, []any{chip.BF16(), chip.Saturates(), chip.Padding(), chip.SocVersion}, name)
	}
}

func TestFiguresAreThoseOfThePlatformFiles(t *testing.T) {
	for name, want := range map[string][]int64{
		"Ascend910A":       {32 << 30, 32, 0, 33554432},
		"Ascend310P1":      {24000000000, 10, 8, 16777216},
		"Ascend910_9363":   {34359738368, 20, 40, 176160768},
		"Ascend950DT_9591": {154618822656, 36, 72, 134217728},
		"Ascend950PR_957b": {120259084288, 28, 56, 117440512},
		"Ascend950PR_950z": {25769803776, 4, 8, 16777216},
		"Ascend950XY":      {103079215104, 32, 64, 134217728},
	} {
		chip, _ := Find(strings.ToLower(name))
		assert.Equal(t, name, chip.Name)
		assert.Equal(t, want, []int64{chip.Memory, int64(chip.CubeCores), int64(chip.VectorCores), chip.L2Cache}, name)
	}
}
