package main

// #include "abi/ops.h"
import "C"

import (
	"unsafe"

	"torchnpugo/npucore/device"
	"torchnpugo/npucore/limits"
)

//export npuJudgeAttention
func npuJudgeAttention(call *C.npu_attention_call, path *C.uint8_t, result *C.npu_judgement) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		taken, judgement := process.JudgeAttention(&limits.SDPA{
			Query: operandFromC(call.query), Key: operandFromC(call.key), Value: operandFromC(call.value), Mask: operandFromC(call.mask),
			Dropout: float64(call.dropout), IsCausal: call.is_causal != 0, OnlyMath: call.only_math != 0,
			HasTangents: call.has_tangents != 0, IsDifferentiatedAgain: call.is_differentiated_again != 0,
		})
		*path = C.uint8_t(taken)
		*result = C.npu_judgement{findings: findingsToC(judgement.Findings), strict: cFlag(npus.Strict())}
		return nil
	})
}

func operandFromC(operand C.npu_attention_operand) limits.Tensor {
	if operand.given == 0 {
		return limits.Tensor{}
	}
	return limits.Tensor{DType: limits.OfScalarType(uint8(operand.dtype)), Shape: unsafe.Slice((*int64)(operand.shape), operand.rank)}
}
