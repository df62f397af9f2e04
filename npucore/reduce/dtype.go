package reduce

import "fmt"

// DType is the type of a buffer's elements. The values are those of
// npu_hccl_dtype in pyext/abi/hccl.h.
type DType uint8

// The element types. Opaque stands for every other type: its bytes can be
// moved, and not reduced.
const (
	Opaque DType = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float8E4M3
	Float8E5M2
	Float16
	BFloat16
	Float32
	Float64
	Complex32
	Complex64
	Complex128
)

var dtypes = [...]struct {
	name string
	size int
}{
	Opaque:     {"bytes", 1},
	Bool:       {"bool", 1},
	Int8:       {"int8", 1},
	Int16:      {"int16", 2},
	Int32:      {"int32", 4},
	Int64:      {"int64", 8},
	Uint8:      {"uint8", 1},
	Uint16:     {"uint16", 2},
	Uint32:     {"uint32", 4},
	Uint64:     {"uint64", 8},
	Float8E4M3: {"float8_e4m3fn", 1},
	Float8E5M2: {"float8_e5m2", 1},
	Float16:    {"float16", 2},
	BFloat16:   {"bfloat16", 2},
	Float32:    {"float32", 4},
	Float64:    {"float64", 8},
	Complex32:  {"complex32", 4},
	Complex64:  {"complex64", 8},
	Complex128: {"complex128", 16},
}

func (t DType) String() string {
	if int(t) >= len(dtypes) {
		return fmt.Sprintf("dtype(%d)", uint8(t))
	}
	return dtypes[t].name
}

// Size is the number of bytes in an element. An unknown type counts as Opaque.
func (t DType) Size() int {
	if int(t) >= len(dtypes) {
		return 1
	}
	return dtypes[t].size
}

// Op is a way to combine elements. The values are those of npu_hccl_reduction
// in pyext/abi/hccl.h.
type Op uint8

// The operations. Min and Max propagate NaN. Avg is Sum divided by the number
// of sources, and truncates integers.
const (
	Sum Op = iota
	Product
	Min
	Max
	Avg
	opCount
)

func (o Op) String() string {
	if o >= opCount {
		return fmt.Sprintf("op(%d)", uint8(o))
	}
	return [...]string{"SUM", "PRODUCT", "MIN", "MAX", "AVG"}[o]
}
