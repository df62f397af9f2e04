package limits

import (
	"slices"

	"torchnpugo/npucore/chips"
)

// families says on which chips a rule holds.
type families = []chips.Family

var (
	only910     = families{chips.Ascend910}
	only310P    = families{chips.Ascend310P}
	on910Or310P = families{chips.Ascend910, chips.Ascend310P}
	beforeA2    = families{chips.Ascend910, chips.Ascend310P, chips.Ascend310B}
	a2AndA3     = families{chips.A2, chips.A3}
	onlyA5      = families{chips.A5}
	fromA2      = slices.Concat(a2AndA3, onlyA5)
	beforeA5    = slices.Concat(beforeA2, a2AndA3)
	everyChip   = slices.Concat(beforeA5, onlyA5)
)
