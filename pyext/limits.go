package main

// #include "abi/limits.h"
import "C"

import (
	"slices"
	"strings"

	"torchnpugo/npucore/device"
	"torchnpugo/npucore/limits"
)

type fusedCall struct {
	limits.FusedCall
	Op string `json:"op"`
}

func init() {
	expose("fused_op_arguments", func(call fusedCall) ([]string, error) {
		return limits.FusedArguments(call.Op), nil
	})
	exposeOnDevices("fused_op_breach", func(npus *device.Runtime, call fusedCall) (string, error) {
		return limits.FusedBreach(npus.Chip(), call.Op, call.FusedCall), nil
	})
}

func cFlag(set bool) C.int32_t {
	if set {
		return 1
	}
	return 0
}

//export npuChipLimits
func npuChipLimits(result *C.npu_chip_limits) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		tensors := limits.ForTensors(npus.Chip())
		result.refused_new = C.uint64_t(tensors.RefusedNew)
		result.refused_casts = C.uint64_t(tensors.RefusedCasts)
		result.strict = cFlag(npus.Strict())
		return nil
	})
}

//export npuOpLimits
func npuOpLimits(name, arguments *C.char, result *C.npu_op_limits) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		op := limits.ForOp(npus.Chip(), C.GoString(name))
		*result = C.npu_op_limits{refused: C.uint64_t(op.Refused), falls_back: cFlag(op.FallsBack)}
		for position, argument := range strings.Fields(C.GoString(arguments)) {
			if slices.Contains(op.Arguments, argument) {
				result.arguments |= 1 << position
			}
		}
		return nil
	})
}

//export npuCollectiveLimits
func npuCollectiveLimits(collective, reduction *C.char, refused *C.uint64_t) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		*refused = C.uint64_t(limits.ForCollective(npus.Chip(), C.GoString(collective), C.GoString(reduction)))
		return nil
	})
}

//export npuOpIsWhole
func npuOpIsWhole(name *C.char, whole *C.int32_t) (failure *C.npu_error) {
	defer contain(&failure)
	*whole = cFlag(limits.IsWhole(C.GoString(name)))
	return nil
}
