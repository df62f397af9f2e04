// Package trace runs a C++ function on arguments of which little is known. Where a condition is
// unknown it takes both ways, and keeps only what they share. So a result that it knows holds on
// every path, and code that it does not understand can only make it know less.
package trace

import (
	"math"
	"slices"

	"torchnpugo/rulegen/dtype"
)

// Kind tells which fields of a Value count.
type Kind uint8

// The kinds.
const (
	Unknown Kind = iota
	Never        // the result of a call that does not return
	Enough       // the result of a call after which nothing is of interest: the run ends, knowing nothing
	None         // nullptr, nullopt, an undefined tensor, or a container with nothing in it yet
	Integer      // Range. Also bools and enums.
	Type         // DType
	Scalar       // DType
	Options      // DType
	Tensor       // DType, the Range of its rank, and the flags
	Tensors      // one or more, each as for Tensor
	Shape        // as for Tensor
	List         // Items
)

// Range holds both its ends.
type Range struct{ Low, High int64 }

// Ranges that are often needed.
var (
	Natural  = Range{0, math.MaxInt64}
	Positive = Range{1, math.MaxInt64}
)

// Value is what is known of one. The zero Value knows nothing. No tensor is empty.
type Value struct {
	Kind  Kind
	DType dtype.Set // 0 if unknown
	Range
	// Traced marks what comes from an argument that is being asked about.
	Traced bool
	// Present is false for a tensor that may be left out, and OnCard for one that may be on the host.
	Present, OnCard bool
	// Plural says that a tensor has several elements.
	Plural bool
	Items  *[]Value
}

// Int is an integer that is known.
func Int(n int64) Value { return Between(Range{n, n}) }

// Between is an integer in a range.
func Between(r Range) Value { return Value{Kind: Integer, Range: r} }

// Bool is a truth that is known.
func Bool(b bool) Value {
	if b {
		return Int(1)
	}
	return Int(0)
}

// TypeOf is a dtype, which is unknown if the set is empty.
func TypeOf(one dtype.Set, traced bool) Value {
	if one == 0 {
		return Value{}
	}
	return Value{Kind: Type, DType: one, Traced: traced}
}

// ElementType is the dtype of a tensor, a scalar or options.
func (v Value) ElementType() Value { return TypeOf(v.DType, v.Traced) }

// As is a tensor's counterpart of another kind: its shape, its list, or an element of its list.
func (v Value) As(kind Kind) Value {
	v.Kind = kind
	return v
}

// Rank is the number of dimensions of a tensor or a shape.
func (v Value) Rank() Value {
	if v.Kind != Tensor && v.Kind != Shape {
		return Between(Natural)
	}
	return Between(v.Range)
}

// Count is the number of elements of a tensor or a shape.
func (v Value) Count() Value {
	if v.Plural {
		return Between(Range{2, math.MaxInt64})
	}
	return Between(Positive)
}

// IsTrue reports whether a condition holds on every path.
func (v Value) IsTrue() bool {
	return v.Kind == Integer && (v.Low > 0 || v.High < 0) || v.Present || v.Kind == Type
}

// IsFalse reports whether a condition holds on no path.
func (v Value) IsFalse() bool { return v == Int(0) || v.Kind == None }

// Not negates a condition.
func (v Value) Not() Value { return decide(v.IsFalse(), v.IsTrue()) }

// IsOneOf asks whether a dtype, or that of a tensor, is in a set.
func (v Value) IsOneOf(set dtype.Set) Value {
	return decide(v.DType&set != 0, v.DType&dtype.All&^set != 0)
}

// Contains asks whether a list holds an item.
func (v Value) Contains(item Value) Value {
	if v.Kind != List {
		return Value{}
	}
	found := Bool(false)
	for _, candidate := range *v.Items {
		found = Or(found, Equal(candidate, item))
	}
	return found
}

func decide(isTrue, isFalse bool) Value {
	if isTrue == isFalse {
		return Value{}
	}
	return Bool(isTrue)
}

// Or is true if either is.
func Or(a, b Value) Value { return decide(a.IsTrue() || b.IsTrue(), a.IsFalse() && b.IsFalse()) }

// Equal compares integers, dtypes, and anything with None.
func Equal(a, b Value) Value {
	switch {
	case a.Kind == Integer && b.Kind == Integer:
		return decide(a.Low == a.High && a == b, a.High < b.Low || b.High < a.Low)
	case a.Kind == Type && b.Kind == Type && a.DType|b.DType != dtype.Other:
		return Bool(a.DType == b.DType)
	case b.Kind == None && a.Kind != Integer:
		return a.Not()
	case a.Kind == None && b.Kind != Integer:
		return b.Not()
	}
	return Value{}
}

// Less compares integers.
func Less(a, b Value) Value {
	if a.Kind != Integer || b.Kind != Integer {
		return Value{}
	}
	return decide(a.High < b.Low, a.Low >= b.High)
}

// Join keeps what two values share.
func Join(a, b Value) Value {
	switch {
	case a == b || b.Kind == Never:
		return a
	case a.Kind == Never:
		return b
	case a.Kind == List && b.Kind == List && len(*a.Items) == len(*b.Items) && a.Present == b.Present:
		return joinLists(a, b)
	case a.Kind != b.Kind || a.Kind == Integer || a.Kind == List || a.Kind == Type && a.DType != b.DType:
		return Value{}
	}
	shared := Value{
		Kind: a.Kind, DType: a.DType & b.DType, Range: Range{min(a.Low, b.Low), max(a.High, b.High)},
		Present: a.Present && b.Present, OnCard: a.OnCard && b.OnCard, Plural: a.Plural && b.Plural,
	}
	shared.Traced = a.Traced || b.Traced
	return shared
}

// joinLists gives the first itself where it can, since a loop ends only when nothing changes.
func joinLists(a, b Value) Value {
	items := slices.Clone(*a.Items)
	for i, item := range *b.Items {
		items[i] = Join(items[i], item)
	}
	if !slices.Equal(items, *a.Items) {
		a.Items = &items
	}
	return a
}

// Arguments are those of a call.
type Arguments []Value

// At gives an argument, of which nothing is known if there is none.
func (a Arguments) At(i int) Value {
	if i < 0 || i >= len(a) {
		return Value{}
	}
	return a[i]
}
