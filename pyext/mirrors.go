package main

// #include "abi/device.h"
// #include "abi/hccl.h"
// #include "abi/ops.h"
import "C"

import (
	"unsafe"

	"torchnpugo/npucore/arena"
	"torchnpugo/npucore/collective"
	"torchnpugo/npucore/errkind"
	"torchnpugo/npucore/footprint"
	"torchnpugo/npucore/graph"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/ops"
	"torchnpugo/npucore/order"
	"torchnpugo/npucore/reduce"
	"torchnpugo/npucore/settings"
)

// What crosses between Go and C with no conversion. Arrays of different lengths are different
// types, so the build fails on the line where the two sides part.

// Layouts.
var (
	_ [unsafe.Sizeof(order.Access{})]byte          = [unsafe.Sizeof(C.npu_access{})]byte{}
	_ [unsafe.Offsetof(order.Access{}.Layout)]byte = [unsafe.Offsetof(C.npu_access{}.layout)]byte{}
	_ [unsafe.Offsetof(order.Access{}.Writes)]byte = [unsafe.Offsetof(C.npu_access{}.writes)]byte{}
	_ [unsafe.Offsetof(order.Access{}.Feeds)]byte  = [unsafe.Offsetof(C.npu_access{}.feeds)]byte{}
	_ [unsafe.Sizeof(order.Signals{})]byte         = [unsafe.Sizeof(C.npu_signals{})]byte{}
	_ [unsafe.Offsetof(order.Signals{}.Waits)]byte = [unsafe.Offsetof(C.npu_signals{}.waits)]byte{}

	_ [unsafe.Offsetof(order.Signals{}.Copies)]byte = [unsafe.Offsetof(C.npu_signals{}.copies)]byte{}
	_ [unsafe.Offsetof(order.Signals{}.Graphs)]byte = [unsafe.Offsetof(C.npu_signals{}.graphs)]byte{}

	_ [graph.HostWait]byte     = [C.NPU_NEED_HOST_WAIT]byte{}
	_ [graph.PageableCopy]byte = [C.NPU_NEED_PAGEABLE_COPY]byte{}
	_ [graph.BlockingCopy]byte = [C.NPU_NEED_BLOCKING_COPY]byte{}
)

// abi/gate.h.
var (
	_ [errkind.Runtime]byte     = [C.NPU_ERROR_RUNTIME]byte{}
	_ [errkind.Value]byte       = [C.NPU_ERROR_VALUE]byte{}
	_ [errkind.OutOfMemory]byte = [C.NPU_ERROR_OUT_OF_MEMORY]byte{}
	_ [errkind.Unsupported]byte = [C.NPU_ERROR_UNSUPPORTED]byte{}
	_ [errkind.Distributed]byte = [C.NPU_ERROR_DISTRIBUTED]byte{}
)

// abi/device.h.
var (
	_ [settings.MaxDevices]byte = [C.NPU_MAX_DEVICES]byte{}
	_ [arena.GranuleBits]byte   = [C.NPU_GRANULE_BITS]byte{}
	_ [arena.AddressBits]byte   = [C.NPU_ADDRESS_BITS]byte{}
	_ [order.CallbackID]byte    = [C.NPU_CALLBACK_STREAM]byte{}
	_ [arena.None]byte          = [C.NPU_OWNER_NONE]byte{}
	_ [arena.Device]byte        = [C.NPU_OWNER_DEVICE]byte{}
	_ [arena.Pinned]byte        = [C.NPU_OWNER_PINNED]byte{}
	_ [arena.Host]byte          = [C.NPU_OWNER_HOST]byte{}
	_ [arena.Scratch]byte       = [C.NPU_OWNER_SCRATCH]byte{}
	_ [footprint.Backward]byte  = [C.NPU_PHASE_BACKWARD]byte{}
	_ [footprint.Recompute]byte = [C.NPU_PHASE_RECOMPUTE]byte{}
	_ [order.Dense]byte         = [C.NPU_LAYOUT_DENSE]byte{}
	_ [order.Strided]byte       = [C.NPU_LAYOUT_STRIDED]byte{}
	_ [order.Indexed]byte       = [C.NPU_LAYOUT_INDEXED]byte{}
)

// abi/attention.h.
var (
	_ [-limits.Symbolic]byte              = [-C.NPU_SYMBOLIC_SIZE]byte{}
	_ [limits.NoPath]byte                 = [C.NPU_ATTENTION_NO_PATH]byte{}
	_ [limits.PlainPath]byte              = [C.NPU_ATTENTION_PLAIN]byte{}
	_ [limits.FusedPath]byte              = [C.NPU_ATTENTION_FUSED]byte{}
	_ [limits.FusedPathExpandingMask]byte = [C.NPU_ATTENTION_FUSED_EXPANDING_MASK]byte{}
)

