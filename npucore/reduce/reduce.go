// Package reduce combines buffers element by element. It knows nothing of
// ranks or of where the buffers came from.
//
// Sources are combined from first to last, so equal inputs give equal bits.
// Floats narrower than 32 bits accumulate in float32 and are rounded once.
package reduce

import "torchnpugo/npucore/errkind"

// A Kernel writes the combination of one or more sources to target. All have
// the same length, a whole number of elements. The target may be one of the
// sources, and must not overlap them in any other way.
type Kernel func(target []byte, sources [][]byte)

// A partial kernel leaves the bytes before start alone.
type partial func(target []byte, sources [][]byte, start int)

var kernels = func() (table [len(dtypes)][opCount]Kernel) {
	for dtype := range DType(len(dtypes)) {
		for op := range opCount {
			table[dtype][op] = assemble(component(dtype, op), op)
		}
	}
	return table
}()

// For returns the fastest kernel that this CPU has for op on dtype.
func For(dtype DType, op Op) (Kernel, error) {
	if int(dtype) >= len(dtypes) || dtype == Opaque {
		return nil, errkind.Unsupported.Errorf("hccl cannot reduce this dtype; convert the tensor to a common one, such as float32")
	}
	if op >= opCount || kernels[dtype][op] == nil {
		return nil, errkind.Runtime.Errorf("Cannot use ReduceOp.%v with %v tensors", op, dtype)
	}
	return kernels[dtype][op], nil
}

// component returns the real type that op on dtype comes down to.
func component(dtype DType, op Op) DType {
	if op == Sum || op == Avg {
		switch dtype {
		case Complex32:
			return Float16
		case Complex64:
			return Float32
		case Complex128:
			return Float64
		}
	}
	return dtype
}

// assemble joins the vector kernel, if there is one, to its portable twin,
// which finishes what is too short for a vector.
func assemble(dtype DType, op Op) Kernel {
	rest, bulk := portable(dtype, op), vector(dtype, op)
	switch {
	case rest == nil:
		return nil
	case bulk == nil:
		return func(target []byte, sources [][]byte) { rest(target, sources, 0) }
	}
	return func(target []byte, sources [][]byte) {
		if done := bulk(target, sources); done < len(target) {
			rest(target, sources, done)
		}
	}
}
