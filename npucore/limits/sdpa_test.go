package limits

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func selfAttention(dtype DTypes, shape ...int64) SDPA {
	operand := Tensor{DType: dtype, Shape: shape}
	return SDPA{Query: operand, Key: operand, Value: operand}
}

func TestThePathOfAttention(t *testing.T) {
	mask := func(dtype DTypes, shape ...int64) func(*SDPA) {
		return func(a *SDPA) { a.Mask = Tensor{DType: dtype, Shape: shape} }
	}
	of := func(dtype DTypes, shape ...int64) func(*SDPA) {
		return func(a *SDPA) { *a = selfAttention(dtype, shape...) }
	}
	for i, c := range []struct {
		change func(*SDPA)
		path   AttentionPath
		rule   string
	}{
		{func(a *SDPA) { a.Dropout, a.IsCausal, a.OnlyMath = 0.1, true, true }, FusedPath, ""},
		{func(a *SDPA) { a.OnlyMath, a.Compatible = true, true }, PlainPath, ""},
		{mask(Bool, 2, 1, 1024, 1024), FusedPath, ""},
		{mask(Bool, 2, 1, 1, 1024), FusedPathExpandingMask, ""},
		{mask(Bool, 3, 1, 1, 1024), NoPath, ""},
		{mask(BFloat16, 1024, 1024), PlainPath, "sdpa/plain_for_additive_mask"},
		{mask(Float32, 1024, 1024), NoPath, "sdpa/mask_dtype"},
		{mask(Int64, 1024, 1024), NoPath, ""},
		{of(Float16, 2, 4, 1024, 6), FusedPath, ""},
		{of(Float32, 2, 4, 1024, 6), PlainPath, "sdpa/plain_for_float32_head_size"},
		{of(Float32, 2, 4, 64, 6), PlainPath, ""},
		{of(Float16, 2, 4, 1024, 512), FusedPath, ""},
		{of(Float16, 2, 4, 1024, 513), PlainPath, "sdpa/plain_for_head_size"},
		{of(Float16, 8, 1024, 64), PlainPath, "sdpa/plain_for_rank"},
		{of(Float64, 2, 4, 1024, 64), PlainPath, ""},
		{of(Float32, Symbolic, Symbolic, Symbolic, Symbolic), FusedPath, ""},
		{func(a *SDPA) { a.Query.Shape = []int64{Symbolic, 8, Symbolic, 64} }, FusedPath, ""},
		{func(a *SDPA) { a.Query.Shape = []int64{2, 1, 8, 64} }, PlainPath, ""},
		{func(a *SDPA) { a.Query.Shape = []int64{1, 4, 8, 64} }, NoPath, "sdpa/broadcast"},
	} {
		call := selfAttention(BFloat16, 2, 4, 1024, 64)
		c.change(&call)
		path, judgement := call.Judge(a2)
		assert.Equal(t, []any{c.path, c.rule}, []any{path, first(judgement.Findings).Rule}, "case %d", i)
	}
	call := selfAttention(Float16, 2, 4, 1024, 64)
	path, judgement := call.Judge(firstGeneration)
	assert.Equal(t, []any{PlainPath, "sdpa/plain_on_this_chip"}, []any{path, first(judgement.Findings).Rule})
}

func TestOnlyOperandsThatFitReachTheFusedKernel(t *testing.T) {
	random, fused := rand.New(rand.NewPCG(5, 6)), 0
	operand := func(dtype DTypes) Tensor {
		shape := make([]int64, min(random.IntN(24), 4+random.IntN(10)/9))
		for i := range shape {
			shape[i] = []int64{2, 2, 2, 2, 2, 2, 2, 2, 1, 4, 0}[random.IntN(11)]
		}
		return Tensor{DType: dtype, Shape: shape}
	}
	for range 20000 {
		call := SDPA{Query: operand(Float16), Key: operand(Float16), Value: operand(Float16), Mask: operand(Bool)}
		if path, _ := call.Judge(a2); path >= FusedPath {
			fused++
			query, key := call.Query.Shape, call.Key.Shape
			require.Equal(t, []int64{query[dimB], 0, query[dimD]}, []int64{key[dimB], query[dimN] % key[dimN], key[dimD]})
			require.Equal(t, key[:dimD], call.Value.Shape[:dimD])
		}
	}
	assert.Greater(t, fused, 50)
}
