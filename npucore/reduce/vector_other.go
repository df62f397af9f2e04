//go:build !amd64 || purego

package reduce

func vector(DType, Op) func(target []byte, sources [][]byte) int { return nil }
