package main

// #include "abi/ops.h"
import "C"

import (
	"runtime/cgo"
	"slices"
	"strings"
	"unsafe"

	"torchnpugo/npucore/device"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/ops"
)

func init() {
	expose("named_ops", func(nothing) (map[string][]string, error) { return ops.Named(), nil })
}

func cFlag(set bool) C.uint8_t {
	if set {
		return 1
	}
	return 0
}

func traitsToC(t ops.Traits) C.npu_op_traits {
	return C.npu_op_traits{
		whole: cFlag(t.Whole), whole_if_suspect: cFlag(t.WholeIfSuspect),
		indexes_first: cFlag(t.IndexesFirst), own_backward: cFlag(t.OwnBackward), autocast: C.uint8_t(t.Autocast),
	}
}

//export npuOpTraits
func npuOpTraits(name *C.char, traits *C.npu_op_traits) (failure *C.npu_error) {
	defer contain(&failure)
	*traits = traitsToC(ops.TraitsOf(limits.ParseOp(C.GoString(name))))
	return nil
}

//export npuOpRecord
func npuOpRecord(schema *C.npu_op_schema, result *C.npu_op_record) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		record := ops.For(npus.Chip(), ops.Schema{
			Op:               limits.ParseOp(C.GoString(schema.name)),
			Arguments:        strings.Fields(C.GoString(schema.arguments)),
			Outs:             int(schema.out_count),
			ReadsValues:      schema.reads_values != 0,
			HasOnlyCPUKernel: schema.has_only_cpu_kernel != 0,
			IsCaptured:       schema.is_captured != 0,
		})
		filter := record.Filter()
		copy(unsafe.Slice((*limits.Values)(result.suspects), len(record.Arguments)), filter.ByPosition)
		launches := process.Launches(record.Op)
		keepForC(launches)
		*result = C.npu_op_record{
			launches:           (*C.int64_t)(unsafe.Pointer(launches)),
			handle:             C.uintptr_t(cgo.NewHandle(record)),
			traits:             traitsToC(record.Traits),
			waits:              C.uint8_t(record.Wait.When),
			wait_is_doubtful:   cFlag(record.Wait.Doubtful),
			wait_argument:      C.int32_t(slices.Index(record.Arguments, record.Wait.Argument)),
			contiguous_results: cFlag(npus.Strict() && record.HasContiguousResults()),
			always_suspect:     cFlag(filter.Always),
			suspect_dtypes:     C.uint64_t(filter.AnyTensor),
			suspect_ranks:      C.uint64_t(filter.Ranks),
			suspect_oddities:   C.uint8_t(filter.Oddities),
			suspects:           result.suspects,
		}
		return nil
	})
}

//export npuJudge
func npuJudge(handle C.uintptr_t, given *C.npu_argument, result *C.npu_judgement) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		record := cgo.Handle(handle).Value().(*ops.Record)
		arguments := make([]limits.Argument, len(record.Arguments))
		for i, argument := range unsafe.Slice(given, len(arguments)) {
			arguments[i] = argumentFromC(record.Arguments[i], argument)
			arguments[i].IsOut = i >= len(arguments)-record.Outs
		}
		judgement := process.Judge(record, arguments)
		*result = C.npu_judgement{findings: findingsToC(judgement.Findings), strict: cFlag(npus.Strict()), downcasts: cFlag(judgement.Downcasts)}
		if npus.Strict() {
			overrideToC(record, judgement.Override, result)
		}
		result.conversion = conversionToC(record.Arguments, record.Convert(arguments))
		return nil
	})
}

func overrideToC(record *ops.Record, override limits.Override, result *C.npu_judgement) {
	result.overridden = C.int32_t(slices.Index(record.Arguments, override.Argument))
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&result.override_text)), len(result.override_text)-1), override.Text)
}

func conversionToC(names []string, conversion ops.Conversion) (result C.npu_conversion) {
	for name, value := range conversion.Arguments {
		position := slices.Index(names, name)
		result.changed |= 1 << position
		result.arguments[position] = C.int8_t(value)
		if slices.Contains(conversion.Updated, name) {
			result.updated |= 1 << position
		}
	}
	for i, dtype := range conversion.Results {
		result.results[i] = C.int8_t(dtype)
		result.result_count++
	}
	return result
}

// argumentFromC copies no sizes and no text.
func argumentFromC(name string, a C.npu_argument) limits.Argument {
	integers := func(first *C.int64_t, count int) []int64 { return unsafe.Slice((*int64)(first), count) }
	tensors := make([]limits.Tensor, a.tensor_count)
	for i, t := range unsafe.Slice(a.tensors, len(tensors)) {
		tensors[i] = limits.Tensor{
			DType: limits.OfScalarType(uint8(t.dtype)), OnCard: t.on_card != 0, Card: int(t.card),
			Shape: integers(t.shape, int(t.rank)), Strides: integers(t.strides, int(t.rank)),
			Format: limits.Format(t.format), Offset: int64(t.offset), Stored: int64(t.stored),
		}
	}
	return limits.Argument{
		Name: name, Given: a.given != 0, Tensors: tensors, Integers: integers(a.integers, int(a.integer_count)),
		Real: float64(a.real), Text: unsafe.String((*byte)(unsafe.Pointer(a.text)), a.text_length),
	}
}
