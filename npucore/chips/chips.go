// Package chips describes the Ascend processors that the built-in device can
// stand in for. What a chip refuses to compute is left to package limits.
package chips

import (
	"slices"
	"strings"
)

// Family groups the chips that share their operators and limits.
type Family string

// The families. The vendor's documents call the last three by these names.
const (
	Ascend910  Family = "910"
	Ascend310P Family = "310P"
	Ascend310B Family = "310B"
	A2         Family = "A2"
	A3         Family = "A3"
	A5         Family = "A5"
)

// Chip is one model of processor.
type Chip struct {
	Name        string // the SoC string, as get_device_name gives it
	SocVersion  int    // the vendor's number, which libraries compare against ranges
	Family      Family
	Memory      int64 // bytes that PyTorch can use, which is less than is fitted
	CubeCores   int
	VectorCores int
	L2Cache     int64
}

// BF16 is what is_bf16_supported answers. The vendor says yes for the 310B too.
func (c Chip) BF16() bool { return c.Family != Ascend910 && c.Family != Ascend310P }

// Saturates reports whether an overflow gives the largest number, not infinity.
func (c Chip) Saturates() bool { return !c.BF16() || c.Family == Ascend310B }

// Padding is the number of bytes that the allocator adds to each request.
func (c Chip) Padding() int64 {
	if c.Family == A5 {
		return 0
	}
	return 32
}

// DefaultName names the chip in use when none is chosen.
const DefaultName = "Ascend910B3"

const (
	mib = 1 << 20
	// The vendor takes every name that starts like this for an A5.
	a5Prefix = "Ascend950"
)

// docs/settings.md says which of these figures are estimates.
var table = []Chip{
	{"Ascend910A", 102, Ascend910, 32768 * mib, 32, 32, 32 * mib},
	{"Ascend910ProA", 101, Ascend910, 32768 * mib, 32, 32, 32 * mib},
	{"Ascend910PremiumA", 100, Ascend910, 32768 * mib, 32, 32, 32 * mib},
	{"Ascend910B", 104, Ascend910, 32768 * mib, 30, 30, 32 * mib},
	{"Ascend910ProB", 103, Ascend910, 32768 * mib, 30, 30, 32 * mib},
	{"Ascend310P1", 200, Ascend310P, 44280 * mib, 8, 7, 16 * mib},
	{"Ascend310P2", 201, Ascend310P, 44280 * mib, 8, 7, 16 * mib},
	{"Ascend310P3", 202, Ascend310P, 44280 * mib, 8, 7, 16 * mib},
	{"Ascend310P4", 203, Ascend310P, 44280 * mib, 8, 7, 16 * mib},
	{"Ascend310P5", 204, Ascend310P, 44280 * mib, 8, 7, 16 * mib},
	{"Ascend310P7", 205, Ascend310P, 44280 * mib, 8, 7, 16 * mib},
	{"Ascend310B1", 240, Ascend310B, 12288 * mib, 1, 1, 4 * mib},
	{"Ascend310B2", 241, Ascend310B, 12288 * mib, 1, 1, 4 * mib},
	{"Ascend310B3", 242, Ascend310B, 12288 * mib, 1, 1, 4 * mib},
	{"Ascend310B4", 243, Ascend310B, 12288 * mib, 1, 1, 4 * mib},
	{"Ascend910B1", 220, A2, 62432 * mib, 24, 48, 192 * mib},
	{"Ascend910B2", 221, A2, 62432 * mib, 24, 48, 192 * mib},
	{"Ascend910B2C", 222, A2, 62432 * mib, 24, 48, 192 * mib},
	{"Ascend910B3", 223, A2, 62432 * mib, 20, 40, 192 * mib},
	{"Ascend910B4", 224, A2, 30208 * mib, 20, 40, 96 * mib},
	{"Ascend910B4-1", 225, A2, 62432 * mib, 20, 40, 96 * mib},
	{"Ascend910_9391", 250, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9392", 251, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9381", 252, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9382", 253, A3, 62740 * mib, 24, 48, 192 * mib},
	{"Ascend910_9372", 254, A3, 62740 * mib, 20, 40, 192 * mib},
	{"Ascend910_9362", 255, A3, 62740 * mib, 20, 40, 192 * mib},
	{"Ascend910_9363", 256, A3, 62740 * mib, 20, 40, 192 * mib},
	{a5Prefix, 260, A5, 98304 * mib, 32, 64, 128 * mib},
}

// All lists the known chips.
func All() []Chip { return slices.Clone(table) }

// Find looks a chip up as people write it: "Ascend910B3", "ascend 910b3" or "910B3".
func Find(name string) (Chip, bool) {
	wanted := model(name)
	for _, chip := range table {
		if model(chip.Name) == wanted {
			return chip, true
		}
		if variant, ok := strings.CutPrefix(wanted, model(a5Prefix)); ok && chip.Family == A5 && isVariant(variant) {
			chip.Name += variant
			return chip, true
		}
	}
	return Chip{}, false
}

func model(name string) string {
	name = strings.ToUpper(strings.Join(strings.Fields(name), ""))
	return strings.TrimLeft(strings.TrimPrefix(name, "ASCEND"), "-_")
}

func isVariant(suffix string) bool {
	return len(suffix) <= 16 && strings.Trim(suffix, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

// Target is a chip, and the mode that it runs in.
type Target struct {
	Chip
	JIT bool // it compiles ops at run time
	// The vendor's options allow_internal_format and TORCH_NPU_USE_COMPATIBLE_IMPL.
	InternalFormats, Compatible bool
}

// CompilesByDefault reports whether JIT is on until a program turns it off, as it is before the 910B1.
func (c Chip) CompilesByDefault() bool { return c.SocVersion < 220 }
