package limits

import "slices"

// Tensor has the dtype that it would have on a card.
type Tensor struct {
	DType          DTypes
	Shape, Strides []int64 // only of a tensor on the card
	// OnCard is false for a tensor on the host, and for one that is sparse, nested, traced or a subclass.
	OnCard bool
	Card   int
	Format Format
	// Offset and Stored count elements: those ahead of the tensor in its storage, and all that are there.
	Offset, Stored int64
}

// Format is how a card lays a storage out: a value of torch_npu.Format.
type Format int32

// IsTiled is false for NCHW, NHWC, ND and NCDHW, which every kernel takes.
func (f Format) IsTiled() bool { return !slices.Contains([]Format{0, 1, 2, 30}, f) }

// FRACTAL_NZ, and its variants with other tiles.
func (f Format) isNZ() bool { return f == 29 || f >= 50 && f <= 54 }

func (t Tensor) isEmpty() bool { return slices.Contains(t.Shape, 0) }

func (t Tensor) isPlural() bool {
	return slices.ContainsFunc(t.Shape, func(size int64) bool { return size > 1 })
}

func (t Tensor) isContiguous() bool {
	expected := int64(1)
	for i, stride := range slices.Backward(t.Strides) {
		if t.Shape[i] != 1 && stride != expected {
			return t.isEmpty()
		}
		expected *= t.Shape[i]
	}
	return true
}

// extent is the size of a dimension, which may count from the end. It is 0 if there is none.
func (t Tensor) extent(dim int) int64 {
	if dim >= 0 {
		dim -= len(t.Shape)
	}
	return fromEnd(t.Shape, -dim)
}

func (t Tensor) elementCount() int64 {
	count := int64(1)
	for _, size := range t.Shape {
		count *= size
	}
	return count
}

// isStretchedBy reports whether a broadcast with the other tensor gives a new shape.
func (t Tensor) isStretchedBy(other Tensor) bool {
	for dim := -len(other.Shape); dim < 0; dim++ {
		if t.extent(dim) == 1 && other.extent(dim) > 1 {
			return true
		}
	}
	return t.OnCard && len(other.Shape) > len(t.Shape)
}

// fromEnd returns the nth size from the end, or 0.
func fromEnd(shape []int64, n int) int64 {
	if n < 1 || len(shape) < n {
		return 0
	}
	return shape[len(shape)-n]
}
