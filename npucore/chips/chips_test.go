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
