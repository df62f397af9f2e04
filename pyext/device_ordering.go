package main

// #include "abi/device.h"
import "C"

import (
	"unsafe"

	"torchnpugo/npucore/device"
	"torchnpugo/npucore/order"
)

// These types cross without conversion. The build fails here if their layouts part.
var (
	_ [unsafe.Sizeof(order.Access{})]byte          = [unsafe.Sizeof(C.npu_access{})]byte{}
	_ [unsafe.Offsetof(order.Access{}.Writes)]byte = [unsafe.Offsetof(C.npu_access{}.writes)]byte{}
	_ [unsafe.Sizeof(order.Signals{})]byte         = [unsafe.Sizeof(C.npu_signals{})]byte{}
)

var _ [order.CallbackID]byte = [C.NPU_CALLBACK_STREAM]byte{}

func signalsToC(npus *device.Runtime) (signals *C.npu_signals) {
	npus.WithEvents(func(m *order.Model) {
		keptByC.Pin(m.Signals())
		signals = (*C.npu_signals)(unsafe.Pointer(m.Signals()))
	})
	return signals
}

// immortalString does not copy: the ABI requires that op names are never freed.
func immortalString(text *C.char) string {
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return unsafe.String((*byte)(unsafe.Pointer(text)), length)
}

func accessesFromC(first *C.npu_access, count C.size_t) []order.Access {
	return unsafe.Slice((*order.Access)(unsafe.Pointer(first)), count)
}

func storeRace(target *C.npu_race, race *order.Race) {
	if race != nil {
		*target = C.npu_race{kind: C.CString(string(race.Kind)), message: C.CString(race.String())}
	}
}

//export npuWatchStreams
func npuWatchStreams() *C.npu_error { return withEvents((*order.Model).WatchStreams) }

//export npuUse
func npuUse(op *C.char, stream C.npu_stream, accesses *C.npu_access, count C.size_t, race *C.npu_race) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		storeRace(race, npus.Use(immortalString(op), streamFromC(stream), accessesFromC(accesses, count)))
		return nil
	})
}

//export npuLaunch
func npuLaunch(call *C.npu_collective, launched *C.npu_launched, race *C.npu_race) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		accesses := accessesFromC(call.accesses, call.count)
		if call.spares_inputs != 0 {
			accesses = order.SpareInputs(accesses)
		}
		queued, found := npus.Launch(immortalString(call.op), int64(call.group), streamFromC(call.caller), accesses)
		*launched = C.npu_launched{
			stream: C.npu_stream{device: call.caller.device, id: C.int64_t(queued.Stream.ID)},
			done:   C.uint64_t(queued.Done),
		}
		storeRace(race, found)
		return nil
	})
}
