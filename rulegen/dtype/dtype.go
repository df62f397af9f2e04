// Package dtype names element types in the three ways that the vendor's sources do. It stands apart
// from package limits so that the generator still builds when the tables that it wrote do not.
package dtype

import (
	"iter"
	"math/bits"
	"slices"
)

// Set is a set of element types. A single type is a set of one.
type Set uint32

// The types that rules speak of.
const (
	Float32 Set = 1 << iota
	Float16
	BFloat16
	Float64
	Uint8
	Int8
	Int16
	Int32
	Int64
	Bool
	Complex32
	Complex64
	Complex128
	Float8E5M2
	Float8E4M3
	Uint16
	Uint32
	Uint64
	// Other stands for any type that PyTorch has no plain name for.
	Other
)

// Groups of types.
const (
	All       = Other - 1
	Floats    = Float32 | Float16 | BFloat16
	Float8s   = Float8E5M2 | Float8E4M3
	Floating  = Floats | Float64 | Float8s
	Integers  = Uint8 | Int8 | Int16 | Int32 | Int64
	Unsigned  = Uint16 | Uint32 | Uint64
	Complexes = Complex32 | Complex64 | Complex128
	Exotic    = Float8s | Unsigned | Complex32
)

type spelling struct {
	inGo, aten string
	cann       []string
}

// In the order of the bits.
var spellings = []spelling{
	{"Float32", "Float", []string{"FLOAT", "FLOAT32", "FP32"}},
	{"Float16", "Half", []string{"FLOAT16", "FP16"}},
	{"BFloat16", "BFloat16", []string{"BF16", "BFLOAT16"}},
	{"Float64", "Double", []string{"DOUBLE", "FLOAT64"}},
	{"Uint8", "Byte", []string{"UINT8"}},
	{"Int8", "Char", []string{"INT8"}},
	{"Int16", "Short", []string{"INT16"}},
	{"Int32", "Int", []string{"INT32", "INT"}},
	{"Int64", "Long", []string{"INT64"}},
	{"Bool", "Bool", []string{"BOOL"}},
	{"Complex32", "ComplexHalf", []string{"COMPLEX32"}},
	{"Complex64", "ComplexFloat", []string{"COMPLEX64"}},
	{"Complex128", "ComplexDouble", []string{"COMPLEX128"}},
	{"Float8E5M2", "Float8_e5m2", []string{"FLOAT8_E5M2", "FLOAT_E5M2", "FP8_E5M2"}},
	{"Float8E4M3", "Float8_e4m3fn", []string{"FLOAT8_E4M3FN", "FLOAT8_E4M3", "FP8_E4M3FN"}},
	{"Uint16", "UInt16", []string{"UINT16"}},
	{"Uint32", "UInt32", []string{"UINT32"}},
	{"Uint64", "UInt64", []string{"UINT64"}},
}

func find(matches func(spelling) bool) Set {
	if i := slices.IndexFunc(spellings, matches); i >= 0 {
		return 1 << i
	}
	return 0
}

// OfCANN reads a name such as FLOAT16, from code or from a page. It gives 0 for any other word.
func OfCANN(name string) Set {
	return find(func(s spelling) bool { return slices.Contains(s.cann, name) })
}

// OfATen reads a member of at::ScalarType, such as Half.
func OfATen(name string) Set { return find(func(s spelling) bool { return s.aten == name }) }

// Name is what package limits calls a single type.
func (s Set) Name() string { return spellings[bits.TrailingZeros32(uint32(s))].inGo }

// Each yields the members.
func (s Set) Each() iter.Seq[Set] {
	return func(yield func(Set) bool) {
		for rest := s; rest != 0 && yield(rest&-rest); {
			rest &= rest - 1
		}
	}
}

// Promote gives the type in which two are combined, or 0 where PyTorch and CANN might differ.
func Promote(a, b Set) Set {
	switch both := a | b; {
	case a == 0 || b == 0 || both&Other != 0:
		return 0
	case a == b:
		return a
	case both&Exotic != 0 || both == Float64|Complex64:
		return 0
	case both == Float16|BFloat16:
		return Float32
	case both == Uint8|Int8:
		return Int16
	}
	for _, widest := range []Set{Complex128, Complex64, Float64, Float32, Float16, BFloat16, Int64, Int32, Int16, Int8} {
		if (a|b)&widest != 0 {
			return widest
		}
	}
	return Uint8
}
