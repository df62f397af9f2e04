package order

// Layout says which bytes between an access's ends are touched.
type Layout uint8

// The layouts. The values are those of npu_layout in pyext/abi/device.h.
const (
	Dense   Layout = iota // all of them
	Strided               // the first, the last, and some between
	Indexed               // some, which depend on the values of other tensors
)

// Access is an op's use of one tensor.
type Access struct {
	Buffer     uintptr // where the allocation starts
	Start, End uintptr
	Layout     Layout
	Writes     bool
	Feeds      uintptr // the pinned buffer, if this is the read of a non-blocking download
}

// overlaps is true only when some byte is certain to be touched by both. Two
// columns of one matrix have interleaved ranges and nothing in common.
func (a Access) overlaps(b Access) bool {
	if a.Layout > b.Layout {
		a, b = b, a
	}
	switch {
	case b.Layout == Dense:
		return a.Start < b.End && b.Start < a.End
	case b.Layout == Indexed:
		return a.covers(b)
	case a.Layout == Dense:
		return a.Start <= b.Start && b.Start < a.End || a.Start < b.End && b.End <= a.End
	}
	return a.Start == b.Start || a.End == b.End
}

func (a Access) covers(b Access) bool {
	return a.Layout == Dense && a.Start <= b.Start && b.End <= a.End
}

func (a Access) conflictsWith(b Access) bool { return (a.Writes || b.Writes) && a.overlaps(b) }

// supersedes reports whether all that conflicts with an earlier access conflicts with a too.
// A download's read may yet be excused, so it stands for no other.
func (a Access) supersedes(earlier Access) bool {
	same := a.Start == earlier.Start && a.End == earlier.End && a.Layout == earlier.Layout
	return a.Feeds == 0 && (a.Writes || !earlier.Writes) && (same || a.covers(earlier))
}
