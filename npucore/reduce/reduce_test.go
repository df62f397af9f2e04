package reduce

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var formats = map[DType]*minifloat{Float8E4M3: e4m3, Float8E5M2: e5m2, Float16: float16, BFloat16: bfloat16}

// decode is the textbook formula, and shares no arithmetic with widen.
func decode(f *minifloat, code uint32) float64 {
	fraction := float64(code % (1 << f.fractionBits))
	exponent := int(code >> f.fractionBits % (1 << f.exponentBits))
	scale := 2 - 1<<(f.exponentBits-1) - int(f.fractionBits)
	top := exponent == 1<<f.exponentBits-1
	var value float64
	switch {
	case top && f.hasInfinity && fraction == 0:
		value = math.Inf(1)
	case top && (f.hasInfinity || fraction == float64(int(1)<<f.fractionBits-1)):
		value = math.NaN()
	case exponent == 0:
		value = math.Ldexp(fraction, scale)
	default:
		value = math.Ldexp(fraction+float64(int(1)<<f.fractionBits), scale+exponent-1)
	}
	if code>>(f.exponentBits+f.fractionBits) == 1 {
		return -value
	}
	return value
}

func encode(f *minifloat, value float32) uint32 {
	var code [1]uint16
	narrow(f, code[:], []float32{value})
	return uint32(code[0])
}

func same(a, b float64) bool {
	return math.IsNaN(a) && math.IsNaN(b) || math.Float64bits(a) == math.Float64bits(b)
}

func TestEveryCodeWidensExactly(t *testing.T) {
	for dtype, f := range formats {
		for code := range uint32(1) << (8 * dtype.Size()) {
			var wide [1]float32
			widen(f, wide[:], []uint16{uint16(code)})
			if want := decode(f, code); !same(want, float64(wide[0])) || !same(want, decode(f, encode(f, wide[0]))) {
				t.Fatalf("%v code %#x is %v, and widened to %v", dtype, code, want, wide[0])
			}
		}
	}
}

func TestNarrowingRoundsToNearestEven(t *testing.T) {
	for dtype, f := range formats {
		for code := range f.largest + 1 {
			gap := decode(f, code+1) - decode(f, code)
			if code == f.largest { // the next code is infinity or NaN
				gap = decode(f, code) - decode(f, code-1)
			}
			tie := float32(decode(f, code) + gap/2)
			got := [...]uint32{encode(f, math.Nextafter32(tie, 0)), encode(f, tie), encode(f, math.Nextafter32(tie, math.MaxFloat32))}
			if want := [...]uint32{code, code + code%2, code + 1}; got != want {
				t.Fatalf("%v around %v gives codes %#x, not %#x", dtype, tie, got, want)
			}
		}
		assert.Equal(t, f.largest+1, encode(f, math.MaxFloat32), dtype)
	}
}

func floatsToBytes(dtype DType, values []float64) (bytes []byte) {
	for _, value := range values {
		switch dtype {
		case Float64:
			bytes = binary.LittleEndian.AppendUint64(bytes, math.Float64bits(value))
		case Float32:
			bytes = binary.LittleEndian.AppendUint32(bytes, math.Float32bits(float32(value)))
		case Float16, BFloat16:
			bytes = binary.LittleEndian.AppendUint16(bytes, uint16(encode(formats[dtype], float32(value))))
		default:
			bytes = append(bytes, byte(encode(formats[dtype], float32(value))))
		}
	}
	return bytes
}

func floatAt(dtype DType, bytes []byte, index int) float64 {
	bytes = bytes[index*dtype.Size():]
	switch dtype {
	case Float64:
		return math.Float64frombits(binary.LittleEndian.Uint64(bytes))
	case Float32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(bytes)))
	}
	return decode(formats[dtype], uint32(binary.LittleEndian.Uint16(bytes)))
}

func awkwardFloats(random *rand.Rand, count int) []float64 {
	special := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 65504, -60000, 6e-8, 1e-40, 3e38}
	values := make([]float64, count)
	for i := range values {
		if values[i] = random.NormFloat64() * 100; random.IntN(4) == 0 {
			values[i] = special[random.IntN(len(special))]
		}
	}
	return values
}

// shifted copies bytes to an address that is offset past an aligned one.
func shifted(bytes []byte, offset int) []byte {
	return append(make([]byte, offset, 256+len(bytes)), bytes...)[offset:]
}

