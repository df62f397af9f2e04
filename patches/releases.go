package patches

import (
	"slices"
	"strings"

	"torchnpugo/npucore/chips"
)

// Release identifies the torch_npu in use.
type Release struct {
	Runtime Runtime `json:"runtime"`
	Version string  `json:"version"`
}

// A feature lists, in order, the vendor's wheels that first had it. The vendor
// adds a feature to several versions of torch at once, as a post-release of
// each, so a wheel stands for the later ones of its own version only. The last
// stands for all that follow. The lists come from the strings in each wheel's
// libtorch_npu.so.
type feature string

const (
	everywhere           feature = "0"
	power2Divisions      feature = "2.6.0.post5 2.7.1.post2 2.8.0.post2"
	nonSplitRounding     feature = "2.7.1.post11 2.9.0.post9 2.10.0.post7 2.11.0.post3 2.12.0.post3"
	memoryFraction       feature = "2.10.0.post4 2.11.0"
	genericAllocatorName feature = "2.10.0.post7 2.11.0.post3 2.12.0.post3"
	prefixedWatchdog     feature = "2.7.1.post8 2.9.0.post6 2.10.0.post4 2.11.0"
)

// has errs towards no, since doing without a feature is always accepted.
func (r Release) has(f feature) bool {
	if r.Runtime != Vendor || f == everywhere {
		return true
	}
	installed, firsts := release(r.Version), strings.Fields(string(f))
	for i, wheel := range firsts {
		first := release(wheel)
		if slices.Compare(installed, first) >= 0 && (i == len(firsts)-1 || slices.Equal(installed[:3], first[:3])) {
			return true
		}
	}
	return false
}

// ChipProperties gives the fields of a device's properties that older releases
// leave empty, under CUDA's names. There are none for a chip that is unknown.
func ChipProperties(name string) map[string]int64 {
	chip, known := chips.Find(name)
	if !known {
		return map[string]int64{}
	}
	return map[string]int64{"multi_processor_count": int64(chip.VectorCores), "L2_cache_size": chip.L2Cache}
}
