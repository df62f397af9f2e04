package reduce

import "math"

// A minifloat is a binary floating-point format narrower than float32.
type minifloat struct {
	exponentBits, fractionBits uint32
	largest                    uint32 // the code of the largest finite value
	nan                        uint32
	hasInfinity                bool // its code follows largest; without it, overflow gives NaN
}

var (
	e4m3     = &minifloat{exponentBits: 4, fractionBits: 3, largest: 0x7e, nan: 0x7f}
	e5m2     = &minifloat{exponentBits: 5, fractionBits: 2, largest: 0x7b, nan: 0x7f, hasInfinity: true}
	float16  = &minifloat{exponentBits: 5, fractionBits: 10, largest: 0x7bff, nan: 0x7e00, hasInfinity: true}
	bfloat16 = &minifloat{exponentBits: 8, fractionBits: 7, largest: 0x7f7f, nan: 0x7fc0, hasInfinity: true}
)

// The layout of float32.
const (
	wideFractionBits = 23
	wideBias         = 127
	wideSign         = 1 << 31
	wideInfinity     = 0x7f800000
	wideNaN          = 0x7fc00000
)

// geometry returns the position of the sign, how many more fraction bits
// float32 has, and the difference of the biases in float32's exponent field.
func (f *minifloat) geometry() (signBit, extraBits, rebias uint32) {
	bias := uint32(1)<<(f.exponentBits-1) - 1
	return f.exponentBits + f.fractionBits, wideFractionBits - f.fractionBits, (wideBias - bias) << wideFractionBits
}

func widen[T uint8 | uint16](f *minifloat, wide []float32, codes []T) {
	codes = codes[:len(wide)]
	if f == bfloat16 {
		for i, code := range codes {
			wide[i] = math.Float32frombits(uint32(code) << 16)
		}
		return
	}
	signBit, extraBits, rebias := f.geometry()
	smallestNormal := rebias + 1<<wideFractionBits
	for i, code := range codes {
		magnitude := uint32(code) &^ (1 << signBit)
		bits := magnitude<<extraBits + rebias
		switch {
		case magnitude == f.largest+1 && f.hasInfinity:
			bits = wideInfinity
		case magnitude > f.largest:
			bits = wideNaN
		case bits < smallestNormal:
			// Lend the subnormal a leading one, and subtract it again.
			bits = math.Float32bits(math.Float32frombits(bits+1<<wideFractionBits) - math.Float32frombits(smallestNormal))
		}
		wide[i] = math.Float32frombits(bits | uint32(code)>>signBit<<31)
	}
}

// narrow rounds to nearest, ties to even.
func narrow[T uint8 | uint16](f *minifloat, codes []T, wide []float32) {
	codes = codes[:len(wide)]
	signBit, extraBits, rebias := f.geometry()
	smallestNormal := rebias + 1<<wideFractionBits
	// In a sum with this, float32's last place is the format's smallest subnormal.
	anchor := smallestNormal + extraBits<<wideFractionBits
	for i, value := range wide {
		bits := math.Float32bits(value)
		magnitude := bits &^ wideSign
		var code uint32
		switch {
		case magnitude > wideInfinity:
			codes[i] = T(f.nan)
			continue
		case magnitude < smallestNormal:
			code = math.Float32bits(math.Float32frombits(magnitude)+math.Float32frombits(anchor)) - anchor
		default:
			belowHalf := uint32(1)<<(extraBits-1) - 1
			code = min((magnitude-rebias+belowHalf+magnitude>>extraBits&1)>>extraBits, f.largest+1)
		}
		codes[i] = T(code | bits>>31<<signBit)
	}
}
