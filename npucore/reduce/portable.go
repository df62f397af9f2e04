package reduce

import "unsafe"

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// block is how many elements are accumulated at a time, on the stack.
const block = 128

// portable returns the plain Go kernel, or nil if op has no meaning for dtype.
func portable(dtype DType, op Op) partial {
	switch dtype {
	case Bool:
		return logical(op)
	case Int8:
		return native[int8](op)
	case Int16:
		return native[int16](op)
	case Int32:
		return native[int32](op)
	case Int64:
		return native[int64](op)
	case Uint8:
		return native[uint8](op)
	case Uint16:
		return native[uint16](op)
	case Uint32:
		return native[uint32](op)
	case Uint64:
		return native[uint64](op)
	case Float8E4M3:
		return widened[uint8](op, e4m3)
	case Float8E5M2:
		return widened[uint8](op, e5m2)
	case Float16:
		return widened[uint16](op, float16)
	case BFloat16:
		return widened[uint16](op, bfloat16)
	case Float32:
		return native[float32](op)
	case Float64:
		return native[float64](op)
	}
	return nil
}

func logical(op Op) partial {
	switch op {
	case Sum, Max:
		return native[uint8](Max)
	case Product, Min:
		return native[uint8](Min)
	}
	return nil
}

func native[T number](op Op) partial {
	return func(target []byte, sources [][]byte, start int) {
		var buffer [block]T
		out := elements[T](target[start:])
		for at := 0; at < len(out); at += block {
			total := buffer[:min(block, len(out)-at)]
			copy(total, elements[T](sources[0][start:])[at:])
			for _, source := range sources[1:] {
				combine(op, total, elements[T](source[start:])[at:])
			}
			if op == Avg {
				divide(total, len(sources))
			}
			copy(out[at:], total)
		}
	}
}

func widened[T uint8 | uint16](op Op, format *minifloat) partial {
	return func(target []byte, sources [][]byte, start int) {
		var buffer, next [block]float32
		out := elements[T](target[start:])
		for at := 0; at < len(out); at += block {
			total := buffer[:min(block, len(out)-at)]
			widen(format, total, elements[T](sources[0][start:])[at:])
			for _, source := range sources[1:] {
				widen(format, next[:len(total)], elements[T](source[start:])[at:])
				combine(op, total, next[:])
			}
			if op == Avg {
				divide(total, len(sources))
			}
			narrow(format, out[at:], total)
		}
	}
}

func combine[T number](op Op, total, next []T) {
	next = next[:len(total)]
	switch op {
	case Product:
		for i, x := range next {
			total[i] *= x
		}
	case Min:
		for i, x := range next {
			total[i] = min(total[i], x)
		}
	case Max:
		for i, x := range next {
			total[i] = max(total[i], x)
		}
	default:
		for i, x := range next {
			total[i] += x
		}
	}
}

func divide[T number](total []T, count int) {
	if int(T(count)) != count { // the count does not fit an 8-bit type
		for i, x := range total {
			total[i] = T(int(x) / count)
		}
		return
	}
	for i := range total {
		total[i] /= T(count)
	}
}

func elements[T number](bytes []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(element)))
}