// abi/ops.h.
var (
	_ [limits.MixedDTypes]byte = [C.NPU_ODDITY_MIXED_DTYPES]byte{}
	_ [limits.Strided]byte     = [C.NPU_ODDITY_STRIDED]byte{}
	_ [limits.Empty]byte       = [C.NPU_ODDITY_EMPTY]byte{}
	_ [limits.Tiled]byte       = [C.NPU_ODDITY_TILED]byte{}
	_ [ops.Uncast]byte         = [C.NPU_AUTOCAST_UNCAST]byte{}
	_ [ops.LowPrecision]byte   = [C.NPU_AUTOCAST_LOW_PRECISION]byte{}
	_ [ops.Float32]byte        = [C.NPU_AUTOCAST_FLOAT32]byte{}
	_ [ops.Float32Result]byte  = [C.NPU_AUTOCAST_FLOAT32_RESULT]byte{}
	_ [ops.Widest]byte         = [C.NPU_AUTOCAST_WIDEST]byte{}
	_ [ops.Refused]byte        = [C.NPU_AUTOCAST_REFUSED]byte{}
	_ [ops.Never]byte          = [C.NPU_WAITS_NEVER]byte{}
	_ [ops.Always]byte         = [C.NPU_WAITS_ALWAYS]byte{}
	_ [ops.UnlessSized]byte    = [C.NPU_WAITS_UNLESS_SIZED]byte{}
	_ [ops.ForMasks]byte       = [C.NPU_WAITS_FOR_MASKS]byte{}
	_ [ops.ForHostTensors]byte = [C.NPU_WAITS_FOR_HOST_TENSORS]byte{}
	_ [ops.ForHostCopies]byte  = [C.NPU_WAITS_FOR_HOST_COPIES]byte{}
)

// abi/hccl.h.
var (
	_ [collective.Barrier]byte        = [C.NPU_HCCL_BARRIER]byte{}
	_ [collective.AllReduce]byte      = [C.NPU_HCCL_ALL_REDUCE]byte{}
	_ [collective.Reduce]byte         = [C.NPU_HCCL_REDUCE]byte{}
	_ [collective.Broadcast]byte      = [C.NPU_HCCL_BROADCAST]byte{}
	_ [collective.AllGather]byte      = [C.NPU_HCCL_ALL_GATHER]byte{}
	_ [collective.ReduceScatter]byte  = [C.NPU_HCCL_REDUCE_SCATTER]byte{}
	_ [collective.Gather]byte         = [C.NPU_HCCL_GATHER]byte{}
	_ [collective.Scatter]byte        = [C.NPU_HCCL_SCATTER]byte{}
	_ [collective.AllToAll]byte       = [C.NPU_HCCL_ALL_TO_ALL]byte{}
	_ [collective.Send]byte           = [C.NPU_HCCL_SEND]byte{}
	_ [collective.Recv]byte           = [C.NPU_HCCL_RECV]byte{}
	_ [collective.Plain]byte          = [C.NPU_HCCL_PLAIN]byte{}
	_ [collective.Batched]byte        = [C.NPU_HCCL_BATCHED]byte{}
	_ [collective.Grouped]byte        = [C.NPU_HCCL_GROUPED]byte{}
	_ [limits.SingleForm]byte         = [C.NPU_HCCL_SINGLE_FORM]byte{}
	_ [limits.ListForm]byte           = [C.NPU_HCCL_LIST_FORM]byte{}
	_ [limits.CoalescedListsForm]byte = [C.NPU_HCCL_COALESCED_LISTS_FORM]byte{}
	_ [limits.BatchedForm]byte        = [C.NPU_HCCL_BATCHED_FORM]byte{}
	_ [limits.OwnRankForm]byte        = [C.NPU_HCCL_OWN_RANK_FORM]byte{}
	_ [reduce.Sum]byte                = [C.NPU_HCCL_SUM]byte{}
	_ [reduce.Product]byte            = [C.NPU_HCCL_PRODUCT]byte{}
	_ [reduce.Min]byte                = [C.NPU_HCCL_MIN]byte{}
	_ [reduce.Max]byte                = [C.NPU_HCCL_MAX]byte{}
	_ [reduce.Avg]byte                = [C.NPU_HCCL_AVG]byte{}
	_ [reduce.Opaque]byte             = [C.NPU_HCCL_OPAQUE]byte{}
	_ [reduce.Bool]byte               = [C.NPU_HCCL_BOOL]byte{}
	_ [reduce.Int8]byte               = [C.NPU_HCCL_INT8]byte{}
	_ [reduce.Int16]byte              = [C.NPU_HCCL_INT16]byte{}
	_ [reduce.Int32]byte              = [C.NPU_HCCL_INT32]byte{}
	_ [reduce.Int64]byte              = [C.NPU_HCCL_INT64]byte{}
	_ [reduce.Uint8]byte              = [C.NPU_HCCL_UINT8]byte{}
	_ [reduce.Uint16]byte             = [C.NPU_HCCL_UINT16]byte{}
	_ [reduce.Uint32]byte             = [C.NPU_HCCL_UINT32]byte{}
	_ [reduce.Uint64]byte             = [C.NPU_HCCL_UINT64]byte{}
	_ [reduce.Float8E4M3]byte         = [C.NPU_HCCL_FLOAT8_E4M3]byte{}
	_ [reduce.Float8E5M2]byte         = [C.NPU_HCCL_FLOAT8_E5M2]byte{}
	_ [reduce.Float16]byte            = [C.NPU_HCCL_FLOAT16]byte{}
	_ [reduce.BFloat16]byte           = [C.NPU_HCCL_BFLOAT16]byte{}
	_ [reduce.Float32]byte            = [C.NPU_HCCL_FLOAT32]byte{}
	_ [reduce.Float64]byte            = [C.NPU_HCCL_FLOAT64]byte{}
	_ [reduce.Complex32]byte          = [C.NPU_HCCL_COMPLEX32]byte{}
	_ [reduce.Complex64]byte          = [C.NPU_HCCL_COMPLEX64]byte{}
	_ [reduce.Complex128]byte         = [C.NPU_HCCL_COMPLEX128]byte{}
)
