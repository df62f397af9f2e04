package workarounds

import (
	"math/bits"
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
)

// TallRank is the least rank that pyext/rebind_tensors.c tells of.
const TallRank = 7

// Watch says which calls of an op to put to Choose. Watching slows every call of the op, so it
// starts only when such a call has become possible: when the card has a tensor of one of the DTypes,
// or of its Rank, if that is TallRank or more. The other tests start with its first tensor.
type Watch struct {
	// Op is a stem or one overload, as limits.Lookup says.
	Op string `json:"op"`
	// DTypes are by argument, or under limits.AnyTensor. A collective's are by the name of the
	// reduction, and one that only moves data has the same under each.
	DTypes map[string]limits.DTypes `json:"dtypes"`
	// Rank is the least that is suspect, or 0.
	Rank int `json:"rank"`
	// Mixed names arguments that are suspect unless they have one dtype.
	Mixed []string `json:"mixed"`
	// Strided is for a tensor that is not contiguous.
	Strided bool `json:"strided"`
	Always  bool `json:"always"`
	// Form is for a collective.
	Form limits.Form `json:"form"`
}

// Watches derives from the rules what to watch on a chip. An op may have several.
func Watches(target chips.Target) []Watch {
	watches := []Watch{}
	var collectives []limits.Op
	for _, listed := range limits.Catalog(target.Chip) {
		switch op := listed.Op; op.Namespace {
		case limits.Aten:
			if watch := watchOf(op, listed.Rule); watch.isNeeded() {
				watches = append(watches, watch)
			}
		case limits.HCCL:
			if !slices.Contains(collectives, op) {
				collectives = append(collectives, op)
			}
		}
	}
	for _, op := range collectives {
		watches = append(watches, collectiveWatches(target, op)...)
	}
	return watches
}

func watchOf(op limits.Op, rule limits.Rule) Watch {
	watch := Watch{Op: op.String(), DTypes: map[string]limits.DTypes{}}
	if op.Overload != "" {
		watch.Op += "." + op.Overload
	}
	if rule.Kind == findings.DType || rule.ID == limits.ScaleIgnored {
		for argument, values := range rule.Suspects {
			if dtypes := limits.DTypes(values) &^ refusedByCUDA(op) &^ notSelecting(op, argument); dtypes != 0 {
				watch.DTypes[argument] = dtypes
			}
		}
	}
	answered := []findings.Kind{findings.DType, findings.Shape, findings.Argument, findings.Layout}
	if !slices.Contains(answered, rule.Kind) || akin(boundToBackward, op) {
		return watch
	}
	isFrequent := akin(frequent, op)
	if rank := bits.TrailingZeros64(uint64(rule.Ranks)); rule.Ranks != 0 && (rank >= TallRank || !isFrequent) {
		watch.Rank = rank
	}
	if !isFrequent {
		watch.Mixed = rule.Matched
		watch.Strided = rule.Oddities&limits.Strided != 0
		watch.Always = rule.IsUnfiltered() || rule.Oddities&limits.Empty != 0 || rule.Kind != findings.DType && rule.Suspects != nil
	}
	return watch
}

func (w Watch) isNeeded() bool {
	return len(w.DTypes) > 0 || w.Rank > 0 || w.Mixed != nil || w.Strided || w.Always
}

// sees is for a call that breaks the watch's rule. Without it, whether a call is worked around would
// depend on what else the process has made.
func (w Watch) sees(call limits.Call) bool {
	return w.Mixed != nil || w.Strided || w.Always || slices.ContainsFunc(call.Arguments, func(a limits.Argument) bool {
		return slices.ContainsFunc(a.Tensors, func(t limits.Tensor) bool {
			return t.DType&(w.DTypes[a.Name]|w.DTypes[limits.AnyTensor]) != 0 || w.Rank > 0 && len(t.Shape) >= w.Rank
		})
	})
}