func TestVectorKernelsAgreeWithTheirTwins(t *testing.T) {
	if vector(Float32, Sum) == nil {
		t.Skip("this CPU or build has no vector kernels")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, dtype := range []DType{Float16, BFloat16, Float32, Float64} {
		for op := range opCount {
			require.NotNil(t, vector(dtype, op))
			for _, count := range []int{0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 1000} {
				for _, ranks := range []int{1, 2, 3, 8} {
					sources := make([][]byte, ranks)
					for i := range sources {
						sources[i] = shifted(floatsToBytes(dtype, awkwardFloats(random, count)), random.IntN(8)*dtype.Size())
					}
					want := make([]byte, count*dtype.Size())
					portable(dtype, op)(want, sources, 0)
					got := sources[random.IntN(ranks)]
					kernels[dtype][op](got, sources)
					require.Zero(t, got[:len(got)+1][len(got)], "wrote past the end")
					for i := range count {
						if a, b := floatAt(dtype, want, i), floatAt(dtype, got, i); !same(a, b) {
							t.Fatalf("%v of %d %v[%d], element %d: portable %v, vector %v", op, ranks, dtype, count, i, a, b)
						}
					}
				}
			}
		}
	}
}

// repeated makes buffers long enough for both the vector and the portable kernel.
func repeated(dtype DType, value float64) []byte {
	if dtype >= Float8E4M3 {
		return slices.Repeat(floatsToBytes(dtype, []float64{value}), 163)
	}
	return slices.Repeat(binary.LittleEndian.AppendUint64(nil, uint64(int64(value)))[:dtype.Size()], 163)
}

func expect(t *testing.T, dtype DType, op Op, want float64, values ...float64) {
	t.Helper()
	var sources [][]byte
	for _, value := range values {
		sources = append(sources, repeated(dtype, value))
	}
	kernel, err := For(dtype, op)
	require.NoError(t, err)
	got := make([]byte, len(sources[0]))
	kernel(got, sources)
	assert.Equal(t, repeated(dtype, want), got, "%v of %v %v", op, dtype, values)
}

func TestEveryOpOnEveryRealType(t *testing.T) {
	for dtype := Int8; dtype <= Float64; dtype++ {
		for op, want := range map[Op]float64{Sum: 6, Product: 4, Min: 1, Max: 4, Avg: 2} {
			expect(t, dtype, op, want, 1, 4, 1)
		}
	}
	for op, want := range map[Op]float64{Sum: 1, Product: 0, Min: 0, Max: 1} {
		expect(t, Bool, op, want, 1, 0, 1)
	}
}

func TestNarrowFloatsAccumulateInFloat32(t *testing.T) {
	expect(t, Float16, Avg, 60000, 60000, 60000, 60000)
	expect(t, Float16, Sum, 2050, 2048, 1, 1)
	expect(t, BFloat16, Sum, 258, 256, 1, 1)
	expect(t, Float8E4M3, Sum, 18, 16, 1, 1)
}

func TestIntegersWrapAndTruncate(t *testing.T) {
	expect(t, Int8, Sum, -56, 100, 100)
	expect(t, Int32, Avg, -1, -1, -2)
	expect(t, Int16, Min, -3, 2, -3)
	expect(t, Int8, Avg, -1, slices.Repeat([]float64{-1}, 128)...)
}

func TestComplexNumbersSumByParts(t *testing.T) {
	kernel, err := For(Complex64, Sum)
	require.NoError(t, err)
	got := make([]byte, 8)
	kernel(got, [][]byte{floatsToBytes(Float32, []float64{1, 2}), floatsToBytes(Float32, []float64{10, 20})})
	assert.Equal(t, floatsToBytes(Float32, []float64{11, 22}), got)
}

func TestMeaninglessReductionsAreRefused(t *testing.T) {
	for _, c := range []struct {
		dtype DType
		op    Op
		want  string
	}{
		{Bool, Avg, "ReduceOp.AVG with bool"},
		{Complex64, Max, "ReduceOp.MAX with complex64"},
		{Opaque, Sum, "cannot reduce this dtype"},
		{200, Sum, "cannot reduce this dtype"},
		{Float32, 9, "op(9)"},
	} {
		_, err := For(c.dtype, c.op)
		assert.ErrorContains(t, err, c.want)
	}
}

func BenchmarkSum(b *testing.B) {
	const size = 128 << 10
	sources := [][]byte{make([]byte, size), make([]byte, size)}
	for _, dtype := range []DType{Float32, Float16, BFloat16} {
		for name, kernel := range map[string]Kernel{
			"fastest":  kernels[dtype][Sum],
			"portable": func(target []byte, sources [][]byte) { portable(dtype, Sum)(target, sources, 0) },
		} {
			b.Run(fmt.Sprint(dtype, "/", name), func(b *testing.B) {
				b.SetBytes(size)
				for b.Loop() {
					kernel(sources[0], sources)
				}
			})
		}
	}
}
